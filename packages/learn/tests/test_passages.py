import json

import pytest
from pydantic import BaseModel

from quoth_core import prompt
from quoth_core.testing import ScriptedProvider
from quoth_learn import Examples, evaluate
from quoth_learn.examples.passages import excerpt_of, guess_passages

NAMES = ["Ada", "Bo Chen", "Cy", "Dee Rao", "Eli", "Flo Ng"]
CITIES = ["Oslo", "New York", "Lima"]
TRIPS = [
    (f"Fly {name} to {city} soon.", {"who": name, "city": city, "seat": None})
    for name in NAMES
    for city in CITIES
]


class Trip(BaseModel):
    city: str | None = None
    seat: str | None = None
    who: str | None = None


@prompt
def extract(text: str) -> Trip:
    """{{ text }}"""


@pytest.fixture
def taught():
    with Examples(":memory:", "trips", embedder=False) as examples:
        examples.add_many({"text": text, "expected": answer} for text, answer in TRIPS)
        yield extract.with_options(examples=examples), examples


def suggestion(request):
    return json.loads(request.messages[-1].text.partition("if it is wrong: ")[2])


def test_the_model_is_told_the_likely_passages_and_has_the_last_word(taught):
    model = ScriptedProvider([{"city": None, "seat": "4A", "who": "Gus"}], structured="native")
    assert taught[0]("Fly Gus to San Juan soon.", provider=model) == Trip(seat="4A", who="Gus")
    [request] = model.requests
    assert suggestion(request) == {"city": "San Juan", "who": "Gus"}
    assert request.schema["required"] == ["city", "who"]


@pytest.mark.parametrize(
    ("tokens", "answer", "shown"),
    [
        (100, {"city": "Oslo", "who": "Ada"}, "Ada writes. …\nWhere to?\nOslo, please.\n…"),
        (100, {"city": "the capital", "who": "Ada"}, None),
        (100, {}, None),
        (9000, {"city": "Oslo", "who": "Ada"}, "whole"),
    ],
)
def test_an_example_that_does_not_fit_is_cut_to_what_its_answer_quotes(tokens, answer, shown):
    filler = "It has been a long week. " * 50
    letter = f"Ada writes. {filler}\nWhere to?\nOslo, please.\n{filler}".strip()
    model = ScriptedProvider(["{}"])
    with Examples(":memory:", "trips", embedder=False, tokens=tokens) as examples:
        examples.add({"text": letter, "expected": answer})
        extract.with_options(examples=examples)(f"Bo writes. {filler}", provider=model)
        assert examples.list()[0].arguments == {"text": letter}
    *earlier, asked = model.requests[0].messages
    assert filler.strip() in asked.text
    if shown:
        assert (letter if shown == "whole" else shown) in earlier[0].text
    else:
        assert not earlier


def test_of_a_repeated_value_the_place_with_the_fields_name_is_kept():
    receipt = "Tea\n4.20\nThanks\nGrand total\n4.20\nCash\n4.20"
    assert excerpt_of(receipt, {"grand_total": "4.20"}) == "…\nGrand total\n4.20\n…"
    assert excerpt_of(receipt, {"due": "4.20"}) == "Tea\n4.20\n…"


def test_an_evaluation_does_not_suggest_from_a_cases_own_answer(taught):
    function, examples = taught
    case = {"text": "Fly Ada to Oslo soon, aisle.", "expected": {"who": "Ada", "seat": "aisle"}}
    examples.add(case)
    model = ScriptedProvider(lambda request: "{}")
    function(case["text"], provider=model)
    evaluate(function, [case], provider=model)
    assert ["seat" in suggestion(request) for request in model.requests] == [True, False]


@pytest.mark.parametrize(
    "examples",
    [
        TRIPS[:9],
        [(text, answer | {"mood": "keen"}) for text, answer in TRIPS],
        [(text, answer | {"seats": 2}) for text, answer in TRIPS],
        [(text, {}) for text, _ in TRIPS],
        [(text, None) for text, _ in TRIPS],
    ],
)
def test_nothing_is_guessed_from_few_examples_or_ones_that_do_not_quote(examples):
    assert guess_passages("Fly Gus to Rome soon.", examples) == {}


def test_a_single_field_is_guessed_across_lines():
    examples = [(text, {"city": answer["city"]}) for text, answer in TRIPS]
    assert guess_passages("Fly Gus to San\r\nJuan soon.", examples) == {"city": "San Juan"}
