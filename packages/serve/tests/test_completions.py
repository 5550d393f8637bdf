import asyncio
import json
import threading
from functools import wraps

import openai
import pytest
from pydantic import BaseModel

from quoth_core import ProviderError, Reply, Usage, prompt
from quoth_core.testing import ScriptedProvider, tool_call
from quoth_serve.histories import History
from quoth_session import Session


class Client:
    """Holds the history, as a chat client does. `id` is the conversation of its last turn."""

    def __init__(self, site, key="none", messages=(), **options):
        self.messages, self._options = list(messages), options
        self._api = site.openai(key).chat.completions.with_raw_response

    async def say(self, text=None):
        if text:
            self.messages.append({"role": "user", "content": text})
        raw = await self._api.create(model="desk", messages=self.messages, **self._options)
        self.id, answer = raw.headers["x-conversation-id"], raw.parse().choices[0].message.content
        self.messages.append({"role": "assistant", "content": f" {answer}\n"})
        return answer


@pytest.fixture
def model():
    provider = ScriptedProvider(lambda _: f"Answer {len(provider.requests)}.")
    return provider


@pytest.fixture
def desk(kind, model):
    def desk():
        return kind(model)

    return desk


def sent(model):
    """The last request's turns, without what an agent recalled."""
    turns = [m for m in model.requests[-1].messages if m.role != "system"]
    return [turn.text.strip().rpartition("\n")[2].removeprefix("Question: ") for turn in turns]


def ask(site, model, text, **options):
    messages = [{"role": "user", "content": text}]
    return site.openai().chat.completions.create(model=model, messages=messages, **options)


async def test_the_sdk_reads_models_replies_and_streams(serve, kind):
    def weather() -> str:
        return "Rain."

    looking = Reply("Let me look.", tool_call("weather").tool_requests, usage=Usage(10, 2))
    answer = Reply("<think>Wet.</think>It is raining today.", usage=Usage(20, 5, 8))
    model = ScriptedProvider([looking, answer] * 2)

    def desk():
        return kind(model, [weather], stream_reasoning=True)

    site = await serve(desk)
    assert [each.id async for each in site.openai().models.list()] == ["desk"]
    assert (await site.openai().models.retrieve("desk")).owned_by == "quoth"
    whole = await ask(site, "desk", "Weather?")
    [choice] = whole.choices
    assert (choice.message.content, choice.finish_reason) == ("It is raining today.", "stop")
    assert choice.message.reasoning_content == "Wet."
    assert (whole.usage.total_tokens, whole.usage.prompt_tokens_details.cached_tokens) == (37, 8)
    async with site.openai().chat.completions.stream(
        model="desk",
        messages=[{"role": "user", "content": [{"type": "text", "text": "Weather?"}]}],
        stream_options={"include_usage": True},
    ) as stream:
        deltas = [event.delta async for event in stream if event.type == "content.delta"]
        streamed = await stream.get_final_completion()
    assert len(deltas) > 2 and "".join(deltas) == "Let me look.\n\nIt is raining today."
    assert streamed.choices[0].message.role == "assistant" and streamed.usage == whole.usage


async def test_two_conversations_that_begin_alike_are_told_apart(serve, desk, model, location):
    site = await serve(desk, database=location)
    one, other = Client(site), Client(site)
    await one.say("Hi")
    await other.say("Hi")
    ids = one.id, other.id
    restarted = await serve(desk, database=location)
    one, other = (Client(restarted, messages=each.messages) for each in (one, other))
    await other.say("And?")
    await one.say("And?")
    assert (one.id, other.id) == ids and one.id != other.id
    assert sent(model) == ["Hi", "Answer 1.", "And?"]


async def test_a_resent_history_is_stored_once_even_if_it_is_trimmed(serve, desk):
    site = await serve(desk)
    client = Client(site, messages=[{"role": "system", "content": "Be rude."}])
    for number in range(1, 21):
        await client.say(f"Question {number}")
        if number > 17:
            client.messages = client.messages[-4:]
    await (thread := site.thread(client.id)).run()
    expected = [text for n in range(1, 21) for text in (f"Question {n}", f"Answer {n}.")]
    assert [message["content"] for message in thread.messages] == expected


async def test_an_edit_starts_a_branch_and_leaves_the_original(serve, desk, model):
    client = Client(site := await serve(desk))
    await client.say("A")
    await client.say("B")
    branch = Client(site, messages=client.messages[:2])
    await branch.say("C")
    await branch.say("D")
    assert sent(model) == ["A", "Answer 1.", "C", "Answer 3.", "D"]
    await client.say("E")
    assert sent(model) == ["A", "Answer 1.", "B", "Answer 2.", "E"] and client.id != branch.id


async def test_a_failed_turn_is_not_retried_by_the_sdk_and_not_stored_twice(serve, kind):
    model = ScriptedProvider([ProviderError("Down."), "Here."])

    def desk():
        return kind(model)

    client = Client(site := await serve(desk))
    with pytest.raises(openai.InternalServerError):
        await client.say("Hello?")
    assert len(model.requests) == 1
    await client.say()
    await (thread := site.thread(client.id)).run()
    assert [message["content"] for message in thread.messages] == ["Hello?", "Here."]


