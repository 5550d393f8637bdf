"""Re-exports that import their package only when they are used."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# The extra that brings each package that plain `quoth` does not.
_EXTRAS = {
    "quoth_agent": "agent",
    "quoth_inbox": "inbox",
    "quoth_memory": "memory",
    "quoth_observe": "otel",
    "quoth_store": "inbox",
    "quoth_workflow": "workflow",
}


def export(module: str, sources: Mapping[str, str], submodules: tuple[str, ...] = ()) -> None:
    """Give `module` the names that `sources` lists, space-separated, for each source module."""
    namespace = vars(sys.modules[module])
    origins = {name: source for source, names in sources.items() for name in names.split()}

    def present() -> list[str]:
        found = {source: find_spec(source.partition(".")[0]) for source in sources}
        return [name for name, source in origins.items() if found[source]]

    def get(name: str) -> Any:
        if name == "__all__":
            return present()
        if name in submodules:
            return import_module(f"{module}.{name}")
        if name not in origins:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        from quoth_core._internal import require

        source = origins[name]
        package = require(source, _EXTRAS.get(source.partition(".")[0], "all"))
        value = namespace[name] = getattr(package, name)
        return value

    namespace.update(__getattr__=get, __dir__=lambda: sorted({*namespace, *present(), *submodules}))
