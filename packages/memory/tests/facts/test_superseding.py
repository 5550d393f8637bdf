"""A fact supersedes another only where the two cannot both hold."""

from datetime import date, datetime, timedelta
from random import Random

import pytest

from quoth_core.testing import ScriptedProvider
from quoth_memory.facts import linking


@pytest.fixture
def memory(opened):
    return opened(embedder=False)


def tell(memory, message, fact, topic="self", kind=None, at=None):
    memory.add(message, at=at)
    found = {"quote": message, "fact": fact, "topic": topic, "kind": kind}
    assert memory.extract(ScriptedProvider([{"facts": [found]}])).kept == 1


def cases(table):
    """Each is two lines of a message and its fact."""
    blocks = table.strip().split("\n\n")
    return [
        pytest.param(*(line.split(" | ") for line in block.splitlines()), id=block.split("| ")[-1])
        for block in blocks
    ]


BOTH_HOLD = """
I have an allergy to cats. | User has an allergy to cats
I have no cats. | User has no cats

I have a fear of dogs. | User has a fear of dogs
I don't have a dog. | User does not have a dog

I'm allergic to peanuts. | User is allergic to peanuts
I avoid peanuts now. | User avoids peanuts

I drink green tea. | User drinks green tea
I don't drink. | User does not drink

I don't drink. | User does not drink
I drink green tea. | User drinks green tea

I run a bakery. | User runs a bakery
I don't run any more. | User no longer runs

I like apple pie. | User likes apple pie
I don't like apples. | User does not like apples

I love Porto. | User loves Porto
I'm not in Porto any more. | User is no longer in Porto

I'm allergic to peanuts. | User is allergic to peanuts
I'm allergic to shellfish. | User is allergic to shellfish

I'm allergic to peanuts. | User is allergic to peanuts
I'm not allergic to shellfish. | User is not allergic to shellfish

I speak French. | User speaks French
I speak Dutch now. | User speaks Dutch

I work at Lumen. | User works at Lumen
I also work at Acme. | User works at Acme

I work at Lumen. | User works at Lumen
I work as a nurse. | User works as a nurse

I live in Porto. | User lives in Porto
This week I live in Graz. | User lives in Graz

I live in Porto. | User lives in Porto
I'm living in Graz until Friday. | User is living in Graz until Friday

I live in Porto. | User lives in Porto
I live in Graz now, until Friday. | User lives in Graz

I live in Porto. | User lives in Porto
I live in Graz now. Only until Friday, though. | User lives in Graz

I live in Porto. | User lives in Porto
I live in Graz now, from Monday until Friday. | User lives in Graz

I live in Porto. | User lives in Porto
I live in Graz now. Until Friday. | User lives in Graz

I live in Porto. | User lives in Porto
I live in Graz now, staying until Friday! | User lives in Graz

I live in Porto. | User lives in Porto
I live in Graz now, the sublet is until Friday. | User lives in Graz

I live in Porto. | User lives in Porto
I currently live in Graz, but only till March. | User lives in Graz

I work at Lumen. | User works at Lumen
Now I work at Acme until June. | User works at Acme until June

Ich wohne in Porto. | Nutzer wohnt in Porto
Ich wohne jetzt bis Freitag in Graz. | Nutzer wohnt in Graz

Vivo en Madrid. | El usuario vive en Madrid
Ahora vivo en Sevilla, hasta el viernes. | El usuario vive en Sevilla

Je travaille chez Lumen. | L'utilisateur travaille chez Lumen
Je travaille chez Acme jusqu'à vendredi. | L'utilisateur travaille chez Acme

I live in Porto. | User lives in Porto
I'm currently living in Graz temporarily. | User lives in Graz temporarily

Ich wohne in Porto. | Nutzer wohnt in Porto
Ich wohne vorübergehend in Graz. | Nutzer wohnt vorübergehend in Graz

I live in Porto. | User lives in Porto
My sister lives in Rome. | User's sister lives in Rome

I live in Porto. | User lives in Porto
My sister lives in Rome. | User lives in Rome

I live in Porto. | User lives in Porto
I live in a small flat. | User lives in a small flat

I live in Porto. | User lives in Porto
I might move to Graz. | User might move to Graz

I live in Porto. | User lives in Porto
I moved the meeting to Friday. | User moved the meeting to Friday

I live in Porto. | User lives in Porto
I have moved my savings to Revolut. | User has moved their savings to Revolut

I live in Porto. | User lives in Porto
My sister has moved to Graz. | User's sister has moved to Graz

I live in Porto. | User lives in Porto
I have a tenant living in Graz. | User has a tenant living in Graz

I live in Porto. | User lives in Porto
I have been living on Red Bull. | User has been living on Red Bull

I work at Lumen. | User works at Lumen
I started working at Oxfam on Saturdays. | User started working at Oxfam on Saturdays

I live in Porto. | User lives in Porto
I have moved closer to Ana. | User has moved closer to Ana

I live in Porto. | User lives in Porto
I have moved to Graz for the semester. | User has moved to Graz for the semester

I live in Porto. | User lives in Porto
I have moved to Graz twice. | User has moved to Graz twice

I live in Porto. | User lives in Porto
I moved Emily to Lincoln School. | User moved Emily to Lincoln School

I live in Porto. | User lives in Porto
I lived in Rome as a child. | User lived in Rome as a child

I live in Porto. | User lives in Porto
I don't live in Berlin. | User does not live in Berlin

My sister lives in Porto. | User's sister lives in Porto
I no longer live in Porto. | User no longer lives in Porto

My door code is 4417. | User's door code is 4417
My bike code is 9921. | User's bike code is 9921

My cat is Miso. | User's cat is Miso
My cat is 3 years old. | User's cat is 3 years old

I have two cats. | User has two cats
I have three dogs. | User has three dogs

I have a son called Ben. | User has a son called Ben
I have a son called Tom. | User has a son called Tom

I visited Rome. | User visited Rome
I visited Paris. | User visited Paris

I went to the gym. | User went to the gym
I didn't go to the gym today. | User did not go to the gym

I drink coffee. | User drinks coffee
I don't drink coffee at night. | User does not drink coffee at night

I like tea. | User likes tea
My sister doesn't like tea, but I like coffee. | User likes coffee

I drink coffee. | User drinks coffee
I'm not drinking coffee today. | User is not drinking coffee

Ich spreche Deutsch. | Der Nutzer spricht Deutsch
Ich spreche auch Polnisch. | Der Nutzer spricht Polnisch

Tengo un perro. | El usuario tiene un perro
Tengo un gato. | El usuario tiene un gato

我喜欢茶。 | 用户喜欢茶
我也喜欢咖啡。 | 用户喜欢咖啡
"""