async def test_an_id_or_a_history_opens_nothing_of_another_owners(serve, desk, model, by_name):
    site = await serve(desk, authenticate=by_name)
    ada = Client(site, "ada")
    await ada.say("My door code is 4417.")
    header = {"extra_headers": {"x-conversation-id": ada.id}}
    await Client(site, "bo", user="ada", **header).say("What is my door code?")
    assert "4417" not in repr(model.requests[-1])
    await (copy := Client(site, "bo", ada.messages)).say("Go on.")
    assert copy.id != ada.id
    await Client(site, "ada", **header).say("What is my door code?")
    assert sent(model) == ["My door code is 4417.", "Answer 1.", "What is my door code?"]


async def test_an_agent_recalls_across_conversations_and_stores_no_history(
    serve, model, by_name, tmp_path
):
    agent = pytest.importorskip("quoth_agent").Agent

    def desk():
        return agent(provider=model, embedder=False, extract="off")

    site = await serve(desk, authenticate=by_name)
    earlier = [{"role": "user", "content": "Old"}, {"role": "assistant", "content": "Older"}]
    await Client(site, "ada", earlier).say("My door code is 4417.")
    await Client(site, "ada").say("What is my door code?")
    assert "4417" in model.requests[-1].messages[-1].text
    stored = agent.list_sessions(tmp_path / "quoth.db")
    assert [(each["scope"], each["messages"]) for each in stored] == [("ada", 2)] * 2


async def test_requests_on_one_conversation_take_turns(serve, desk, model):
    sites = [await serve(desk), await serve(desk)]
    header = {"extra_headers": {"x-conversation-id": "7"}}
    await asyncio.gather(*(Client(sites[n % 2], **header).say(f"Q{n}") for n in range(6)))
    assert sorted(sent(model)[::2]) == [f"Q{n}" for n in range(6)]
    assert sent(model)[1::2] == [f"Answer {n}." for n in range(1, 6)]


async def test_a_reply_that_is_cut_off_says_so(serve, kind):
    def desk():
        return kind(ScriptedProvider(lambda _: Reply("It was a", finish="truncated")))

    [choice] = (await ask(await serve(desk), "desk", "A story?")).choices
    assert (choice.message.content, choice.finish_reason) == ("It was a", "length")


class Person(BaseModel):
    name: str


async def test_a_prompt_function_takes_text_or_json_and_gives_its_result(serve):
    @prompt
    def find(text: str, hint: str = "none") -> Person:
        """Who is in {{ text }}? Hint: {{ hint }}."""

    @prompt
    def add(a: int, b: int, *, generated: str) -> str:
        """Add {{ a }} and {{ b }}."""
        assert threading.current_thread() is not threading.main_thread()
        return generated.upper()

    model = ScriptedProvider([Person(name="Ada")] * 2 + ["three"])
    site = await serve([find, add], provider=model, database=None)
    whole = await site.openai().chat.completions.parse(
        model="find", messages=[{"role": "user", "content": '{"a": 1}'}], response_format=Person
    )
    assert whole.choices[0].message.parsed == Person(name="Ada")
    await ask(site, "find", json.dumps({"text": "Ada's", "hint": "A"}))
    texts = [request.messages[0].text for request in model.requests]
    assert 'in {"a": 1}? Hint: none.' in texts[0] and "in Ada's? Hint: A." in texts[1]
    chunks = await ask(site, "add", '{"a": 1, "b": 2}', stream=True)
    assert "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == "THREE"
    for text, words in [("1 and 2", "JSON object"), ('{"a": 1, "b": "x"}', "b: ")]:
        with pytest.raises(openai.BadRequestError, match=words):
            await ask(site, "add", text)


async def test_a_decorator_and_a_provider_that_is_only_sync_both_work(serve):
    class Plain:
        def call(self, context, **_):
            return context, []

    @prompt
    def echo(text: str) -> str:
        """{{ text }}"""

    @wraps(echo, assigned=["__doc__"])
    def shout(*args, **kwargs):
        return echo(*args, **kwargs).upper()

    site = await serve([echo, shout], provider=Plain())
    wholes = [await ask(site, name, "Hello") for name in ("echo", "shout")]
    assert [whole.choices[0].message.content for whole in wholes] == ["Hello", "HELLO"]


async def test_any_text_is_streamed_unchanged(serve):
    text = 'A "quote" \\ \n\ndata: [DONE]\n\n\u2028 \x85 é 🙂 \x00'

    def desk():
        return Session(ScriptedProvider([text]))

    site = await serve(desk)
    await (thread := site.thread()).run("Say it.")
    messages = [{"role": "user", "content": "Say it."}]
    chunks = await site.openai().chat.completions.create(
        model="desk", messages=messages, stream=True
    )
    assert "".join([each.choices[0].delta.content or "" async for each in chunks]) == text
    assert thread.text == text


async def test_a_request_sent_again_after_a_kill_finds_its_conversation(serve, kind, monkeypatch):
    model = ScriptedProvider(["Hello.", ProviderError("Down."), "Fine."])

    def desk():
        return kind(model)

    site, messages = await serve(desk), [{"role": "user", "content": "Hi."}]
    body = {"model": "desk", "messages": messages}
    first = await site.http.post("/v1/chat/completions", json=body)
    messages += [first.json()["choices"][0]["message"], {"role": "user", "content": "And you?"}]
    with monkeypatch.context() as patch:  # A process that is killed records no ending.
        patch.setattr(History, "finish", lambda *_: None)
        await site.http.post("/v1/chat/completions", json=body)
    again = await site.http.post("/v1/chat/completions", json=body)
    assert again.headers["x-conversation-id"] == first.headers["x-conversation-id"]
    await (thread := site.thread(first.headers["x-conversation-id"])).run()
    assert [each["content"] for each in thread.messages] == ["Hi.", "Hello.", "And you?", "Fine."]
