"""Loads providers and embedders by name, and imports optional dependencies."""

import importlib
import inspect
import os
from importlib.metadata import entry_points
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple, Self

from ..errors import ArgumentError, InputError, MissingExtraError
from .base import Provider, as_provider
from .embedder import Embedder
from .prices import prices_from_environment

_OLLAMA_CHAT_MODEL = "gemma4:e4b-it-qat"


def load_provider(
    name: str, *, model: str | None = None, api_base: str | None = None, **settings: Any
) -> Provider:
    """Build the provider that a package registered as `name` under `quoth.providers`.

    `settings` are further arguments of its class, such as `temperature`. Unless they hold
    `prices`, it has those that `QUOTH_PRICES` gives its model.
    """
    provider = as_provider(_build("provider", name, model, api_base, settings))
    given = prices_from_environment(provider.model or provider.name)
    if given and not settings.get("prices"):
        provider.prices = given
    return provider


def load_embedder(
    name: str, *, model: str | None = None, api_base: str | None = None, **settings: Any
) -> Embedder:
    """Build the embedder that a package registered as `name` under `quoth.embedders`."""
    embedder: Embedder = _build("embedder", name, model, api_base, settings)
    return embedder


def as_embedder(choice: Any) -> Embedder:
    """Return the embedder that was passed as `embedder=`: itself, or by a name as `kind:model`."""
    if isinstance(choice, str):
        kind, _, model = choice.partition(":")
        return load_embedder(kind, model=model or None)
    if not (hasattr(choice, "embed_many") and hasattr(choice, "name")):
        raise ArgumentError(
            "embedder= takes an object with name and embed_many(texts), a name such as "
            f"'ollama:all-minilm', None or False, not {choice!r:.60}."
        )
    embedder: Embedder = choice
    return embedder


def _build(
    kind: str, name: str, model: str | None, api_base: str | None, settings: dict[str, Any]
) -> Any:
    known = {point.name.lower(): point for point in entry_points(group=f"quoth.{kind}s")}
    if name.lower() not in known:
        choices = ", ".join(sorted(known)) or "none"
        raise InputError(f"There is no {kind} {name!r}. Installed: {choices}.")
    factory = known[name.lower()].load()
    parameters = inspect.signature(factory).parameters
    address = "base_url" if "base_url" in parameters else "api_base"
    if unknown := sorted(settings.keys() - parameters.keys()):
        raise InputError(f"The {kind} {name!r} does not take {', '.join(unknown)}.")
    options = dict(settings)
    for key, value, what in (("model", model, "a model"), (address, api_base, "an address")):
        parameter = parameters.get(key)
        flag = "--model or QUOTH_MODEL" if key == "model" else "--api-base or QUOTH_API_BASE"
        if value and parameter:
            options[key] = value
        elif value:
            raise InputError(f"The {kind} {name!r} does not take {what}. Leave out {flag}.")
        elif parameter and parameter.default is parameter.empty and key not in options:
            raise InputError(f"The {kind} {name!r} needs {what}. Name it with {flag}.")
    return factory(**options)


class ProviderChoice(NamedTuple):
    """A provider by name, and the `reason` that it was chosen."""

    provider: str
    model: str | None
    api_base: str | None
    reason: str

    @classmethod
    def resolve(
        cls, provider: str | None = None, model: str | None = None, api_base: str | None = None
    ) -> Self:
        """Choose by the arguments, else the environment, else the local model, else Ollama."""
        configured = os.environ.get("QUOTH_PROVIDER") or None
        # The environment's model and address would not suit another provider than its own.
        if not (provider and configured) or provider.lower() == configured.lower():
            model = model or os.environ.get("QUOTH_MODEL") or None
            api_base = api_base or os.environ.get("QUOTH_API_BASE") or None
        if provider:
            reason = "as asked"
        elif configured:
            provider, reason = configured, "from QUOTH_PROVIDER"
        elif api_base:
            provider, reason = "ollama", "an address was given without a provider"
        elif find_spec("mistralrs"):
            provider, reason = "local", "the 'local' extra is installed"
        else:
            provider, reason = "ollama", "the 'local' extra is not installed"
        provider = provider.lower()
        if provider == "ollama":
            model = model or _OLLAMA_CHAT_MODEL
        return cls(provider, model, api_base, reason)

    def load(self) -> Provider:
        """Build the chosen provider."""
        return load_provider(self.provider, model=self.model, api_base=self.api_base)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra of `quoth` brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # It is there, and something that it needs is not.
        raise MissingExtraError(
            f"This needs the {error.name!r} package, which is not installed. "
            f"Install Quoth with the {extra!r} extra: /path/to/quoth[{extra}].",
            name=error.name,
        ) from error
