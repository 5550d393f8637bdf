"""The fixtures are what the real CLIs printed in tests/live/test_coding_clis.py."""

import json

import pytest

from quoth_core import (
    CredentialsError,
    PromptTooLongError,
    ProviderConnectionError,
    ProviderError,
    ProviderTimeoutError,
    RateLimitError,
    TruncatedError,
    Usage,
    load_provider,
    prompt,
)

HELLO = "Héllo\u2028there"
USAGE = Usage(input_tokens=100, output_tokens=20, cached_tokens=30, reasoning_tokens=5)

each_cli = pytest.mark.parametrize("cli", ["codex", "claude", "opencode"])


@prompt
def greet() -> str:
    """Greet."""


def after(flag, args):
    return args[args.index(flag) + 1]


@each_cli
async def test_an_answer(replay, seen, cli):
    provider = replay(f"{cli}-answer")
    result = provider.execute("Hi")
    assert (result.text, result.usage, result.finish) == (HELLO, USAGE, "complete")
    assert result.session_id in result.stdout
    assert (result.cost_usd is None) == (cli == "codex")
    assert await provider.acall("Hi") == (HELLO, [])
    assert seen()["stdin"] == "Hi"
    assert "--model" not in seen()["args"]


@each_cli
def test_model_and_args(replay, seen, cli):
    replay(f"{cli}-answer", model="m", args="--title 'a b'").call("Hi")
    args = seen()["args"]
    assert (after("--model", args), after("--title", args)) == ("m", "a b")


@pytest.mark.parametrize("cli", ["codex", "opencode"])
def test_talk_between_tools_is_not_the_answer(replay, cli):
    result = replay(f"{cli}-tool").execute("Hi")
    assert (result.text, result.usage) == (HELLO, USAGE + USAGE)


@each_cli
def test_other_lines_and_crlf_are_passed_over(replay, cli):
    def edit(printed):
        lines = ["An update is out", "[1]", '{"type": "new"}', *printed["stdout"], "null"]
        return {"stdout": [f"{line}\r" for line in lines]}

    assert replay(f"{cli}-answer", edit).call("Hi")[0] == HELLO


@each_cli
def test_output_that_stops_early_is_no_answer(replay, cli):
    provider = replay(f"{cli}-answer", lambda printed: {"stdout": printed["stdout"][:-2]})
    with pytest.raises(ProviderError, match="ended without an answer"):
        provider.call("Hi")


@each_cli
def test_an_answer_does_not_excuse_the_exit_status(replay, cli):
    with pytest.raises(ProviderError, match="status 2"):
        replay(f"{cli}-answer", lambda _: {"returncode": 2}).call("Hi")


@pytest.mark.parametrize("returncode", [0, 1])
@pytest.mark.parametrize(
    ("case", "kind", "status", "words"),
    [
        ("codex-401", CredentialsError, 401, "Bad key"),
        ("codex-429", RateLimitError, 429, "Too Many Requests"),
        ("codex-500", ProviderError, 500, "high demand"),
        ("codex-long", PromptTooLongError, None, "context window"),
        ("codex-huge", PromptTooLongError, None, "1048576 characters"),
        ("codex-dropped", ProviderConnectionError, None, "disconnected"),
        ("codex-cut", ProviderError, None, "max_output_tokens"),
        ("claude-401", CredentialsError, 401, "Bad key"),
        ("claude-429", RateLimitError, 429, "Slow down"),
        ("claude-500", ProviderError, 500, "Oops"),
        ("claude-long", PromptTooLongError, 400, "too long"),
        ("claude-huge", PromptTooLongError, None, "10MB"),
        ("claude-dropped", ProviderConnectionError, None, "dropped"),
        ("claude-mistyped", ProviderError, None, "valid structured output"),
        ("opencode-401", CredentialsError, 401, "Bad key"),
        ("opencode-429", RateLimitError, 429, "Slow down"),
        ("opencode-500", ProviderError, 500, "Oops"),
        ("opencode-long", PromptTooLongError, None, "too long"),
        ("opencode-denied", ProviderError, None, "rejected permission"),
    ],
)
def test_a_reported_failure_is_an_error_at_any_status(
    replay, returncode, case, kind, status, words
):
    with pytest.raises(ProviderError, match=words) as caught:
        replay(case, lambda _: {"returncode": returncode}).call("Hi")
    assert (type(caught.value), caught.value.status) == (kind, status)


def test_opencode_passes_on_the_servers_delay(replay):
    with pytest.raises(RateLimitError) as caught:
        replay("opencode-429").call("Hi")
    assert caught.value.retry_after == 1


@pytest.mark.slow
def test_a_timeout_says_why_opencode_was_retrying(replay):
    with pytest.raises(ProviderTimeoutError, match="It last said: AI_APICallError: Slow down$"):
        replay("opencode-retrying", lambda _: {"sleep": 600}, timeout=2).call("Hi")


def test_a_cut_reply_is_text_for_call_and_an_error_for_a_prompt_function(replay):
    provider = replay("opencode-cut")
    assert provider.call("Hi")[0] == "First, "
    with pytest.raises(TruncatedError):
        greet(provider=provider)


def test_a_reply_that_claude_resumed_is_whole(replay):
    assert replay("claude-cut").call("Hi")[0] == "First, second."


def test_a_resumed_reply_before_a_tool_is_not_part_of_the_answer(replay):
    def edit(printed):
        used = {"type": "user", "message": {"content": [{"type": "tool_result"}]}}
        return {"stdout": [*printed["stdout"][:-3], json.dumps(used), *printed["stdout"][-3:]]}

    assert replay("claude-cut", edit).call("Hi")[0] == "second."


def test_a_prompt_is_never_one_of_claudes_commands(replay, seen):
    replay("claude-answer").call("/clear")
    assert seen()["stdin"] == "\n/clear"


@pytest.mark.parametrize(
    ("options", "asked", "expected"),
    [
        ({}, None, "read-only"),
        ({"sandbox": "workspace-write"}, None, "workspace-write"),
        ({"sandbox": "workspace-write"}, "read-only", "read-only"),
    ],
)
def test_codex_gets_its_sandbox(replay, seen, options, asked, expected):
    replay("codex-answer", **options).execute("Hi", sandbox=asked)
    assert after("--sandbox", seen()["args"]) == expected


def test_claude_skips_permissions_only_on_request(replay, seen):
    replay("claude-answer").execute("Hi", sandbox="danger-full-access")
    assert seen()["args"] == ["--print", "--output-format", "stream-json", "--verbose"]
    replay("claude-answer", permission_mode="bypassPermissions").call("Hi")
    assert after("--permission-mode", seen()["args"]) == "bypassPermissions"


@pytest.mark.parametrize(
    ("cli", "package"),
    [
        ("codex", "@openai/codex"),
        ("claude", "@anthropic-ai/claude-code"),
        ("opencode", "opencode-ai"),
    ],
)
def test_found_by_name_and_missing_from_the_path(cli, package):
    provider = load_provider(cli, model="m")
    assert provider.model == "m"
    with pytest.raises(ProviderError, match=f"program '{cli}'.*npm install -g {package}"):
        provider.call("Hi")


@pytest.mark.parametrize("reason", ["unknown", "other"])
def test_an_opencode_stream_that_broke_off_is_no_answer(replay, reason):
    def broken_off(printed):
        return {"stdout": [line.replace('"stop"', f'"{reason}"') for line in printed["stdout"]]}

    with pytest.raises(ProviderError, match="before its answer"):
        replay("opencode-answer", broken_off).call("Hi")
