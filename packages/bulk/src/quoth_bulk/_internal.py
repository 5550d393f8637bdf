"""What the `quoth` command needs from bulk. Users are promised none of it."""

from .inputs.functions import RowFunction
from .inputs.templates import RowTemplate
from .job import Job, JobOptions
from .tables import SCHEMA

__all__ = ["SCHEMA", "Job", "JobOptions", "RowFunction", "RowTemplate"]
