import os
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def setting():
    """Reads a variable of the environment, or skips the test."""

    def read(name):
        return os.environ.get(name) or pytest.skip(f"{name} is not set")

    return read


@pytest.fixture(scope="session")
def ollama(setting):
    model = os.environ.get("QUOTH_TEST_OLLAMA_MODEL", "smollm2:360m")
    return SimpleNamespace(
        url=setting("QUOTH_TEST_OLLAMA_URL"),
        model=model,
        tool_model=os.environ.get("QUOTH_TEST_OLLAMA_TOOL_MODEL", "smollm2:1.7b"),
        embedder=os.environ.get("QUOTH_TEST_OLLAMA_EMBEDDER", "all-minilm"),
    )


@pytest.fixture(scope="session")
def local_model(setting):
    """The hub name or folder of the in-process model. Naming it allows downloads."""
    return setting("QUOTH_TEST_LOCAL_MODEL")