REPLACED = """
I live in Porto. | User lives in Porto
I live in Graz now. The shops are open until ten. | User lives in Graz

I live in Porto. | User lives in Porto
I moved to Graz, and the shops here are open until ten. | User moved to Graz

I live in Porto. | User lives in Porto
I moved to Graz. Till next time! | User moved to Graz

I live in Porto. | User lives in Porto
I live in Graz now with Till. | User lives in Graz

Ich wohne in Porto. | Nutzer wohnt in Porto
Ich wohne jetzt in Graz. Bis morgen! | Nutzer wohnt in Graz

Vivo en Madrid. | El usuario vive en Madrid
Ahora vivo en Sevilla. ¡Hasta mañana! | El usuario vive en Sevilla

I live in Porto. | User lives in Porto
I live in Graz now, until May I lived in Porto. | User lives in Graz

I live in Porto. | User lives in Porto
Until May it was Porto, but now I live in Graz. | User lives in Graz

My lease runs until May. | User's lease runs until May
My lease now runs until June. | User's lease runs until June

I live in Porto. | User lives in Porto
I moved to Graz this week. | User moved to Graz

I live in Porto. | User lives in Porto
I moved to Graz. | User has moved to Graz

I live in Porto. | User lives in Porto
I've just moved back to Graz. | User has recently moved back to Graz

I have moved to Porto. | User has moved to Porto
I live in Graz now. | User now lives in Graz

I live in Porto. | User lives in Porto
I have finally moved abroad to Austria. | User has finally moved abroad to Austria

My sister lives in Rome. | User's sister lives in Rome
My sister has moved to Milan. | User's sister has moved to Milan

I moved the meeting to Friday. | User moved the meeting to Friday
I moved the meeting to Monday. | User moved the meeting to Monday

I work at Lumen. | User works at Lumen
This week I started at Acme. | User works at Acme

I live in Porto. | User lives in Porto
I live in Graz. | User lives in Graz

I live in Porto. | User lives in Porto
I moved from Porto to Graz. | User moved from Porto to Graz

I live in Porto. | User lives in Porto
I moved to Graz last week with my wife. | User moved to Graz with their wife

My sister lives in Rome. | User's sister lives in Rome
My sister moved to Milan. | User's sister lives in Milan

I work at Lumen. | User works at Lumen
I don't work at Lumen, I work at Acme. | User works at Acme

I'm 30 years old. | User is 30 years old
I just turned 31. | User is 31 years old

I'm a nurse. | User is a nurse
I'm a teacher now. | User is a teacher

I drive a Skoda. | User drives a Skoda
I drive a Tesla these days. | User drives a Tesla

My favourite colour is red. | User's favourite colour is red
My favourite colour is blue. | User's favourite colour is blue

My door code is 4417. | User's door code is 4417
I changed my door code to 9921. | User changed their door code to 9921

My balance is $500. | User's balance is $500
My balance is -$500. | User's balance is -$500

My dose is 1.5 mg. | User's dose is 1.5 mg
My dose is 15 mg. | User's dose is 15 mg

I have two cats. | User has two cats
I have three cats. | User has three cats

I'm allergic to peanuts. | User is allergic to peanuts
I'm allergic to cashews, not peanuts. | User is allergic to cashews

I don't drink coffee. | User does not drink coffee
I drink coffee now. | User drinks coffee

My door code is 4417. | User's door code is 4417
It's not 4417, my code is 9921. | User's code is 9921

My door code is 4417. | User's door code is 4417
My door code is 9921 now. | User's door code has changed to 9921

I use Vim. | User uses Vim
I switched from Vim to Emacs. | User uses Emacs

I'm vegetarian. | User is vegetarian
I'm no longer vegetarian, I eat meat. | User eats meat

Ich wohne in Berlin. | Der Nutzer wohnt in Berlin
Ich bin nach Graz gezogen. | Der Nutzer ist nach Graz gezogen

Vivo en Madrid. | El usuario vive en Madrid
Me mudé a Sevilla. | El usuario se mudó a Sevilla

Je travaille chez Lumen. | L'utilisateur travaille chez Lumen
Je travaille maintenant chez Acme. | L'utilisateur travaille chez Acme

Я живу в Москве. | Пользователь живёт в Москве
Теперь я живу в Казани. | Пользователь живёт в Казани

我住在北京。 | 用户住在北京
我搬到了上海。 | 用户搬到了上海

私は東京に住んでいます。 | ユーザーは東京に住んでいる
今は大阪に住んでいます。 | ユーザーは大阪に住んでいる
"""

