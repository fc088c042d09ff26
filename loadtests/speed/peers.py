"""Optimist beside the baselines, on the same machine in one run: `python -m loadtests.speed.peers`."""

import random
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice

import orjson
import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from loadtests.baselines import ARMS
from loadtests.speed import wrk
from tests.harness.servers import Server, Service, free_port, fresh_redis


@dataclass(frozen=True)
class Workload:
    title: str
    policy: str
    features: int | str
    rewarded: float  # the share of decisions
    peers: tuple[str, ...]
    connections: int = 64
    fleet: int = 0  # this many experiments, half of them `linucb`, in place of one
    warm_up_s: int = 1  # of traffic, before anything is measured
    past: int = 0  # decisions that each of a fleet's experiments starts with, a tenth of them rewarded


WORKLOADS = [
    Workload("linucb, choose", "linucb", 32, False, ("textbook", "vowpal", "bare")),
    Workload("linucb, choose and reward", "linucb", 32, True, ("textbook",)),
    Workload("ucb, choose and reward", "ucb", 0, True, ("textbook",)),
    Workload("linucb, ten named features", "linucb", "named", False, ("vowpal",)),
    Workload("linucb, a catalogue, choose and reward", "linucb", "catalogue", True, ("vowpal_catalogue",)),
    Workload("new fleet of 100, a tenth rewarded", "", 0, 0.1, ("textbook",), fleet=100),
    Workload("new fleet of 1,000, a tenth rewarded", "", 0, 0.1, ("textbook",), fleet=1000),
    Workload("fleet of 100, a tenth rewarded", "", 0, 0.1, ("textbook",), fleet=100, warm_up_s=15),
    Workload("fleet of 100, all rewarded", "", 0, True, ("textbook",), fleet=100, warm_up_s=15),
    Workload("fleet of 1,000, a tenth rewarded", "", 0, 0.1, ("textbook",), fleet=1000, warm_up_s=30),
    Workload("mature fleet of 100", "", 0, 0.1, ("textbook",), fleet=100, warm_up_s=15, past=2000),
    Workload("mature fleet of 1,000", "", 0, 0.1, ("textbook",), fleet=1000, warm_up_s=15, past=2000),
    Workload("linucb, one connection", "linucb", 32, True, ("textbook",), connections=1),
    Workload("ucb, one connection", "ucb", 0, True, ("textbook",), connections=1),
]


def baseline(name: str, redis_url: str) -> Server:
    """Under uvicorn, with the same options as Optimist."""
    port = free_port()
    options = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header", "--lifespan=off"]
    command = [sys.executable, "-m", "uvicorn", f"loadtests.baselines.{name}:app", f"--port={port}", *options]
    return Server(command, port, {"REDIS_URL": redis_url})


def past_results(count: int, features: int) -> bytes:
    """The body of an import of that many decisions."""
    contexts = (body.get("context") for body in cycle(wrk.choose_bodies("", features)))
    rows = [
        {"arm": f"a{random.randrange(ARMS)}", "reward": 1 if random.random() < 0.1 else None, "context": context}
        for context in islice(contexts, count)
    ]
    return orjson.dumps({"id": "past", "rows": rows})


def measure(workload: Workload, seconds: int, repeats: int) -> dict[str, list[wrk.Run]]:
    """The servers take turns, so that a slow spell of the machine falls on all of them.

    The baselines have a Redis of their own, so that neither side's writes make the other's file be rewritten.
    """
    with ExitStack() as stack:
        redis, theirs = stack.enter_context(fresh_redis()), stack.enter_context(fresh_redis())
        service = stack.enter_context(Service(redis_url=redis.url, admin_key=wrk.KEY))
        past = {"ucb": past_results(workload.past, 0), "linucb": past_results(workload.past, 32)}
        for name, policy in (wrk.fleet_policies(workload.fleet) or {"bench": workload.policy}).items():
            config = {"arms": [f"a{arm}" for arm in range(ARMS)], "policy": policy}
            service.http.put(f"/experiments/{name}", json=config).raise_for_status()
            if workload.past:
                service.http.post(f"/experiments/{name}/import", content=past[policy]).raise_for_status()
        servers = {"optimist": service} | {n: stack.enter_context(baseline(n, theirs.url)) for n in workload.peers}
        bodies = wrk.fleet_bodies(workload.fleet) if workload.fleet else wrk.choose_bodies("bench", workload.features)
        runs = defaultdict(list)
        for duration in [workload.warm_up_s] + [seconds] * repeats:
            for name, server in servers.items():
                run = wrk.drive(
                    server.port, bodies, duration, rewarded=workload.rewarded, connections=workload.connections
                )
                runs[name].append(run)
        return {name: each[1:] for name, each in runs.items()}  # the first warmed up


def main(seconds: int = 4, repeats: int = 3, only: str = "") -> None:
    """Print the median of each figure. `only` keeps the workloads with that in their title."""
    table = Table("Workload", "Server", "Requests/s", "p50 ms", "p99 ms", "Optimist's rate ÷ this")
    for workload in track([each for each in WORKLOADS if only in each.title], "Measuring", transient=True):
        medians = {
            name: [statistics.median(getattr(run, field) for run in runs) for field in ("rate", "p50_ms", "p99_ms")]
            for name, runs in measure(workload, seconds, repeats).items()
        }
        for name, (rate, p50, p99) in medians.items():
            ratio = medians["optimist"][0] / rate
            table.add_row(workload.title, name, f"{rate:,.0f}", f"{p50:.2f}", f"{p99:.2f}", f"{ratio:.2f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    typer.run(main)
