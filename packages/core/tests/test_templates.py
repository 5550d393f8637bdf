import datetime
import os

import jinja2
import pytest

from quoth_core import Prompt, QuothError, prompts, render


def test_includes_macros_and_inheritance_resolve_against_the_root(templates):
    templates("shared/base.j2", "\n{% block body %}{% endblock %} {% include 'shared/end.j2' %}\n")
    templates("shared/end.j2", "End.")
    templates("shared/macros.j2", "{% macro tag(x) %}<d>{{ x }}</d>{% endmacro %}")
    templates(
        "a.j2",
        "{% extends 'shared/base.j2' %}{% import 'shared/macros.j2' as m %}"
        "{% block body %}{{ m.tag(doc) }}{% endblock %}",
    )
    assert render("a.j2", doc="a & b") == "<d>a & b</d> End."


@pytest.mark.parametrize("source", ["{{ gone }}", "{{ gone | tojson }}"])
def test_a_missing_variable_raises(templates, source):
    templates("a.j2", source)
    with pytest.raises(jinja2.UndefinedError, match="gone"):
        render("a.j2")


def test_an_edit_shows_even_with_the_same_time_of_change(templates, tmp_path):
    templates("a.j2", "one")
    stamp = (tmp_path / "a.j2").stat().st_mtime_ns
    prompt = Prompt("a.j2")
    assert prompt() == "one"
    templates("a.j2", "two")
    os.utime(tmp_path / "a.j2", ns=(stamp, stamp))
    assert prompt() == "two"


def test_a_prompt_follows_the_root_unless_it_has_its_own(templates, tmp_path):
    templates("a.j2", "first")
    templates("other/a.j2", "{% include 'b.j2' %}")
    templates("other/b.j2", "second")
    following, fixed = Prompt("a.j2"), Prompt("a.j2", root=tmp_path)
    assert following() == "first"
    prompts.TEMPLATE_ROOT = str(tmp_path / "other")
    assert (following(), fixed()) == ("second", "first")


def test_every_name_is_free_for_variables(templates):
    templates("a.j2", "{{ provider }} {{ model }} {{ output }} {{ template }} {{ root }}")
    assert render("a.j2", provider=1, model=2, output=3, template=4, root=5) == "1 2 3 4 5"


@pytest.mark.parametrize(
    "content", [b"\xef\xbb\xbfA\n{{ x }}\n", b"A\r\n{{ x }}\r\n", b"\n\nA\r{{ x }}\n\n"]
)
def test_a_bom_or_other_line_ends_give_the_same_prompt(templates, content):
    templates("a.j2", content)
    assert render("a.j2", x="B") == "A\nB"


def test_another_encoding_is_named(templates):
    templates("a.j2", "héllo".encode("utf-16"))
    with pytest.raises(QuothError, match=r"a\.j2 is not UTF-8"):
        render("a.j2")


@pytest.mark.parametrize("name", ["gone.j2", "../outside.j2"])
def test_a_missing_template_names_the_folder_and_the_fix(templates, tmp_path, name):
    (tmp_path.parent / "outside.j2").write_text("secret")
    with pytest.raises(jinja2.TemplateNotFound, match="TEMPLATE_ROOT") as caught:
        render(name)
    assert str(tmp_path) in str(caught.value)
    assert isinstance(caught.value, QuothError)


def test_tojson_keeps_order_and_characters(templates):
    templates("a.j2", "{{ x | tojson }}")
    value = {"z": "it's <é>", "a": datetime.date(2020, 1, 2)}
    assert render("a.j2", x=value) == '{"z": "it\'s <é>", "a": "2020-01-02"}'
