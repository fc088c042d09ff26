"""The file commands and idle experiments, beside the first release: `python -m loadtests.speed.release`."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import typer

from loadtests.speed.bench import experiment, heading, row
from tests.harness.caller import Caller
from tests.harness.helpers import at_once
from tests.harness.releases import Release
from tests.harness.servers import Service, fresh_redis, wait_for

LOGS: dict[str, Callable[[], dict]] = {
    "No features": dict,
    "Two named features": lambda: {"context": {"n0": random.random(), "c0": f"v{random.randrange(4)}"}},
    "A list of 8 numbers": lambda: {"context": [round(random.random(), 4) for _ in range(8)]},
}


def seconds_of(call: Callable[[], object]) -> float:
    """Time a call, once the servers have finished the snapshots and rewrites that earlier work has left them."""
    wait_for(lambda: psutil.cpu_percent(1) < 15, 300, "an idle machine")
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def current_command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "optimist", *map(str, arguments)], check=True, capture_output=True)


def files(release: Release, rows: int, folder: Path) -> None:
    """Each version exports its own log. Both then read the release's file."""
    heading(f"{rows:,} rows", "Command", "Seconds", "The release's", "Ratio")
    for title, request in LOGS.items():
        policy = "linucb" if request() else "ucb"
        with (
            fresh_redis() as own_redis,
            fresh_redis() as old_redis,
            Service(redis_url=own_redis.url) as own,
            release.service(redis_url=old_redis.url) as old,
        ):
            for service in (own, old):
                past = experiment(service, arms=5, policy=policy, holdout=0.2)
                experiment(service, "copy", arms=5, policy=policy)
                for _ in range(rows // 1000):
                    past.reward_many(past.choose_many([request() for _ in range(1000)])[::20], [1] * 50)
            log = folder / f"{old.port}.csv"
            for name in ("export", "evaluate", "import"):
                times = []
                for service, command in ((own, current_command), (old, release.command)):
                    arguments = {
                        "export": ("bench", folder / f"{service.port}.csv", "--url", service.url),
                        "evaluate": (log, "--policy", policy, "--arm", "a0"),
                        "import": ("copy", log, "--url", service.url),
                    }
                    times.append(seconds_of(partial(command, name, *arguments[name])))
                row(title, f"`{name}`", *(f"{each:.1f}" for each in (*times, times[1] / times[0])))


def idle_figures(start: Callable[..., Service], count: int) -> dict[str, float]:
    def scrape_cpu_s() -> float:
        process = psutil.Process(service.process.pid)
        before = sum(process.cpu_times()[:2])
        service.http.get("/metrics", timeout=300).raise_for_status()
        return sum(process.cpu_times()[:2]) - before

    def restart() -> None:
        service.start()
        wait_for(lambda: service.http.get("/servingz").is_success, 300)
        Caller(service.http, "e0").choose()

    with fresh_redis() as redis, start(redis_url=redis.url) as service:
        at_once(lambda n: experiment(service, f"e{n}").choose_many(20), range(count), threads=4)
        figures = {"CPU seconds of a scrape, when all have changed": scrape_cpu_s()}
        for _ in range(2):  # the first start leaves the housekeeper time to catch up
            service.stop()
            figures["Seconds until `/servingz` and a first choice"] = seconds_of(restart)
            wait_for(lambda: psutil.Process(service.process.pid).cpu_percent(2) < 50, 300)
        return figures | {
            "CPU seconds of a scrape": statistics.median(scrape_cpu_s() for _ in range(3)),
            "Worker MB": service.resident_bytes / 1e6,
            "Redis MB": redis.client.info("memory")["used_memory"] / 1e6,
        }


def idle(release: Release, count: int) -> None:
    heading(f"{count:,} experiments", "Now", "The release", "Ratio")
    own, old = (idle_figures(start, count) for start in (Service, release.service))
    for title in own:
        row(title, *(f"{each:.3g}" for each in (own[title], old[title], old[title] / own[title])))


def main(rows: int = 1_000_000, experiments: int = 3000) -> None:
    os.environ["CI"] = "1"  # without the repository's history, fail and do not skip
    with tempfile.TemporaryDirectory() as folder:
        release = Release(1, Path(folder))
        if rows:
            files(release, rows, Path(folder))
        if experiments:
            idle(release, experiments)


if __name__ == "__main__":
    typer.run(main)
