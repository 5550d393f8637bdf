"""What type checkers must see. It is checked, never run."""

# mypy: disable-error-code="empty-body"
# pyright: reportReturnType=false
from typing import Any, assert_type

from pydantic import BaseModel, validate_call

import quoth
from quoth import Prompt, Usage, parse, prompt, track_usage
from quoth.providers import Provider
from quoth.testing import ScriptedProvider


class Plan(BaseModel):
    tasks: list[str]


@prompt
def plan(goal: str) -> Plan:
    """Plan: {{ goal }}"""


@validate_call
@prompt(template=Prompt("count.j2"), output_type=Plan, retries=1)
async def count(goal: str, *, generated: Plan) -> int:
    return len(generated.tasks)


class Planner:
    @prompt
    async def plan(self, goal: str) -> Plan:
        """Plan: {{ goal }}"""


async def main() -> None:
    provider: Provider = ScriptedProvider([])
    assert_type(plan("x", provider=provider), Plan)
    assert_type(await count("x", provider=provider), int)
    assert_type(await Planner().plan("x", provider=provider), Plan)
    assert_type(plan.render("x"), str)
    assert_type(await count.render("x"), str)
    assert_type(plan.stream("x", provider=provider).result, Plan)
    assert_type(await anext(count.stream("x", provider=provider)), Any)
    assert_type(next(plan.map(["x"], provider=provider)), Plan | Exception)
    assert_type(await count.map(["x"], provider=provider), list[int | Exception])
    assert_type(parse("[1]", list[int]), list[int])
    with track_usage() as meter:
        assert_type(meter.usage, Usage)
    quoth.prompts.TEMPLATE_ROOT = "elsewhere"

    await plan("x", provider=provider)  # error
    print(count("x", provider=provider) + 1)  # error
    print(quoth.no_such_name)  # error
