"""The handbook of a made-up bicycle hire, and the word search that several examples use."""

import math
import re
from collections import Counter
from collections.abc import Mapping

HANDBOOK = {
    "prices": "A city bike costs 14 euros a day. A cargo bike costs 32 euros a day.",
    "deposit": "The deposit is 50 euros for each bike. It is paid back within three days.",
    "hours": "The shop opens at 8 and closes at 19. It is closed on Mondays.",
    "lateness": "A late return costs 5 euros for each hour.",
    "punctures": "Punctures are mended free of charge. Bring the bike to the shop.",
}

_COMMON = re.compile(r"a|an|and|are|at|do|does|for|how|i|in|is|it|my|of|on|the|to|what|when")


def retrieve(documents: Mapping[str, str], query: str, limit: int = 2) -> dict[str, str]:
    """The documents that share a word with the query, best first. Rare words count for more."""
    wanted = _words(query)
    shared = {name: wanted & _words(f"{name} {text}") for name, text in documents.items()}
    spread = Counter(word for words in shared.values() for word in words)

    def score(name: str) -> float:
        return math.fsum(math.log(1 + len(documents) / spread[word]) for word in shared[name])

    found = sorted(filter(score, documents), key=score, reverse=True)
    return {name: documents[name] for name in found[:limit]}


def search(query: str) -> str:
    """Search the bicycle hire's handbook by a few words."""
    return " ".join(retrieve(HANDBOOK, query).values()) or "Nothing found. Try other words."


def _words(text: str) -> set[str]:
    words = re.findall(r"\w+", text.casefold())
    return {word.removesuffix("s") for word in words if not _COMMON.fullmatch(word)}