RETRACTED = """
I have a red car. | User has a red car
I don't have a car. | User does not have a car

At home I have a cat with long hair. | User has a cat with long hair
I have no cat. | User has no cat

I play tennis twice a week. | User plays tennis twice a week
I don't play tennis any more. | User no longer plays tennis

I smoke cigars. | User smokes cigars
I stopped smoking. | User stopped smoking

I live in Porto. | User lives in Porto
I'm not in Porto any more. | User is no longer in Porto

I work at Lumen. | User works at Lumen
I left Lumen. | User left Lumen

I smoke. | User smokes
I quit smoking. | User quit smoking

I have a dog named Rex. | User has a dog named Rex
I don't have a dog any more. | User no longer has a dog

I'm allergic to peanuts. | User is allergic to peanuts
It turns out I'm not allergic to peanuts. | User is not allergic to peanuts

Ich esse Fleisch. | Der Nutzer isst Fleisch
Ich esse kein Fleisch mehr. | Der Nutzer isst kein Fleisch mehr

Je joue au tennis. | L'utilisateur joue au tennis
Je ne joue plus au tennis. | L'utilisateur ne joue plus au tennis

我喜欢咖啡。 | 用户喜欢咖啡
我不再喜欢咖啡了。 | 用户不再喜欢咖啡
"""


