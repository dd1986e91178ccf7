"""Sends a span for each served request through OpenTelemetry, if the user has set that up. A span holds no text."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from selfevolve.core.errors import InputError, missing_extra

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def provider() -> Any:
    """The application's own tracer provider, or else one for the endpoint that the environment names, or else None."""
    if "opentelemetry.trace" in sys.modules:
        own = sys.modules["opentelemetry.trace"].get_tracer_provider()
        if hasattr(own, "force_flush"):
            return own
    if not any(map(os.environ.get, _ENDPOINTS)):
        return None
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise InputError(missing_extra("Sending traces through OpenTelemetry", "serve")) from error
    name = os.environ.get("OTEL_SERVICE_NAME", "selfevolve")
    made = TracerProvider(resource=Resource.create({"service.name": name}))
    made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return made


def export(tracer_provider: Any, trace: Mapping[str, Any]) -> None:
    if tracer_provider is None:
        return
    from opentelemetry.trace import StatusCode

    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": trace["agent"]}
    attributes |= {f"selfevolve.{key}": trace[key] for key in ("id", "version", "candidate", "status", "tokens", "usd")}
    span = tracer_provider.get_tracer("selfevolve").start_span(
        f"invoke_agent {trace['agent']}", attributes=attributes, start_time=int(trace["created"] * 1e9)
    )
    if trace["status"] != "ok":
        span.set_status(StatusCode.ERROR)
    span.end(int((trace["created"] + trace["seconds"]) * 1e9))
