"""One OpenTelemetry span a call, in its caller's trace. Only `--otlp-endpoint` imports this."""

import asyncio
import os
import re
import time

import grpc
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from memorystore._version import __version__
from memorystore_server.errors import SetupError
from memorystore_server.transport.grpc.service import SERVICE, Context

_EXPORT_SECONDS = 3  # Also how long a collector that is down can hold up a shutdown.
_SERVER_FAULTS = grpc.StatusCode.INTERNAL, grpc.StatusCode.UNAVAILABLE


class Traces:
    def __init__(self, endpoint: str) -> None:
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?/?", endpoint):
            raise SetupError("--otlp-endpoint must be a URL such as http://127.0.0.1:4317")
        name = os.environ.get("OTEL_SERVICE_NAME", "memorystore")
        resource = Resource.create({"service.name": name, "service.version": __version__})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(endpoint, timeout=_EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("memorystore", __version__)
        self._propagator = TraceContextTextMapPropagator()

    def record_call(self, rpc: str, call: Context, code: grpc.StatusCode, started: float) -> None:
        headers = {name: value for name, value in call.invocation_metadata() or ()}  # noqa: C416
        span = self._tracer.start_span(
            f"{SERVICE.full_name}/{rpc}",
            self._propagator.extract(headers),
            SpanKind.SERVER,
            attributes={
                "rpc.system": "grpc",
                "rpc.service": SERVICE.full_name,
                "rpc.method": rpc,
                "rpc.grpc.status_code": code.value[0],
            },
            start_time=time.time_ns() - int((time.perf_counter() - started) * 1e9),
        )
        if code in _SERVER_FAULTS:
            span.set_status(StatusCode.ERROR)
        span.end()

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)
