"""How often the report is wrong, and how soon it is right: `python -m loadtests.learning.validity`."""

from functools import partial
from itertools import product

import numpy as np
import typer

from loadtests.learning.regret import each
from loadtests.learning.worlds import Drifting
from optimist.offline.simulation.problems import Problem, Rates
from optimist.offline.simulation.simulator import Simulation, Traffic
from optimist.reports.report import Report, report_on
from optimist.stats.events import RewardOutcomes

DECISIONS = 16_000


def rising(t: np.ndarray) -> np.ndarray:
    return 1 + 4 * t / DECISIONS


def falling(t: np.ndarray) -> np.ndarray:
    return 5 - 4 * t / DECISIONS


# Identical arms: steady at 6%, and moving between 2% and 10%.
BASELINES = {
    "steady": Rates([0.06] * 3),
    "rising": Drifting([0.02] * 3, factor=rising),
    "falling": Drifting([0.02] * 3, factor=falling),
}


def polled(problem: Problem, decisions: int, seed: int, holdout: float, delay: float = 0) -> list[Report]:
    """The report after every hundredth of a run of the default policy."""
    reports, step = [], decisions // 100

    def watch(now, model):
        if now >= step * (len(reports) + 1):
            reports.append(report_on(model, now + 0.5, RewardOutcomes()))

    settings = {"holdout": holdout, "reward": {"window_s": max(6 * delay, step)}}
    Simulation(problem, settings, Traffic(decisions, delay, batch=step), seed).run(watch)
    return reports


def ever_named(problem: Problem, decisions: int, seed: int, **options) -> str:
    """The first winner, or an empty string."""
    return next((report.winner for report in polled(problem, decisions, seed, **options) if report.winner), "")


def main(runs: int = 200, power_runs: int = 100) -> None:
    for (title, problem), delay, holdout in product(BASELINES.items(), (0, 1600), (0, 0.3)):
        named = each(partial(ever_named, holdout=holdout, delay=delay), [problem] * runs, DECISIONS)
        print(
            f"{title}, delay {delay}, holdout {holdout}: a false winner in {np.sum(named != '')} of {runs}", flush=True
        )
    for rates, holdout in product(([0.1, 0.1, 0.2], [0.02, 0.02, 0.04]), (0.3, 0)):
        named = each(partial(ever_named, holdout=holdout), [Rates(rates)] * power_runs, DECISIONS)
        print(f"{rates}, holdout {holdout}: the best arm named in {np.sum(named == '2')} of {power_runs}", flush=True)


if __name__ == "__main__":
    typer.run(main)
