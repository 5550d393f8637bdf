"""Sets up the OpenTelemetry SDK from the standard variables, if the program has not.

The SDK reads most of them on its own. It leaves the choice of exporters to a private module, which
would also take over the global providers. A result of None stands for the global provider.
"""

import os
import sys
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import metrics, trace

from quoth_core import InputError, MissingExtraError

from .shutdown import Shutdown

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def tracer_provider_from_environment(shutdowns: list[Shutdown]) -> trace.TracerProvider | None:
    """Build the tracer provider that the variables ask for, adding its end to `shutdowns`."""
    if _is_set(trace.get_tracer_provider()) or not (exporters := _exporters("TRACES")):
        return None
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(shutdown_on_exit=False)
    shutdowns.append(Shutdown(provider.shutdown, exporters))
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def meter_provider_from_environment(shutdowns: list[Shutdown]) -> metrics.MeterProvider | None:
    """Build the meter provider that the variables ask for, adding its end to `shutdowns`."""
    if _is_set(metrics.get_meter_provider()) or not (exporters := _exporters("METRICS")):
        return None
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    # One that is scraped, as Prometheus is, is its own reader.
    provider = MeterProvider(
        [e if isinstance(e, MetricReader) else PeriodicExportingMetricReader(e) for e in exporters],
        shutdown_on_exit=False,
    )
    shutdowns.append(Shutdown(provider.shutdown, exporters))
    return provider


def has_export_timeout() -> bool:
    """Return whether the user has said how long an exporter may take."""
    return bool(_otlp_setting("TRACES", "TIMEOUT") or _otlp_setting("METRICS", "TIMEOUT"))


def _is_set(provider: object) -> bool:
    # The API's stand-in for a meter provider has no public name.
    return type(provider).__name__ not in ("ProxyTracerProvider", "_ProxyMeterProvider")


def _exporters(signal: str) -> list[Any]:
    if _read("OTEL_SDK_DISABLED").lower() == "true":
        return []
    # The standard default is OTLP on localhost. Nothing is sent to an address that nobody named.
    default = "otlp" if _otlp_setting(signal, "ENDPOINT") else ""
    names = (_read(f"OTEL_{signal}_EXPORTER") or default).lower().replace(",", " ").split()
    return [_exporter(signal, name) for name in dict.fromkeys(names) if name != "none"]


def _exporter(signal: str, name: str) -> Any:
    if name == "otlp":
        protocol = _otlp_setting(signal, "PROTOCOL").lower() or "http/protobuf"
        if protocol not in _OTLP:
            raise InputError(
                f"OpenTelemetry for Python has no OTLP protocol {protocol!r}. "
                f"Set OTEL_EXPORTER_OTLP_PROTOCOL to {' or '.join(_OTLP)}."
            )
        name = _OTLP[protocol]
    for entry in entry_points(group=f"opentelemetry_{signal.lower()}_exporter", name=name):
        # Not to stdout, where a command's answer goes.
        return entry.load()(out=sys.stderr) if name == "console" else entry.load()()
    if name in ("console", "otlp_proto_http"):
        remedy = "Install Quoth with the 'otel' extra: /path/to/quoth[otel]."
    else:
        remedy = f"Install its opentelemetry-exporter package, or change OTEL_{signal}_EXPORTER."
    raise MissingExtraError(f"The {signal.lower()} exporter {name!r} is not installed. {remedy}")


def _otlp_setting(signal: str, name: str) -> str:
    return _read(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _read(f"OTEL_EXPORTER_OTLP_{name}")


def _read(name: str) -> str:
    return os.environ.get(name, "").strip()
