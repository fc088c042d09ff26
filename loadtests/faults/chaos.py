"""Kills workers and Redis and drops replies under load, then audits: `python -m loadtests.faults.chaos`."""

import itertools
import random
from collections import Counter
from contextlib import suppress

import psutil
import typer
from rich.progress import Progress

from tests.harness.ledger import Ledger
from tests.harness.proxy import LossyProxy
from tests.harness.servers import Service, fresh_redis


def main(operations: int = 1_000_000, faults: int = 60, seed: int = 0) -> None:
    rng, suffered = random.Random(seed), Counter()
    with (
        fresh_redis() as redis,
        LossyProxy(redis.port) as proxy,
        Service(redis_url=proxy.url, workers=2, deadline_ms=250) as service,
        Ledger(service.url, threads=4) as ledger,
        Progress(transient=True) as progress,
    ):

        def kill_a_worker() -> None:
            with suppress(psutil.Error, IndexError):
                children = psutil.Process(service.process.pid).children()
                rng.choice([child for child in children if "spawn_main" in " ".join(child.cmdline())]).kill()

        def kill_redis() -> None:
            redis.kill()
            redis.start()

        def drop_replies() -> None:
            proxy.lose(3)

        def flush_scripts() -> None:
            redis.client.script_flush()

        kinds = itertools.cycle([drop_replies, kill_a_worker, flush_scripts, kill_redis])
        for fault in progress.track(itertools.islice(kinds, faults), faults, description="Breaking things"):
            ledger.wait(round(operations / faults * rng.uniform(0.5, 1.3)))
            fault()
            suffered[fault.__name__.replace("_", " ")] += 1
        ledger.wait(max(operations - ledger.operations, 1))
        ledger.audit()
    print(f"{ledger.operations:,} operations and {ledger.repeats:,} repeats, through {dict(suffered)}.")
    print(f"{proxy.lost} replies were dropped. Nothing was lost or counted twice, and θ equals an offline fit.")


if __name__ == "__main__":
    typer.run(main)
