from pathlib import Path

import pytest

from quoth import Profile, Reply
from quoth.testing import ScriptedProvider
from quoth_agent._internal import optimize, read_cases

DATASET = Path(__file__).parents[2] / "examples/cases.jsonl"


@pytest.mark.parametrize("task", ["controller", "extractor", "converse", "rewriter"])
def test_the_sample_dataset_can_be_searched_and_tells_right_from_wrong(task):
    cases = read_cases(DATASET, task)
    assert all(case.score(Reply(case.demo.reply)) == 1 for case in cases if not case.demo.steps)
    model = ScriptedProvider(lambda _: "sorry no idea")
    outcome = optimize(cases, Profile(), model, rounds=4, seed=0)
    assert outcome.before.failed and not any(outcome.before.held_out.values())