@pytest.mark.parametrize("kind", [None, "single"])
@pytest.mark.parametrize(("first", "second"), cases(BOTH_HOLD))
def test_what_can_hold_together_does_even_if_the_model_errs(memory, first, second, kind):
    tell(memory, *first, kind=kind)
    tell(memory, *second, kind=kind)
    assert [fact.text for fact in memory.facts()] == [second[1], first[1]]


@pytest.mark.parametrize(("first", "second"), cases(REPLACED))
def test_a_new_value_replaces_the_old(memory, first, second):
    tell(memory, *first)
    tell(memory, *second)
    new, old = memory.facts(history=True)
    assert (old.superseded_by, old.retracted, old.until) == (new.id, False, new.since)


@pytest.mark.parametrize(("first", "second"), cases(RETRACTED))
def test_a_retraction_ends_a_fact(memory, first, second):
    tell(memory, *first)
    tell(memory, *second)
    new, old = memory.facts(history=True)
    assert (new.kind, old.superseded_by, old.retracted) == ("retraction", new.id, True)


def test_a_retraction_ends_one_of_many_and_search_brings_up_just_that(memory):
    for food in ("peanuts", "shellfish"):
        tell(memory, f"I'm allergic to {food}.", f"User is allergic to {food}")
    tell(memory, "I'm no longer allergic to peanuts.", "User is not allergic to peanuts")
    tell(memory, "I'm allergic to kiwis.", "User is allergic to kiwis")
    statuses = {hit.message_id: hit.status for hit in memory.search("allergic")}
    assert statuses == {1: "outdated", 2: None, 3: "latest", 4: None}


@pytest.mark.parametrize(("kind", "holding"), [("single", 1), ("multiple", 2), (None, 2)])
@pytest.mark.parametrize(
    ("message", "fact"),
    [("I drive a {}.", "User drives a {}"), ("Autoni merkki on {}.", "Autoni merkki on {}")],
)
def test_where_the_wording_is_silent_the_model_decides(memory, message, fact, kind, holding):
    for car in ("Skoda", "Tesla"):
        tell(memory, message.format(car), fact.format(car), "car", kind)
    assert len(memory.facts()) == holding


def test_a_correction_is_found_under_another_topic(memory):
    tell(memory, "I live in Porto.", "User lives in Porto", "home")
    tell(memory, "I like tea.", "User likes tea", "drinks")
    tell(memory, "I moved to Graz.", "User moved to Graz", "relocation")
    tell(memory, "I don't like tea any more.", "User no longer likes tea", "tea")
    assert [fact.topic for fact in memory.facts()] == ["tea", "relocation"]


@pytest.mark.parametrize(
    "fact", ["User moved to Linux", "User has moved to Linux", "User uses Linux"]
)
@pytest.mark.parametrize("topic", ["operating system", "home computer", "work location"])
def test_a_move_on_another_topic_neither_ends_a_home_nor_is_ended_by_one(memory, fact, topic):
    tell(memory, "I live in Porto.", "User lives in Porto", "home")
    tell(memory, "I moved to Linux.", fact, topic, "single")
    assert len(memory.facts()) == 2
    tell(memory, "I live in Graz now.", "User lives in Graz", "home")
    assert [held.text for held in memory.facts()] == ["User lives in Graz", fact]


@pytest.mark.parametrize(
    ("message", "topic"),
    [
        ("I moved to Graz.", "current_location"),
        ("I moved to Graz.", "Place of residence"),
        ("Me he mudado a Graz.", "mudanza"),
    ],
)
def test_a_move_ends_a_home_if_its_topic_or_its_language_shows_one(memory, message, topic):
    tell(memory, "I live in Porto.", "User lives in Porto", "home")
    tell(memory, message, "User has moved to Graz", topic)
    assert [held.text for held in memory.facts()] == ["User has moved to Graz"]


