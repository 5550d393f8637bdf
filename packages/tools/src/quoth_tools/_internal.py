"""What Quoth's other packages need from tools. Users are promised none of it."""

from .blocks import RunBlocks
from .checked import CheckedFunction
from .driven import DrivenTarget
from .injection import injecting
from .output import INTERRUPTED, as_output, shorten
from .toolbox import Toolbox
from .waiting import call_in_thread

__all__ = [
    "INTERRUPTED",
    "CheckedFunction",
    "DrivenTarget",
    "RunBlocks",
    "Toolbox",
    "as_output",
    "call_in_thread",
    "injecting",
    "shorten",
]
