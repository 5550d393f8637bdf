"""Test code that uses a model, without one."""

from typing import TYPE_CHECKING

from . import _lazy

if TYPE_CHECKING:
    from quoth_core.testing import *
    from quoth_memory.testing import *

_lazy.export(
    __name__,
    {
        "quoth_core.testing": "RecordedProvider ScriptedProvider tool_call",
        "quoth_memory.testing": "check_vector_store",
    },
)
