"""Real data through the real service: `python -m loadtests.learning.replay --help`."""

import statistics
import time
from pathlib import Path

import numpy as np
import typer
from rich.progress import track

from loadtests.learning import datasets
from tests.harness.caller import Caller
from tests.harness.servers import Service, fresh_redis

app = typer.Typer(add_completion=False)


@app.command()
def headlines(path: Path, tests: int = 100, decisions: int = 20_000, batch: int = 100) -> None:
    """Clicks lost on each headline test. Visitors come `batch` at a time, and only clicks are reported."""
    chosen = datasets.headline_tests(path)[:tests]
    even = statistics.mean(decisions * (max(rates) - statistics.mean(rates)) for rates in chosen)
    print(f"even split: {even:.1f} clicks lost")
    with fresh_redis() as redis, Service(redis_url=redis.url) as service:
        for policy in ("ucb1", "ucb"):
            rng, losses, started = np.random.default_rng(0), [], time.monotonic()
            for rates in track(chosen, policy, transient=True):
                caller = Caller(service.http, "replay").put(arms=list(map(str, range(len(rates)))), policy=policy)
                for _ in range(decisions // batch):
                    served = caller.choose_many(batch)
                    clicked = rng.random(batch) < [rates[int(decision["arm"])] for decision in served]
                    caller.reward_many([served[n] for n in clicked.nonzero()[0]], [1] * batch)
                arms = caller.get()["arms"].values()
                losses.append(sum(arm["decisions"] * (max(rates) - r) for arm, r in zip(arms, rates, strict=True)))
                service.http.delete(caller.path)
            rate = len(chosen) * decisions / (time.monotonic() - started)
            print(f"{policy}: {_mean_and_error(losses)} clicks lost, at {rate:,.0f} decisions a second")


@app.command()
def classes(path: Path, rounds: int = 10_000, shuffles: int = 5) -> None:
    """Mistakes of the default `linucb`, one decision at a time, with each label an arm that pays 1 when right."""
    rows, labels = datasets.labelled_rows(path)
    mistakes, started = [], time.monotonic()
    with fresh_redis() as redis, Service(redis_url=redis.url) as service:
        for seed in range(shuffles):
            caller = Caller(service.http, f"replay-{seed}").put(arms=sorted(set(labels)), policy="linucb")
            mistakes.append(0)
            for row in track(np.random.default_rng(seed).permutation(len(rows))[:rounds], "", transient=True):
                decision = caller.choose(context=rows[row])
                if decision["arm"] == labels[row]:
                    caller.reward(decision)
                else:
                    mistakes[-1] += 1
    rate = shuffles * min(rounds, len(rows)) / (time.monotonic() - started)
    print(f"{_mean_and_error(mistakes)} mistakes {mistakes}, at {rate:,.0f} rounds a second")


def _mean_and_error(values: list[float]) -> str:
    error = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0
    return f"{statistics.mean(values):.1f} ± {error:.1f}"


if __name__ == "__main__":
    app()
