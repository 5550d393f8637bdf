import socket
import sys
import time
import traceback
from email.utils import formatdate

import pytest

from quoth_core import (
    CredentialsError,
    Message,
    PromptTooLongError,
    ProviderConnectionError,
    ProviderError,
    ProviderTimeoutError,
    RateLimitError,
    Request,
)

HELLO = Request((Message("user", "Hi"),))
OWN_HTTP = ["openai", "anthropic", "compatible", "ollama"]


def failure(provider, kind=ProviderError, stream=False):
    with pytest.raises(ProviderError) as caught:
        list(provider.stream(HELLO)) if stream else provider.turn(HELLO)
    assert type(caught.value) is kind, caught.value
    return caught.value


def error(message, **more):
    return {"error": {"message": message, **more}}


@pytest.mark.parametrize("stream", [False, True])
def test_a_wrong_key_never_shows(kind, make, server, key, stream):
    server.sends(error(f"Incorrect API key: {key}"), 401)
    provider = make(kind)
    raised = failure(provider, CredentialsError, stream)
    assert raised.status == 401 and "Incorrect API key" in str(raised) and "api_key=" in str(raised)
    shown = [provider, vars(provider), raised, raised.__cause__, traceback.format_exception(raised)]
    assert raised.__cause__ and key not in repr(shown)


def test_a_rate_limit_has_its_delay_and_is_not_retried(kind, make, server):
    server.sends(error("Slow down"), 429, {"Retry-After": "7"})
    raised = failure(make(kind), RateLimitError)
    assert (raised.status, raised.retry_after, len(server.requests)) == (429, 7, 1)
    assert "Slow down" in str(raised) and "7 s" in str(raised)


def test_each_form_of_the_delay(make, server):
    provider = make("openai")
    for headers, delay in [
        ({"retry-after-ms": "1500", "Retry-After": "2"}, 1.5),
        ({"Retry-After": formatdate(time.time() + 600, usegmt=True)}, pytest.approx(600, abs=60)),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": "soon"}, None),
        ({}, None),
    ]:
        server.sends(error("Slow down"), 429, headers)
        assert failure(provider, RateLimitError).retry_after == delay


@pytest.mark.parametrize("kind", ["openai", "anthropic", "openrouter"])
def test_retries_on_request(kind, make, server):
    server.sends(error("Slow down"), 429, {"retry-after-ms": "1"})
    assert make(kind, max_retries=1).call("Hi") == ("Hello", [])
    assert len(server.requests) == 2


def test_a_timeout(kind, make, server):
    server.stalls()
    assert "timeout=" in str(failure(make(kind, timeout=0.05), ProviderTimeoutError))


@pytest.mark.parametrize("kind", OWN_HTTP)
def test_a_timeout_inside_a_stream(kind, make, server):
    server.begins(promise=100)
    failure(make(kind, timeout=0.1), ProviderTimeoutError, stream=True)


def test_nothing_listens(kind, make):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}"
        raised = failure(make(kind, url=url), ProviderConnectionError)
    assert raised.transient and "hunter2" not in str(raised)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("openai", error("Your input exceeds the context window", code="context_length_exceeded")),
        ("anthropic", error("prompt is too long: 210000 tokens > 200000 maximum")),
        ("openrouter", error("This endpoint's maximum context length is 8192 tokens", code=400)),
        ("compatible", error("the request exceeds the available context size")),
        ("compatible", [error("The input token count exceeds the maximum number of tokens")]),
        ("ollama", {"error": "the input length exceeds the context length"}),
        ("litellm", error("This model's maximum context length is 8192 tokens")),
    ],
)
def test_a_prompt_that_is_too_long(kind, body, make, server):
    server.sends(body, 400)
    assert failure(make(kind), PromptTooLongError).status == 400


@pytest.mark.parametrize(("status", "transient"), [(400, False), (404, False), (503, True)])
def test_other_statuses(kind, make, server, status, transient):
    server.sends(error("The server's words"), status)
    raised = failure(make(kind))
    assert (raised.status, raised.transient) == (status, transient)
    assert "The server's words" in str(raised)


def test_a_missing_ollama_model_says_how_to_get_it(make, server):
    server.sends({"error": "model 'tiny' not found"}, 404)
    assert "ollama pull tiny" in str(failure(make("ollama", "tiny")))


@pytest.mark.parametrize("kind", OWN_HTTP)
@pytest.mark.parametrize("content", [b"", b"<html>" * 9000, b"[]", b"{}", b'{"choices": []}'])
@pytest.mark.parametrize("status", [200, 502])
def test_a_reply_that_is_none(kind, make, server, content, status):
    server.sends(content, status)
    raised = failure(make(kind))
    assert raised.__cause__ and len(str(raised)) < 1000


def test_an_error_with_status_200(make, server):
    server.sends(error("Provider returned error", code=429, metadata={"raw": "Busy upstream"}))
    assert "Busy upstream" in str(failure(make("openrouter"), RateLimitError))


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        ("anthropic", {"type": "error", **error("Oops", type="overloaded_error")}),
        ("openai", {"type": "error", "code": "server_error", "message": "Oops"}),
        ("openai", {"type": "response.failed", "response": error("Oops", code="server_error")}),
        ("openrouter", {"choices": [{"finish_reason": "error"}], **error("Oops", code=502)}),
        ("ollama", {"error": "Oops"}),
    ],
)
def test_an_error_inside_a_stream(kind, event, make, server):
    server.begins(then=[event])
    raised = failure(make(kind), stream=True)
    assert "Oops" in str(raised) and raised.transient == (kind != "ollama")


@pytest.mark.parametrize("kind", OWN_HTTP)
def test_a_stream_that_stops_early_is_no_answer(kind, make, server):
    server.begins()
    failure(make(kind), ProviderConnectionError, stream=True)


def test_the_callers_own_error_does_not_decide_the_kind(make, server):
    server.sends(error("Bad"), 400)
    try:
        raise TimeoutError
    except TimeoutError:
        failure(make("openai"))


def test_a_missing_or_broken_key(make, server):
    assert "OPENROUTER_API_KEY" in str(failure(make("openrouter", api_key=None), CredentialsError))
    assert "secret" not in str(failure(make("openai", api_key="secret\nmore"), CredentialsError))
    assert not server.requests
    assert make("openai", api_key="from-a-file\r\n").call("Hi") == ("Hello", [])


@pytest.mark.parametrize(
    ("kind", "module"),
    [("openai",) * 2, ("anthropic",) * 2, ("litellm",) * 2, ("ollama", "httpx2")],
)
def test_a_missing_extra_is_named(kind, module, make, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"quoth\[{kind}\]"):
        make(kind).call("Hi")


@pytest.mark.parametrize("kind", ["anthropic", "openrouter"])
def test_an_empty_account_is_named(kind, make, server):
    server.sends(error("Payment required"), 402)
    assert "credit" in str(failure(make(kind)))


@pytest.mark.parametrize(
    ("code", "status", "kind"),
    [("timeout_error", 504, ProviderTimeoutError), ("billing_error", 402, ProviderError)],
)
def test_anthropics_errors_inside_a_stream_have_their_status(make, server, code, status, kind):
    server.begins([{"type": "error", "error": {"type": code, "message": "No."}}])
    assert failure(make("anthropic"), kind, stream=True).status == status


def test_flagged_input_is_not_blamed_on_the_key(make, server):
    server.sends(error("This model requires moderation. Your input was flagged", code=403), 403)
    assert "Change the input" in str(failure(make("openrouter")))
