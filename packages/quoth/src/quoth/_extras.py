"""Finds out which of Quoth's extras are installed."""

from importlib.util import find_spec

# The modules by which each extra is recognised. A package of ours is not enough, because the
# wheel that is built from the checkout holds them all.
EXTRAS = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "litellm": ["litellm"],
    "ollama": ["httpx2"],
    "local": ["mistralrs"],
    "mcp": ["mcp"],
    "session": ["quoth_session", "quoth_store", "peewee"],
    "inbox": ["quoth_inbox", "peewee"],
    "workflow": ["quoth_workflow", "peewee"],
    "memory": ["quoth_memory", "peewee", "lancedb"],
    "learn": ["quoth_learn", "peewee", "sklearn"],
    "bulk": ["quoth_bulk", "peewee", "openpyxl", "tqdm"],
    "agent": ["quoth_agent", "peewee", "lancedb", "prompt_toolkit"],
    "postgres": ["quoth_store", "peewee", "psycopg"],
    "temporal": ["quoth_workflow", "peewee", "temporalio"],
    "ui": ["quoth_ui", "peewee", "starlette", "uvicorn"],
    "serve": ["quoth_serve", "peewee", "ag_ui", "mcp", "openai", "uvicorn"],
    "otel": ["quoth_observe", "opentelemetry"],
}


def installed(extra: str | None) -> bool:
    """Return whether an extra is installed, without importing it. None is plain `quoth`."""
    return extra is None or all(find_spec(module) for module in EXTRAS[extra])


def need(extra: str | None, what: str) -> None:
    """Raise an ImportError that names the extra, unless it is there."""
    if not installed(extra):
        from quoth_core import MissingExtraError

        raise MissingExtraError(
            f"{what} is not installed. "
            f"Install Quoth with the {extra!r} extra: /path/to/quoth[{extra}]."
        )
