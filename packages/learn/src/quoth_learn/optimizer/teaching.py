"""Has a model write better instructions, in view of the failures of the present ones."""

import re
from collections.abc import Sequence

from quoth_core import Message, Provider, Request, without_reasoning
from quoth_core._internal import SYNC, Driver, exchange

from .search import Trial

_LONGEST_SHOWN = 1200
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)


def rewritten(
    teacher: Provider,
    instructions: str,
    failures: Sequence[Trial],
    rule: str,
    driver: Driver = SYNC,
) -> str | None:
    """Return the teacher's instructions, if it writes whole ones. `rule` says what they must do."""
    shown = [
        f"Input: {failure.input[:_LONGEST_SHOWN]}\n"
        f"Wrong answer: {failure.output[:_LONGEST_SHOWN]}\n"
        f"Right answer: {failure.expected[:_LONGEST_SHOWN]}"
        for failure in failures
    ]
    parts = [
        f"A language model was given these instructions:\n```\n{instructions}\n```",
        "It made these mistakes:",
        *shown,
        "Work out why, and write instructions that would avoid such mistakes on other inputs. "
        f"Keep what is right in them. State general rules, and do not repeat these inputs. {rule} "
        "Reply with the new instructions alone.",
    ]
    request = Request((Message("user", "\n\n".join(parts)),))
    reply = driver.run(exchange(driver, teacher, request))
    text = without_reasoning(reply.text)
    fenced = _FENCED.search(text)
    # A fence within longer instructions is a part of them.
    text = fenced[1] if fenced and 2 * len(fenced[0]) > len(text) else text
    return (text.strip() or None) if reply.finish == "complete" else None
