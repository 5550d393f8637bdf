"""Pytest fixtures that run a test on SQLite and on Postgres. A conftest.py imports them by name."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

__all__ = ["location", "postgres_location"]


@pytest.fixture
def postgres_location() -> Iterator[str]:
    """The URL of an empty schema on the server that QUOTH_TEST_POSTGRES_URL names."""
    if not (url := os.environ.get("QUOTH_TEST_POSTGRES_URL")):
        pytest.skip("QUOTH_TEST_POSTGRES_URL is not set")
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
