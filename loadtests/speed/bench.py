"""What the benchmarks of Optimist alone share: one worker with keys on, and a Markdown table of results."""

from collections.abc import Iterator
from contextlib import contextmanager

from loadtests.speed import wrk
from tests.harness.caller import Caller
from tests.harness.servers import Service, fresh_redis


@contextmanager
def running(**settings: object) -> Iterator[Service]:
    with fresh_redis() as redis, Service(redis_url=redis.url, admin_key=wrk.KEY, **settings) as service:
        yield service


def experiment(service: Service, name: str = "bench", arms: int = 10, **config: object) -> Caller:
    return Caller(service.http, name).put(arms=[f"a{arm}" for arm in range(arms)], **config)


def measured(service: Service, bodies: list[dict], seconds: int, warm_up: int = 1, **options) -> wrk.Run:
    wrk.drive(service.port, bodies, warm_up, **options)
    return wrk.drive(service.port, bodies, seconds, **options)


def heading(*columns: str) -> None:
    print("\n| " + " | ".join(columns) + " |\n|---" + "|--:" * (len(columns) - 1) + "|", flush=True)


def speed_heading(title: str) -> None:
    heading(title, "Decisions/s", "p50 ms", "p99 ms", "Worker MB")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def speed_row(title: str, run: wrk.Run, service: Service, decisions_each: int = 1) -> None:
    megabytes = f"{service.resident_bytes / 1e6:.0f}"
    row(title, f"{run.rate * decisions_each:,.0f}", f"{run.p50_ms:.1f}", f"{run.p99_ms:.1f}", megabytes)
