"""What Quoth's other packages need from tools. Users are promised none of it."""

from .base import blocking
from .blocks import find_calls, instructions, write_block, write_results
from .output import INTERMEDIATE, POSSIBLY_DONE, capped

__all__ = [
    "INTERMEDIATE",
    "POSSIBLY_DONE",
    "blocking",
    "capped",
    "find_calls",
    "instructions",
    "write_block",
    "write_results",
]
