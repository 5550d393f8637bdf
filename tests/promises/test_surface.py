import pytest

from tests.promises.surface import LIST, broken, surface

PROMISED = LIST.read_text("utf-8").splitlines()


def test_nothing_that_was_promised_is_gone():
    assert broken(PROMISED, surface()) == []


def test_nothing_is_exported_by_accident():
    assert surface() == PROMISED, "If that is meant, run `python -m tests.promises.surface`."


@pytest.mark.parametrize(
    ("now", "holds"),
    [
        ("f(a, b=, *, c=)", True),
        ("f(a=, b=, d=, *, c=, e=, **kwargs)", True),
        ("f(a, b=, c=)", True),
        ("g(a, b=, *, c=)", False),
        ("f(a, b=)", False),
        ("f(a, b, *, c=)", False),
        ("f(b=, a=, *, c=)", False),
        ("f(a, *, b=, c=)", False),
        ("f(a, b=, *, c=, d)", False),
    ],
)
def test_a_signature_may_only_grow(now, holds):
    assert (broken(["f(a, b=, *, c=)"], [now]) == []) is holds
