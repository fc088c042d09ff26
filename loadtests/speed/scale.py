"""How time and memory grow with arms, features, actions, experiments and history: `python -m loadtests.speed.scale`."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil
import typer

from loadtests.speed import wrk
from loadtests.speed.bench import experiment, heading, measured, row, running, speed_heading, speed_row
from tests.harness.caller import Caller
from tests.harness.servers import Service, wait_for


def action_bodies(count: int) -> list[dict]:
    def actions() -> list[dict]:
        return [{"id": f"i{n}", "features": [round(random.random(), 3) for _ in range(8)]} for n in range(count)]

    return [{"experiment": "bench", "actions": actions()} for _ in range(20)]


def sizes(seconds: int) -> None:
    speed_heading("Size")
    cases = [
        *((f"`ucb`, {arms:,} arms", {"arms": arms}, wrk.choose_bodies("bench")) for arms in (2, 100, 1000)),
        *(
            (
                f"`linucb`, {arms:,} arms, {size} features",
                {"arms": arms, "policy": "linucb"},
                wrk.choose_bodies("bench", size),
            )
            for arms, size in ((10, 4), (10, 32), (10, 256), (100, 32), (1000, 32))
        ),
        *(
            (f"`linucb`, {n:,} actions of 8 features", {"arms": 0, "policy": "linucb"}, action_bodies(n))
            for n in (10, 100, 1000)
        ),
    ]
    for title, config, bodies in cases:
        with running() as service:
            experiment(service, **config)
            speed_row(title, measured(service, bodies, seconds, warm_up=2), service)


def timed(call, repeats: int = 1) -> str:
    return f"{statistics.median(timeit.repeat(call, number=1, repeat=repeats)) * 1000:,.0f}"


def cold_start(service: Service) -> None:
    service.start()
    wait_for(lambda: service.http.get("/servingz").is_success)


def spread(service: Service, count: int, decisions: int, features: int = 0) -> list[dict]:
    """Create experiments that have each made that many decisions, and return requests for all of them."""
    bodies = []
    for number in range(count):
        caller = experiment(service, f"e{number}", policy="linucb" if features else "ucb")
        own = wrk.choose_bodies(caller.name, features)
        caller.choose_many(islice(cycle(own), decisions))
        bodies += own[: max(1000 // count, 1)]
    return bodies


def experiments(seconds: int) -> None:
    heading("Experiments", "Decisions/s", "p99 ms", "Worker MB", "`/metrics` ms", "Report ms", "Cold start ms")
    for count in (1, 10, 100, 1000):
        with running() as service:
            run = measured(service, spread(service, count, min(10_000, 1_000_000 // count)), seconds)
            megabytes = f"{service.resident_bytes / 1e6:.0f}"
            reads = [timed(partial(service.http.get, path), 3) for path in ("/metrics", "/experiments/e0/report")]
            service.stop()
            start = timed(partial(cold_start, service))
            row(f"{count:,}", f"{run.rate:,.0f}", f"{run.p99_ms:.1f}", megabytes, *reads, start)

    heading("Workload", "Requests/s, on one", "On 100", "Ratio")
    for title, decisions, features, rewarded in [
        ("`ucb`, after 10,000 decisions each", 10_000, 0, False),
        ("`ucb`, new", 0, 0, False),
        ("`ucb`, every decision rewarded", 10_000, 0, True),
        ("`linucb`, 32 features", 2_000, 32, False),
    ]:
        with running() as service:
            bodies = spread(service, 100, decisions, features)
            turns = [
                [measured(service, each, seconds, rewarded=rewarded).rate for each in (bodies[:10], bodies)]
                for _ in range(3)
            ]
            one, many = map(statistics.median, zip(*turns, strict=True))
            row(title, f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.2f}")


def command(service: Service, live: Caller, *arguments: object) -> None:
    """Measure a command's memory, and the slowest of the choices that are made meanwhile, ten a second."""
    environment = os.environ | {"OPTIMIST_URL": service.url, "OPTIMIST_ADMIN_KEY": wrk.KEY}
    slowest, peak = 0.0, 0
    words = [sys.executable, "-m", "optimist", *map(str, arguments)]
    with subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak, asked = max(peak, watched.memory_info().rss), time.perf_counter()
            live.choose(context={"n0": 1})
            slowest = max(slowest, time.perf_counter() - asked)
            time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"{words} failed.")
    row(f"`{arguments[0]}`", f"{peak / 1e6:.0f}", f"{slowest * 1000:.0f}")


def history(rows: int) -> None:
    def contexts(count: int) -> list[dict]:
        return [{"context": {"n0": random.random(), "c0": f"v{random.randrange(4)}"}} for _ in range(count)]

    with running() as service, tempfile.TemporaryDirectory() as folder:
        speed_heading("History")
        past = experiment(service, arms=5, policy="linucb", holdout=0.2)
        bodies = [{"experiment": "bench", **fields} for fields in contexts(1000)]
        for wanted in (0, rows):
            while past.get()["decisions"] < wanted:
                past.reward_many(past.choose_many(contexts(10_000))[::20], [1] * 500)
            before = past.get()["decisions"]
            speed_row(f"After {before:,} decisions", measured(service, bodies, 1), service)

        heading(f"{past.get()['decisions']:,} rows", "Peak MB", "Slowest live choice, ms")
        file, copy = Path(folder, "log.csv"), experiment(service, "copy", arms=5, policy="linucb")
        command(service, past, "export", "bench", file)
        command(service, past, "evaluate", file, "--policy", "linucb", "--arm", "a0")
        command(service, copy, "import", "copy", file)


def main(seconds: int = 2, rows: int = 1_000_000, only: str = "") -> None:
    """`only` is sizes, experiments or history."""
    parts = {"sizes": sizes, "experiments": experiments, "history": lambda _: history(rows)}
    for name, part in parts.items():
        if only in ("", name):
            part(seconds)


if __name__ == "__main__":
    typer.run(main)
