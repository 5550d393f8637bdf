"""Finds the reply in a recording that belongs to a request and to the model that is asked."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..messages import Reply
from ..providers.base import Provider, given_as
from ..providers.fallback import Fallback
from ..providers.wrapper import ProviderWrapper
from ..replies.reader import ReplyReader

# Options that differ from machine to machine, and have no bearing on the reply.
_ACCESS = re.compile(r"(?:key|key_id|secret|token|credentials|headers|timeout|retries)$")
# The block that a memory of release 0.1 put before a question, as it stands in JSON.
_RECALLED = re.compile(
    r'Retrieved memory \(oldest first\):((?:\\n[-\[](?:[^\\"]|\\[^n])*+)*+)\\n\\n'
)


def source_of(provider: Provider) -> dict[str, Any]:
    """Describe what answers behind any wrappers: its `model`, and its own `settings`."""
    if isinstance(provider, Fallback):
        first, *others = map(source_of, provider._providers)
        return first | {"settings": first["settings"] | ({"fallbacks": others} if others else {})}
    if isinstance(provider, ProviderWrapper):
        return source_of(provider.wrapped)
    given = given_as(provider)
    temperature, options = getattr(given, "temperature", None), getattr(given, "options", None)
    limit = getattr(given, "max_output_tokens", None)
    settings = {
        "provider": None if provider.model else provider.name,
        "temperature": temperature if isinstance(temperature, int | float) else None,
        "max_output_tokens": limit if type(limit) is int else None,  # Not a default of ours.
        "options": _hashed(options) if isinstance(options, Mapping) else None,
    }
    return {
        "model": provider.model,
        "settings": {name: value for name, value in settings.items() if value is not None},
    }


def _hashed(options: Mapping[str, Any]) -> str | None:
    """Hash a provider's options, since they may hold a secret."""
    kept = {name: value for name, value in options.items() if not _ACCESS.search(name)}
    text = json.dumps(kept, sort_keys=True, default=lambda value: type(value).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:16] if kept else None


@dataclass
class _Recorded:
    position: int
    reply: Reply
    model: str | None
    settings: dict[str, Any] | None
    """None if release 0.1 recorded it."""
    is_played: bool = False

    def is_from(self, model: str | None, settings: dict[str, Any] | None) -> bool:
        if self.settings is None or settings is None:
            return self.model == model or not (self.model and model)
        return (self.model, self.settings) == (model, settings)


class Replies:
    """The replies of a recording, each of which is played once."""

    def __init__(self, exchanges: list[dict[str, Any]]) -> None:
        self._by_request: defaultdict[str, list[_Recorded]] = defaultdict(list)
        for position, exchange in enumerate(exchanges):
            reply = Reply.from_dict(exchange["reply"])
            recorded = _Recorded(position, reply, exchange["model"], exchange.get("settings"))
            self._by_request[_key(exchange["request"])].append(recorded)

    def __contains__(self, request: dict[str, Any]) -> bool:
        return bool(self._find(request))

    def take(self, request: dict[str, Any], source: dict[str, Any] | None) -> Reply | None:
        """Return the next reply of `source`, or of whichever was last recorded for the request."""
        return _play(self._find(request), source)

    def take_for_other_lines(
        self, request: dict[str, Any], source: dict[str, Any] | None
    ) -> Reply | None:
        """Do `take` among the requests of release 0.1 that differ only in what a memory recalled.

        That release's search chose other lines from the same memory. If both recalled lines and
        have none in common, it is more likely another memory.
        """
        key = self._without_reasoning(_key(request))
        lines = _recalled_lines(key)
        others = self._old_by_question.get(_RECALLED.sub("", key), [])
        near = [(old, each) for old, each in others if lines & old or bool(lines) != bool(old)]
        near.sort(key=lambda pair: (-len(lines & pair[0]), len(pair[0])))
        return _play([each for _, each in near], source)

    @cached_property
    def _old_by_question(self) -> dict[str, list[tuple[set[str], _Recorded]]]:
        by_question: defaultdict[str, list[tuple[set[str], _Recorded]]] = defaultdict(list)
        for key, found in self._by_bare_request.items():
            old = [(_recalled_lines(key), each) for each in found if each.settings is None]
            by_question[_RECALLED.sub("", key)] += old
        return by_question

    def _find(self, request: dict[str, Any]) -> list[_Recorded]:
        key = _key(request)
        if self.old_answers:
            return self._by_bare_request.get(self._without_reasoning(key), [])
        return self._by_request.get(key, [])

    @cached_property
    def old_answers(self) -> dict[str, str]:
        """Each text with reasoning that release 0.1 returned whole, and its answer, as in JSON."""
        every = (recorded for found in self._by_request.values() for recorded in found)
        texts = {recorded.reply.text for recorded in every if recorded.settings is None}
        answers = {text.strip(): ReplyReader.split(text).answer.strip() for text in texts}
        return {
            json.dumps(text)[1:-1]: json.dumps(answers[text])[1:-1]
            for text in sorted(answers, key=len, reverse=True)  # One may quote a shorter one.
            if answers[text] != text
        }

    @cached_property
    def _by_bare_request(self) -> dict[str, list[_Recorded]]:
        merged: defaultdict[str, list[_Recorded]] = defaultdict(list)
        for key, found in self._by_request.items():
            merged[self._without_reasoning(key)] += found
        return {key: sorted(found, key=lambda r: r.position) for key, found in merged.items()}

    def _without_reasoning(self, key: str) -> str:
        for text, answer in self.old_answers.items():
            key = key.replace(text, answer)
        return key


def _play(found: list[_Recorded], source: dict[str, Any] | None) -> Reply | None:
    for recorded in found:
        wanted = source or vars(found[-1])
        if not recorded.is_played and recorded.is_from(wanted["model"], wanted["settings"]):
            recorded.is_played = True
            return recorded.reply
    return None


def _recalled_lines(key: str) -> set[str]:
    """Return what was said in each recalled line of a request, without its speaker and marks."""
    blocks = json.loads(f'"{"".join(_RECALLED.findall(key))}"')
    return {line.partition(": ")[2] for line in blocks.split("\n") if line.startswith("- ")}


def _key(request: Any) -> str:
    return json.dumps(request, sort_keys=True)
