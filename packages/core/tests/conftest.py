import pytest

from quoth_core import prompts


@pytest.fixture
def templates(tmp_path, monkeypatch):
    """Writes template files under a fresh TEMPLATE_ROOT."""
    monkeypatch.setattr(prompts, "TEMPLATE_ROOT", tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write
