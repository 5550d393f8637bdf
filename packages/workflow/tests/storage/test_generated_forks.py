"""Forks of generated bodies redo nothing that they keep. tests/simulator covers crashes."""

import asyncio
import contextlib
import itertools
import linecache
import os
import random
import textwrap

import pytest

from quoth_workflow import workflow
from quoth_workflow._internal import RunControl

SEEDS = range(int(os.environ.get("QUOTH_TEST_BODIES", "15")))


class Writer:
    """Writes a module at random. Each effect has a name that is made from where it happens."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.functions = []

    def name(self, scope):
        return f"f'{next(self.numbers)}:{scope}'"

    def function(self, depth, quiet=False):
        name = f"f{next(self.numbers)}"
        body = self.block(depth, "{at}")
        if quiet:  # When a gather fails, how far its other branches get is a matter of timing.
            body = f"try:\n{indent(body)}\nexcept ValueError as e:\n    out.append(str(e))"
        body = indent(f"out = []\n{body}\nreturn out")
        self.functions.append(f"@workflow\nasync def {name}(at):\n{body}\n")
        return name

    def branch(self, depth, scope, may_fail=False):
        if depth > 0 and self.random.random() < 0.5:
            return f"{self.function(depth - 1, quiet=not may_fail)}({self.name(scope)})"
        return f"{self.random.choice(['do', 'slow', 'fail'][: 2 + may_fail])}({self.name(scope)})"

    def expression(self, depth, scope):
        def inner(scope=scope):
            return self.expression(depth - 1, scope)

        def branches(may_fail=False):
            count = self.random.randint(1, 3)
            return ", ".join(self.branch(depth, scope, may_fail) for _ in range(count))

        v = f"v{next(self.numbers)}"
        within = f"{scope}-{{{v}}}"
        forms = [
            lambda: f"await do({self.name(scope)})",
            lambda: f"await {self.branch(depth, scope, may_fail=True)}",
            lambda: f"await do({self.name(scope)} + str({inner()}))",
            lambda: f"({inner()}, {inner()})",
            lambda: f"({inner()} if len(str({inner()})) % 2 else {inner()})",
            lambda: f"[{inner(within)} for {v} in range(2)]",
            lambda: f"await asyncio.gather({branches()})",
            lambda: f"await asyncio.gather(*({self.branch(depth, within)} for {v} in range(2)))",
            lambda: f"repr(await asyncio.gather({branches(True)}, return_exceptions=True))",
            lambda: f"await asyncio.wait_for({self.branch(depth, scope, may_fail=True)}, 600)",
            lambda: f"await asyncio.sleep(0, {inner()})",
        ]
        return self.random.choice(forms if depth > 0 else forms[:2])()

    def block(self, depth, scope):
        return "\n".join(self.statement(depth, scope) for _ in range(self.random.randint(1, 2)))

    def statement(self, depth, scope):
        def block(scope=scope):
            return indent(self.block(depth - 1, scope))

        def value():
            return self.expression(depth - 1, scope)

        v, stuck = f"v{next(self.numbers)}", "await asyncio.wait_for(asyncio.sleep(600), 0.001)"
        forms = [
            lambda: f"out.append({self.expression(depth, scope)})",
            lambda: f"if len(str({value()})) % 2:\n{block()}\nelse:\n{block()}",
            lambda: f"for {v} in range(2):\n{block(f'{scope}-{{{v}}}')}",
            lambda: f"try:\n{block()}\nexcept ValueError as e:\n    out.append(str(e))\n{block()}",
            lambda: f"try:\n{block()}\nfinally:\n{block()}",
            lambda: f"with contextlib.suppress(ValueError):\n{block()}",
            lambda: f"match {value()}:\n  case str():\n{block()}\n  case _:\n{block()}",
            lambda: f"try:\n    {stuck}\nexcept TimeoutError:\n{block()}",
            lambda: f"async def {v}():\n{block()}\nawait {v}()",
        ]
        return self.random.choice(forms if depth > 0 else forms[:1])()


def indent(text):
    return textwrap.indent(text, "    ")


def generate(seed, world):
    writer = Writer(seed)
    main = writer.function(3, quiet=True)
    source, file = "\n".join(writer.functions), f"generated-{seed}.py"
    print(source)

    async def slow(name):
        await asyncio.sleep(0)
        return await world.do(name)

    names = {"asyncio": asyncio, "contextlib": contextlib, "workflow": workflow}
    names |= {"do": world.do, "fail": world.fail, "slow": slow}
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(compile(source, file, "exec"), names)
    return names[main]


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_fork_of_a_generated_body_comes_to_the_same_result(local, seed):
    main, chance = generate(seed, local), random.Random(seed)
    expected = await main("")
    assert await local.run(main, "") == expected
    has_failed = any(step.error for step in local.steps())
    for step in [chance.choice(local.steps()).number, *[None] * has_failed]:
        fork = RunControl(local.database).fork("r", step)
        kept = local.steps("r" if step is None else fork)
        known, local.calls = {step.result for step in kept if step.kind == "call"}, []
        assert await local.run(main, "", run_id=fork) == expected
        assert not known & set(local.calls)
