"""Where a database is: a path, a Postgres URL, or `:memory:`."""

import os
import re
from typing import TypeAlias

Location: TypeAlias = str | os.PathLike[str]

MEMORY = ":memory:"
# One slash is enough, because that is what pathlib leaves of a URL.
_URL = re.compile(r"\s*([a-z][a-z0-9+.-]+):/", re.IGNORECASE)


def is_url(location: Location) -> bool:
    """Whether this names a server, and not a file."""
    return _URL.match(os.fspath(location)) is not None


def display(location: Location) -> str:
    """The location as it may be printed: a URL loses its user, password and options."""
    text = os.fspath(location)
    if not (scheme := _URL.match(text)):
        return text
    # An unescaped password may hold any character, so this cuts more than a parser would.
    rest = re.split(r"[?&]\w*password=", text[scheme.end() :], flags=re.IGNORECASE)[0]
    return f"{scheme[1]}://{rest.rpartition('@')[2].partition('?')[0].lstrip('/')}"
