"""Prometheus metrics, put together for each scrape. A deleted experiment therefore leaves no series behind."""

from collections.abc import Iterator
from itertools import accumulate

from optimist.engine.engine import Engine
from optimist.errors import UnavailableError
from optimist.exposition import Exposition
from optimist.management import digests
from optimist.metrics import Histogram, ReplicaMetrics
from optimist.reports import gauges
from optimist.store.checks import check_writable, memory
from optimist.store.digest import Digest

_FAMILIES = gauges.FAMILIES | {
    "redis_up": ("gauge", "Whether Redis answers, and would take a write."),
    "redis_used_bytes": ("gauge", "The memory that a Redis primary uses."),
    "redis_limit_bytes": ("gauge", "Its maxmemory or, if that is unset, its machine's memory."),
    "request_duration_seconds": ("histogram", "Time from a request's headers to its answer."),
    "request_errors": ("counter", "Requests answered with an error."),
    "fallbacks": ("counter", "Choices that were answered without Redis, and not recorded."),
    "batch_size": ("histogram", "Requests that shared one round trip to Redis."),
    "model_lag_seconds": ("histogram", "Age of the oldest write by another worker that a batch was scored without."),
}


async def scrape(engine: Engine, metrics: ReplicaMetrics) -> Iterator[bytes]:
    """Return the text of each family: this replica's own metrics, and those of every experiment."""
    exposition, readable = Exposition(_FAMILIES), []
    _add_replica(exposition, metrics)
    try:
        for node, (used, limit) in (await memory(engine.store.router)).items():
            exposition.add("redis_used_bytes", {"node": node}, used)
            exposition.add("redis_limit_bytes", {"node": node}, limit)
        for name, digest in (await digests.of_all(engine)).items():
            if isinstance(digest, Digest):
                readable.append(digest.samples)
            else:
                exposition.add("experiment_readable", {"experiment": name}, 0)
        await check_writable(engine.store.router)
        exposition.add("redis_up", {}, 1)
    except UnavailableError:
        exposition.add("redis_up", {}, 0)
    return (
        heading + lines
        for family, (heading, own) in exposition.rendered().items()
        if (lines := own + b"".join([samples.get(family, b"") for samples in readable]))
    )


def _add_replica(exposition: Exposition, metrics: ReplicaMetrics) -> None:
    for route, histogram in metrics.latency.items():
        _add_histogram(exposition, "request_duration_seconds", histogram, route=route)
    for (route, status), counter in metrics.errors.items():
        # A series that alerts watch exists from the start, or its first error would not be an increase.
        if counter.cells[0] or status >= 429:
            exposition.add("request_errors", {"route": route, "status": str(status)}, counter.cells[0])
    exposition.add("fallbacks", {}, metrics.fallbacks.cells[0])
    _add_histogram(exposition, "batch_size", metrics.batch_size)
    _add_histogram(exposition, "model_lag_seconds", metrics.model_lag)


def _add_histogram(exposition: Exposition, family: str, histogram: Histogram, **labels: str) -> None:
    counts = list(accumulate(histogram.cells[:-1]))
    for bound, count in zip([*map(str, map(float, histogram.bounds)), "+Inf"], counts, strict=True):
        exposition.add(family, labels | {"le": bound}, count, "_bucket")
    exposition.add(family, labels, counts[-1], "_count")
    exposition.add(family, labels, histogram.cells[-1], "_sum")
