"""Templates. This is `quoth_core.prompts` itself, so that assigning `TEMPLATE_ROOT` works."""

import sys
from typing import TYPE_CHECKING

import quoth_core.prompts

if TYPE_CHECKING:
    from quoth_core.prompts import *

sys.modules[__name__] = quoth_core.prompts
