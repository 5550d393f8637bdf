"""OpenTelemetry traces and metrics, by the GenAI semantic conventions."""

from .instrumentation import Instrumentation, instrument

__all__ = ["Instrumentation", "instrument"]
