"""A recording of 0.1 still replays where today's search recalls other lines."""

import shutil

import pytest

from quoth import ProviderError
from quoth.testing import RecordedProvider, ScriptedProvider

from .recalled_lines import ANSWERS, SAID, ask
from .sample import SAMPLES

RECORDING = SAMPLES / "0.1" / "recalled_lines" / "recording.json"
CODE = ["What is the door code?"]


@pytest.mark.parametrize("provider", [None, ScriptedProvider([])])
def test_each_question_gets_its_own_reply_with_a_warning(provider, tmp_path):
    model = RecordedProvider(shutil.copy(RECORDING, tmp_path), provider)
    with pytest.warns(RuntimeWarning, match="recalled other lines"):
        assert ask(model, reversed(ANSWERS)) == list(reversed(ANSWERS.values()))


@pytest.mark.parametrize(
    ("questions", "said"),
    [(["What is the safe's code?"], SAID), (CODE, [("Ada", "The door code is 9921.")])],
    ids=["another question", "another memory"],
)
def test_other_differences_are_still_errors(questions, said):
    with pytest.raises(ProviderError, match="not in"):
        ask(RecordedProvider(RECORDING), questions, said)


def test_a_newer_recording_needs_the_same_lines(tmp_path):
    path = tmp_path / "recording.json"
    ask(RecordedProvider(path, ScriptedProvider(["4417."])), CODE)
    assert ask(RecordedProvider(path), CODE) == ["4417."]
    with pytest.raises(ProviderError, match="not in"):
        ask(RecordedProvider(path), CODE, SAID[:1])
