import pytest

from quoth_core import InputError
from quoth_core.testing import RecordedProvider, ScriptedProvider

NOW = "2024-03-13T12:00"  # A Wednesday.
SAID = {
    "2023-03-12": "Yesterday I said that the roof leaks.",
    "2024-01-20": "The boiler is broken.",
    "2024-02-14": "My sister got a puppy.",
    "2024-03-05": "The train was late.",
    "2024-03-12": "I bought a bicycle.",
    "2024-03-13": "The soup needs salt.",
}


def best(memory, query, **options):
    return memory.search(query, **{"now": NOW, **options})[0].text


@pytest.mark.parametrize("embedder", [{}, {"embedder": False}], ids=["hybrid", "lexical"])
def test_a_time_in_a_question_finds_what_was_said_then(opened, embedder):
    memory = opened(**embedder)
    for day, text in SAID.items():
        memory.add(text, day, at=day)
    for when, day in {
        "yesterday": "2024-03-12",
        "today": "2024-03-13",
        "last week": "2024-03-05",
        "last month": "2024-02-14",
        "in January": "2024-01-20",
        "in March 2023": "2023-03-12",
        "from December 20 to February 2": "2024-01-20",
        "between 1 February and 1 March 2024": "2024-02-14",
    }.items():
        assert best(memory, f"What did I say {when}?") == SAID[day], when


def test_a_time_in_a_message_counts_from_the_message(memory):
    memory.add("I flew yesterday.", "a", at="2023-05-08")
    memory.add("I flew last Friday.", "b", at="2023-06-07")
    memory.add("I fly tomorrow.", "c", at="2024-03-11")
    memory.add("I flew kites.", "d", at="2024-03-01")
    assert best(memory, "What happened on 7 May 2023?") == "I flew yesterday."
    assert best(memory, "Did I fly on 2023-06-02?") == "I flew last Friday."
    assert best(memory, "Did I fly yesterday?") == "I fly tomorrow."


def test_days_are_those_of_the_users_zone(opened, location):
    memory = opened(location, embedder=False)
    memory.add("Tea.", "a", at="2024-03-12T02:00Z")
    memory.add("Milk.", "b", at="2024-03-13T02:00Z")
    asked = {"query": "What did I say yesterday?", "now": "2024-03-13T20:00Z"}
    assert best(memory, **asked) == "Tea."
    opened(location, timezone="America/Los_Angeles")
    assert best(memory, **asked) == "Milk."
    sent = memory.pack("milk", now="2024-03-14T02:00Z").messages[-1].text
    assert "Today is Wednesday, 13 March 2024" in sent
    naive = memory.add("Rice.", "c", at="2024-03-01")
    assert memory.message(naive).at.isoformat() == "2024-03-01T00:00:00-08:00"
    assert memory.search("rice", until="2024-03-01T01:00")


def test_the_date_stands_after_all_that_a_server_can_cache(opened):
    memory = opened()
    memory.add("My passport expires in June 2031.", at="2024-01-01")
    offered = {"system": "Be brief.", "history": memory.messages()}
    one, other = (memory.pack("When?", now=day, **offered) for day in ("2024-03-13", "2024-03-14"))
    assert one.messages[:-1] == other.messages[:-1] == one.prefix.messages
    assert other.messages[-1].text.startswith("Today is Thursday, 14 March 2024.")


def test_a_recalled_yesterday_counts_from_its_own_day_in_the_users_zone(opened):
    memory = opened(embedder=False, timezone="America/Los_Angeles")
    memory.add("I flew to Oslo yesterday.", at="2024-03-13T02:00Z")
    [message] = memory.pack("When did I fly?", now="2024-06-01").messages
    assert message.text.splitlines()[3:5] == [
        "On 12 March 2024:",
        "- user: I flew to Oslo yesterday. (yesterday was 11 March 2024)",
    ]


def test_a_recording_is_replayed_on_another_day(opened, tmp_path):
    memory, path = opened(), tmp_path / "replies.json"
    memory.add("My cat is Miso.", at="2024-01-01")
    recorder = RecordedProvider(path, ScriptedProvider(["Miso."]))
    recorder.turn(memory.pack("My cat?", now="2024-03-13").request)
    assert RecordedProvider(path).turn(memory.pack("My cat?").request).text == "Miso."
    assert "Today" not in path.read_text()


def test_the_same_words_on_another_day_or_with_another_sign_are_no_duplicate(opened):
    memory = opened(embedder=False)
    said = [("Gym, 5.", 4), ("Gym, 5.", 7), ("Gym, -5.", 7), ("Gym, $5.", 7), ("Gym, 5%.", 7)]
    for text, day in said:
        memory.add(text, at=f"2024-03-0{day}")
    assert len(memory.pack("gym").receipt.recalled) == len(said)


@pytest.mark.parametrize(
    ("language", "text", "other", "query"),
    [
        ("de", "Wir haben zwei Häuser.", "Wo ist das Auto?", "Wo ist das Haus?"),
        ("es-MX", "Compré canciones.", "El de la casa.", "la cancion de comprar"),
        ("French", "Les chevaux galopaient.", "Le chat et la souris.", "le cheval et la selle"),
        ("ru", "Я живу с рыжей собакой.", "Где он и она?", "где собака"),
    ],
)
def test_stems_and_stop_words_follow_the_language(opened, tmp_path, language, text, other, query):
    english = opened(tmp_path / "state.db", embedder=False)
    english.add(text, "a")
    english.add(other, "b")
    assert best(english, query) == other
    opened(tmp_path / "state.db", language=language)
    assert [hit.text for hit in english.search(query)] == [text]


def test_the_language_outlasts_forgetting(opened):
    memory = opened(embedder=False, language="de")
    memory.forget(scope="default")
    memory.add("Ich bin gestern geflogen.", "a", at="2024-03-08")
    memory.add("Ich bin müde.", "b", at="2024-03-12")
    assert best(memory, "Was war am 7. März?") == "Ich bin gestern geflogen."
    assert best(memory, "Was war gestern?") == "Ich bin müde."


@pytest.mark.parametrize(
    "option",
    [{"language": name} for name in ("xx", "", "a.b", 5)]
    + [{"timezone": name} for name in ("Mars/Base", "", "../x", "Europe", 2)],
)
def test_an_unknown_language_or_zone_is_refused(opened, option):
    with pytest.raises(InputError, match="There is no"):
        opened(**option)
