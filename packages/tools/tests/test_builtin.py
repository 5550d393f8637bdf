from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quoth_tools import ToolError, builtin_tools

CALC = builtin_tools()["calc"]


def test_tools_come_by_name():
    assert list(builtin_tools()) == ["echo", "calc", "dig"]
    assert list(builtin_tools(("calc", "echo"))) == list(builtin_tools("calc, echo"))
    assert builtin_tools([]) == {}
    assert builtin_tools(["echo"])["echo"].invoke({"text": "a; rm x"}) == "a; rm x"
    with pytest.raises(ValueError, match="no built-in tool 'clac'. Use echo, calc, dig"):
        builtin_tools(["clac"])


@pytest.mark.parametrize(
    ("expression", "value"),
    [("2**10", "1024"), (" (2 + 3) * -4 ", "-20"), ("7 / 2", "3.5"), ("round(sqrt(2), 2)", "1.41")],
)
def test_calc_works_out_arithmetic(expression, value):
    assert CALC.invoke({"expression": expression}) == value


@pytest.mark.parametrize(
    "expression",
    [
        *("9**9**9", "2**20000", "2**9999 * 2**9999", "round(1, -10**9)", "0.5**-99999", "1e999"),
        *('__import__("os")', "().__class__", "'a' * 9", "[0] * 9", "1 << 9**9", "True + 1"),
        *("1/0", "(-8)**0.5", "log(0)", "min()", "", "1 +", "\0", "-" * 499 + "x", "1+" * 999),
    ],
    ids=lambda expression: repr(expression[:20]),
)
def test_calc_refuses_the_rest_in_a_few_words(expression):
    with pytest.raises(ToolError, match="ValueError") as caught:
        CALC.invoke({"expression": expression})
    assert len(str(caught.value)) < 200


@settings(derandomize=True, deadline=None)
@given(
    st.recursive(
        st.sampled_from(["0", "-1", "9", "0.5", "99999"]),
        lambda inner: st.builds(
            "({} {} {})".format, inner, st.sampled_from(["+", "*", "**", "/", "%"]), inner
        ),
        max_leaves=12,
    )
)
def test_what_calc_answers_is_what_python_answers(expression):
    with suppress(ToolError):
        assert CALC.invoke({"expression": expression}) == str(eval(expression))


def test_three_digs_at_one_site_reach_the_prize_and_nobody_shares_them():
    mine, yours = builtin_tools(["dig"])["dig"], builtin_tools(["dig"])["dig"]
    digs = [(mine, "a"), (mine, "a"), (mine, "b"), (yours, "a"), (mine, "a")]
    *soil, prize = (dig.invoke({"site": site}) for dig, site in digs)
    assert all(text.startswith("[intermediate]") for text in soil)
    assert prize == "You found a gold coin at a."
