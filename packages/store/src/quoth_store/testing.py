"""Pytest fixtures that run a test on SQLite and on Postgres. A conftest.py imports them by name."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

__all__ = ["location", "postgres_location", "postgres_server"]


def _shared_url() -> str:
    if not (url := os.environ.get("QUOTH_TEST_POSTGRES_URL")):
        pytest.skip("QUOTH_TEST_POSTGRES_URL is not set")
    return url


@pytest.fixture
def postgres_location() -> Iterator[str]:
    """The URL of an empty schema on the server that QUOTH_TEST_POSTGRES_URL names."""
    url = _shared_url()
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        # Extensions belong to the whole database, and are found in `public`.
        yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema},public"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def location(request: pytest.FixtureRequest, tmp_path: Path) -> str:
    """Where a new database of each kind can be opened."""
    if request.param == "sqlite":
        return str(tmp_path / "quoth.db")
    return str(request.getfixturevalue("postgres_location"))


class Server:
    """A Postgres server that one test has to itself."""

    def __init__(self, script: Path, folder: str) -> None:
        self._script = script
        self._folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = str(free.getsockname()[1])
        self.running = False
        self.start()

    def _run(self, action: str, *more: str) -> str:
        url = subprocess.check_output([self._script, action, self._folder, *more], text=True)
        self.running = action != "stop"
        return url.strip()

    def start(self) -> None:
        """Start it, at the same `url` each time."""
        self.url = self._run("start", self._port)

    def restart(self) -> None:
        """Shut it down cleanly, and start it."""
        self._run("restart")

    def crash(self) -> None:
        """End it at once, and let it recover."""
        self._run("crash")

    def stop(self) -> None:
        """Shut it down cleanly."""
        self._run("stop")


@pytest.fixture
def postgres_server(request: pytest.FixtureRequest) -> Iterator[Server]:
    """A server to restart, made by the `.ci/postgres` of the repository that holds the test."""
    _shared_url()
    scripts = (folder / ".ci" / "postgres" for folder in request.path.parents)
    if (script := next(filter(Path.exists, scripts), None)) is None:
        pytest.skip("there is no .ci/postgres above this test")
    folder = tempfile.mkdtemp(prefix="quoth-server-")  # Its user cannot reach pytest's folders.
    server = Server(script, folder)
    yield server
    if server.running:
        server.stop()
    shutil.rmtree(folder)
