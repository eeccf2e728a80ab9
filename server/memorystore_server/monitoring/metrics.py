"""Prometheus metrics. Workers keep theirs in shared files, so any one answers for all."""

import asyncio
import time

import grpc
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from memorystore_server.background.expiry import Removed
from memorystore_server.background.scheduler import Chores
from memorystore_server.background.summarizer import Summarizer
from memorystore_server.store.store import Store
from memorystore_server.transport.grpc.service import SERVICE, Context

_SECONDS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30
_SAMPLE_SECONDS = 1


class Metrics:
    def __init__(self, store: Store, chores: Chores, summarizer: Summarizer) -> None:
        self._store = store
        self._registry = registry = CollectorRegistry()

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(f"memorystore_{name}", help, labels, registry=registry)

        def gauge(name: str, help: str) -> Gauge:
            return Gauge(
                f"memorystore_{name}", help, registry=registry, multiprocess_mode="livesum"
            )

        self._calls = counter("calls", "Finished calls.", "rpc", "code")
        self._sweeps = counter("sweeps", "Finished sweeps.", "kind")
        self._swept = counter("swept_conversations", "Conversations removed by sweeps.", "kind")
        self._queue_depth = gauge("write_queue_depth", "Writes that wait or are being committed.")
        self._watchers = gauge("watchers", "Open watches.")
        summaries = counter("summaries", "Attempts at a background summary.", "outcome")
        durations = Histogram(
            "memorystore_call_duration_seconds",
            "Time in the handler of a unary call.",
            ["rpc"],
            registry=registry,
            buckets=_SECONDS,
        )
        batches = Histogram(
            "memorystore_commit_writes",
            "Writes to one conversation in one commit.",
            registry=registry,
            buckets=(1, 2, 4, 8, 16, 32, 64, 100),
        )
        # Looking labels up costs more than counting. Series that start at 0 also show their rise.
        methods = SERVICE.methods
        self._successes = {m.name: self._calls.labels(m.name, "OK") for m in methods}
        self._durations = {
            m.name: durations.labels(m.name) for m in methods if not m.server_streaming
        }
        for kind in "expiry", "retention":
            self._sweeps.labels(kind)
            self._swept.labels(kind)
        for outcome in "saved", "failed", "dropped":
            summaries.labels(outcome)

        store.writer.on_commit.append(lambda _draft, _change, writes: batches.observe(writes))
        chores.on_sweep.append(self._count_sweep)
        summarizer.on_attempt.append(lambda outcome: summaries.labels(outcome).inc())

    def count_call(self, rpc: str, _: Context, code: grpc.StatusCode, started: float) -> None:
        if duration := self._durations.get(rpc):
            duration.observe(time.perf_counter() - started)
        if code is grpc.StatusCode.OK:
            self._successes[rpc].inc()
        else:
            self._calls.labels(rpc, code.name).inc()

    async def keep_sampling(self) -> None:
        """A worker's gauges must be current when another worker is scraped."""
        while True:
            self._sample()
            await asyncio.sleep(_SAMPLE_SECONDS)

    async def exposition(self) -> bytes:
        self._sample()
        registry = self._registry
        if self._store.config.workers > 1:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return await asyncio.to_thread(generate_latest, registry)

    def _sample(self) -> None:
        self._queue_depth.set(self._store.writer.queue_depth)
        self._watchers.set(len(self._store.signals))

    def _count_sweep(self, kind: str, removed: Removed) -> None:
        self._sweeps.labels(kind).inc()
        self._swept.labels(kind).inc(removed.conversations)
