"""Names that have one owner at a time.

A claim is a row that holds its owner's name and a token. The row counts only while that owner is
alive, which costs one lock for a whole process however many claims it has. A write that is made
under a claim checks the token, so an owner that has been replaced writes nothing.
"""

from typing import NamedTuple

from .backend import Backend, Connection
from .errors import ClaimError
from .transaction import Transaction

HELD = "SELECT 1 FROM quoth_claims WHERE name = ? AND token = ?"


class Claim(NamedTuple):
    """The right to write on behalf of `name`."""

    name: str
    token: str


def lost(claim: Claim) -> ClaimError:
    """The error for a write under a claim that is no longer held."""
    return ClaimError(
        f"This process no longer owns {claim.name}, so nothing was written. "
        "Leave the work to the owner that took over."
    )


class Claims:
    """The claims that are made through one back end."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.tokens: set[str] = set()
        """Those in use. A row can outlast its use, when the write that frees it fails."""
        self.owner: str | None = None

    def _counts(self, connection: Connection, owner: str, token: str) -> bool:
        if owner == self.owner:
            return token in self.tokens
        return self._backend.is_alive(connection, owner)

    def take(self, connection: Connection, claim: Claim, steal: bool) -> None:
        """Record the claim, unless a living owner has the name."""
        tx = Transaction(self._backend, connection)
        held = tx.tuples("SELECT owner, token FROM quoth_claims WHERE name = ?", claim.name)
        if held and self._counts(connection, *held[0]) and not steal:
            raise ClaimError(
                f"Another owner is working on {claim.name} in {self._backend.name}. "
                "Wait for it to finish, or end its process."
            )
        self.owner = self._backend.owner()
        tx.execute(
            "INSERT INTO quoth_claims (name, owner, token) VALUES (?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, token = excluded.token",
            *(claim.name, self.owner, claim.token),
        )

    def held(self, connection: Connection) -> set[str]:
        """The names that have a living owner."""
        rows = Transaction(self._backend, connection).tuples(
            "SELECT name, owner, token FROM quoth_claims"
        )
        others = {owner for _, owner, _ in rows} - {self.owner}
        alive = {owner for owner in others if self._backend.is_alive(connection, owner)}
        return {name for name, owner, token in rows if owner in alive or token in self.tokens}
