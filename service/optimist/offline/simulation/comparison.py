"""Several policies on one problem, each over several runs."""

import math
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from optimist.arrays import Floats
from optimist.models.model import Model
from optimist.offline.simulation.problems import Problem, Rates
from optimist.offline.simulation.simulator import Simulation, Traffic
from optimist.reports.regret import regret_of
from optimist.reports.report import report_on
from optimist.stats.events import RewardOutcomes

POINTS = 200
REPORT_EVERY = 10  # points


@dataclass(frozen=True)
class Curves:
    """One policy's cumulative regret over several runs."""

    times: Floats  # [points]
    regret: Floats  # [runs, points]
    bound: Floats | None  # [points], averaged over the runs, if the policy has a proven one
    best_share: float  # of all decisions, those that got the best arm
    concluded: dict[str, float | None]  # the median decisions until a report recommends an arm, and names a winner

    @property
    def mean(self) -> Floats:
        """The mean over the runs."""
        mean: Floats = self.regret.mean(axis=0)
        return mean

    @property
    def error(self) -> Floats:
        """The standard error of `mean`."""
        runs = len(self.regret)
        return self.regret.std(axis=0, ddof=1) / math.sqrt(runs) if runs > 1 else np.full(len(self.times), np.nan)


def compare(
    problem: Problem,
    settings: dict[str, dict[str, Any]],
    traffic: Traffic,
    seeds: range,
    on_run: Callable[[], object] = lambda: None,
) -> dict[str, Curves]:
    """Run each policy with each seed.

    Runs with the same seed meet the same visitors, whatever the policy. They use every core.
    """
    times = np.unique(np.linspace(1, traffic.decisions, POINTS).round())
    window = 20 * traffic.delay + traffic.batch + 100  # long enough for every reward, and short enough to close
    workers = min(os.process_cpu_count() or 1, len(settings) * len(seeds))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        runs = {
            name: [
                pool.submit(
                    _measure, Simulation(problem, {"reward": {"window_s": window}} | each, traffic, seed), times
                )
                for seed in seeds
            ]
            for name, each in settings.items()
        }
        try:
            for run in as_completed([run for each in runs.values() for run in each]):
                run.result()
                on_run()
        finally:
            pool.shutdown(cancel_futures=True)
    curves = {}
    for name, each in runs.items():
        regret, bounds, shares, calls = zip(*(run.result() for run in each), strict=True)
        bound = None if bounds[0] is None else np.mean(bounds, axis=0)
        medians = {kind: median_low(each[kind] for each in calls) for kind in calls[0]}
        concluded = {kind: None if math.isinf(after) else after for kind, after in medians.items()}
        curves[name] = Curves(times, np.array(regret), bound, float(np.mean(shares)), concluded)
    return curves


def _measure(simulation: Simulation, times: Floats) -> tuple[Floats, Floats | None, float, dict[str, float]]:
    calls = dict.fromkeys(("recommended", "winner") if isinstance(simulation.problem, Rates) else (), math.inf)
    seen: list[tuple[float, float | None]] = []

    def watch(decisions: int, model: Model) -> None:
        if len(seen) < len(times) and decisions >= times[len(seen)]:
            seen.append((decisions, regret_of(model).theory))
            if math.inf in calls.values() and len(seen) % REPORT_EVERY == 0:
                report = report_on(model, decisions + 0.02, RewardOutcomes())
                calls.update({kind: min(calls[kind], decisions) for kind in calls if getattr(report, kind)})

    run = simulation.run(watch)
    bound = None if seen[0][1] is None else np.interp(times, *np.array(seen).T)
    return run.regret.cumsum()[times.astype(int) - 1], bound, float(np.mean(run.regret == 0)), calls