def test_a_retraction_that_says_less_is_found_under_another_topic(memory):
    tell(memory, "I have a boat called Wren.", "User has a boat called Wren", topic="vehicles")
    tell(memory, "My uncle has a boat.", "User's uncle has a boat", topic="family")
    tell(memory, "I no longer have a boat.", "User no longer has a boat", topic="hobbies")
    ended = [fact.text for fact in memory.facts(history=True) if fact.superseded_by]
    assert ended == ["User has a boat called Wren"]


def test_where_the_model_garbles_the_verb_the_message_says_what_was_asked(memory):
    tell(memory, "My favourite film is Alien.", "User faves Alien", kind="single")
    tell(memory, "My favourite actor is Cage.", "User faves Cage", kind="single")
    tell(memory, "My favourite film is Heat.", "User favs Heat", kind="single")
    ended = [fact.text for fact in memory.facts(history=True) if fact.superseded_by]
    assert ended == ["User faves Alien"]


def test_events_of_this_week_are_told_apart_by_their_week(memory):
    said = "I have a dentist appointment this week.", "User has a dentist appointment"
    tell(memory, *said, kind="event", at="2024-03-04")
    tell(memory, *said, kind="event", at="2024-06-03")
    assert [fact.kind for fact in memory.facts()] == ["event", "event"]


def test_events_are_told_apart_by_their_day(memory):
    visit = "User went to the dentist"
    tell(memory, "I went to the dentist today.", visit, at="2024-03-04T10:00")
    tell(memory, "I went to the dentist yesterday.", visit, at="2024-03-05T10:00")
    tell(memory, "I went to the dentist again yesterday.", visit, at="2024-06-02T10:00")
    visits = [(fact.kind, fact.since.date(), len(fact.sources)) for fact in memory.facts()]
    assert visits == [("event", date(2024, 6, 1), 1), ("event", date(2024, 3, 4), 2)]


@pytest.mark.parametrize(
    ("message", "day"),
    [
        ("I will fly to Rome on 5 April.", date(2024, 4, 5)),
        ("I flew to Rome on 20 March.", date(2023, 3, 20)),
        ("I will fly to Rome on Monday.", date(2024, 3, 18)),
        ("I flew to Rome on Friday.", date(2024, 3, 8)),
        ("I flew to Rome in March last year.", date(2023, 3, 1)),
    ],
)
def test_the_day_of_an_event_follows_its_tense(memory, message, day):
    tell(memory, message, message.replace("I ", "User "), kind="event", at="2024-03-13")
    assert memory.facts()[0].since.date() == day


def links(memory):
    return [(f.id, f.kind, f.supersedes, f.superseded_by) for f in memory.facts(history=True)]


@pytest.mark.parametrize("seed", range(3))
def test_linking_only_what_is_new_gives_the_links_of_the_whole_thread(memory, seed):
    chance = Random(seed)
    forms = ["lives in", "likes", "no longer likes", "no longer lives in", "visited"]
    for number in range(40):
        text = f"User {chance.choice(forms)} {chance.choice(['Porto', 'Graz', 'Rome'])}"
        at = datetime(2024, 3, 1) + timedelta(hours=number - 9 * (chance.random() < 0.1))
        fact = memory.add_fact(text, "places", at=at)
        if not fact.superseded_by and chance.random() < 0.15:
            memory.retract_fact(fact.id, at=fact.sources[-1].at)
        found = links(memory)
        sql = "SELECT DISTINCT scope_id, thread FROM quoth_memory_claims"
        for thread in memory._db.read_sync(lambda tx, sql=sql: tx.tuples(sql)):
            memory._db.write_sync(linking.link_thread, *thread)
        assert links(memory) == found


@pytest.mark.parametrize("form", ["User's balance is {}", "User bought item {}"])
def test_events_and_what_has_ended_are_not_read_for_a_new_fact(memory, monkeypatch, form):
    for number in range(10):
        memory.add_fact(form.format(number), "money")
    read, meaning_of_row = [], linking.meaning_of_row
    monkeypatch.setattr(linking, "meaning_of_row", lambda r: read.append(r) or meaning_of_row(r))
    memory.add_fact(form.format(99), "money")
    assert 1 <= len(read) <= 2
