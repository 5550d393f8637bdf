"""A provider that records real replies to a JSON file and replays them offline."""

import difflib
import hashlib
import json
import os
import threading
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError, ProviderError
from ..files import read_text
from ..messages import Reply, Request, as_matched
from ..providers.base import Provider, ProviderLike
from ..providers.settings import ALL_SETTINGS
from ..providers.wrapper import ProviderWrapper, Relay
from ..toolspec import ToolSpec, declared_parameters
from .matching import Replies, source_of

_FORMAT = 1
_END = b"\n  ]\n}\n"
_DIFF_LINES = 40


class RecordedProvider(ProviderWrapper):
    """Replays the exchanges in the file at `path`, matched by their request.

    With a `provider`, a request that the file lacks for that model and its settings goes to it and
    is added. Without one, it is an error that shows how it differs from the nearest on record.
    """

    _forwarded = ()  # A replay has no provider, and must lead to the same requests.

    def __init__(self, path: str | os.PathLike[str], provider: ProviderLike | None = None) -> None:
        self._records = provider is not None
        super().__init__(Provider() if provider is None else provider)
        self._path = Path(path)
        self._lock = threading.Lock()
        self._appending = False
        self._exchanges: list[dict[str, Any]] = []
        self._replies = Replies([])
        if self._path.exists():
            self._load()
        elif not self._records:
            raise InputError(f"There is no recording at {path}. Pass a provider to make one.")
        if self._records:
            self.model, self.structured = self.wrapped.model, self.wrapped.structured
        else:
            self.supported_settings = ALL_SETTINGS
            self.reports_cost = all("cost" in e["reply"].get("usage", ()) for e in self._exchanges)

    @property
    def name(self) -> str:
        """The class's own name, which is the same when it records and when it replays."""
        return type(self).__name__

    def _load(self) -> None:
        text = read_text(self._path)
        try:
            data = json.loads(text)
            version = data["format"]
            if version <= _FORMAT:
                self.model, self.structured = data["model"], data["structured"]
                # Release 0.1 named the model only once, for the whole file.
                self._exchanges = [{"model": self.model, **each} for each in data["exchanges"]]
                self._replies = Replies(self._exchanges)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._path} is not a recording ({type(error).__name__}: {error}). "
                "Repair it, or delete it and record again."
            ) from error
        if version > _FORMAT:
            raise InputError(f"{self._path} has format {version}, from a newer Quoth. Upgrade.")

    async def handle(self, request: Request, relay: Relay) -> Reply:
        """Return the recorded reply, or else get one and record it."""
        asked = _stored(request)
        source = source_of(self.wrapped)
        if (reply := self._recorded_reply(asked, source if self._records else None)) is not None:
            return reply
        if not self._records:
            raise ProviderError(self._mismatch(asked))
        reply = await relay.send(request)
        with self._lock:
            self._add({**source, "request": asked, "reply": reply.to_dict()})
        return reply

    def _recorded_reply(self, asked: dict[str, Any], source: dict[str, Any] | None) -> Reply | None:
        with self._lock:
            if (reply := self._replies.take(asked, source)) is not None:
                return reply
            reply = self._replies.take_for_other_lines(asked, source)
        if reply is not None:
            warnings.warn(
                f"A reply in {self._path} is replayed, although release 0.1 recalled other lines "
                "from memory for it. Delete the file and record again to test today's lines.",
                RuntimeWarning,
                stacklevel=1,
            )
        return reply

    def _add(self, exchange: dict[str, Any]) -> None:
        self._exchanges.append(exchange)
        if self._appending:  # Writing the whole file each time would be quadratic.
            with self._path.open("r+b") as file:
                file.seek(-len(_END), os.SEEK_END)
                file.write(b",\n" + _encoded(exchange, indent="    ") + _END)
            return
        header = {"format": _FORMAT, "model": self.model, "structured": self.structured}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.write_bytes(_encoded({**header, "exchanges": self._exchanges}) + b"\n")
        draft.replace(self._path)
        self._appending = True

    def _mismatch(self, asked: dict[str, Any]) -> str:
        fix = "Pass a provider to record it."
        if asked in self._replies:
            return f"This request was made more often than {self._path} has replies for it. {fix}"
        if self._replies.old_answers:
            fix += (
                " Its replies are from release 0.1, which left reasoning in text answers, so a "
                "prompt that was built from one may differ now."
            )
        lines = _lines(asked)
        recorded = [_lines(exchange["request"]) for exchange in self._exchanges]
        nearest = min(recorded, key=lambda other: len(set(lines) ^ set(other)), default=[])
        diff = list(difflib.unified_diff(nearest, lines, "recorded", "now", lineterm="", n=2))
        return "\n".join([f"This request is not in {self._path}. {fix}", *diff[:_DIFF_LINES]])


def _stored(request: Request) -> dict[str, Any]:
    """Convert a request to its stored form, with a hash in place of each attachment."""
    tools = (ToolSpec(t.name, t.description, declared_parameters(t)) for t in request.tools)
    data = replace(as_matched(request), tools=tuple(tools)).to_dict()
    for message in data["messages"]:
        for holder in (message, *message.get("tool_results", ())):
            for media in holder.get("media", ()):
                if "data" in media:
                    media["data"] = f"sha256:{hashlib.sha256(media['data'].encode()).hexdigest()}"
    return data


def _encoded(data: Any, indent: str = "") -> bytes:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    return (indent + text.replace("\n", f"\n{indent}")).encode(errors="backslashreplace")


def _lines(request: Any) -> list[str]:
    text = json.dumps(request, indent=2, ensure_ascii=False, sort_keys=True)
    return text.replace("\\n", "\n").split("\n")
