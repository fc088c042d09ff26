"""How soon the report concludes on real headline tests: `python -m loadtests.learning.concluding PATH`.

Rewards are passed on after every 250 visitors, and the report is read every 1,000, or every 5% once that is more.
The rival is an even split, stopped by a generalised likelihood ratio above ln((1 + ln t) / δ), as TensorZero does.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from loadtests.learning import datasets
from optimist.experiments.config import Config
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.reports.report import report_on
from optimist.stats.events import RewardOutcomes

CAP, BATCH, TOLERANCE, DELTA = 400_000, 250, 0.05, 0.05
CALIBRATED_AT = (5_000, 20_000)


class Call(NamedTuple):
    visitors: int
    arm: int | None
    clicks_lost: float


@dataclass
class Run:
    calls: dict[str, Call] = field(default_factory=dict)
    chances: list[tuple[float, bool]] = field(default_factory=list)  # an arm's `chance_best`, and whether it is


def looks() -> list[int]:
    times = [1_000]
    while times[-1] < CAP:
        times.append(min(max(times[-1] + 1_000, round(times[-1] * 1.05 / BATCH) * BATCH), CAP))
    return times


def ours(policy: str, wanted: tuple[str, ...], rates: list[float], seed: int) -> Run:
    rng, means, run = np.random.default_rng(seed), np.array(rates), Run()
    config = {"arms": list(map(str, range(len(rates)))), "policy": policy, "reward": {"window_s": 500}}
    experiment = LocalExperiment(Config.model_validate(config), rng)
    requests, now, lost = experiment.validate([PLAIN]) * BATCH, 0, 0.0
    for look in looks():
        while now < look:
            now += BATCH
            experiment.record(now, decisions := experiment.decide(now, requests))
            shown = means[[decision.arm for decision in decisions]]
            lost += (means.max() - shown).sum()
            if clicks := np.flatnonzero(rng.random(BATCH) < shown).tolist():
                experiment.reward(now + 0.01, [(decisions[row], now, 1.0) for row in clicks])
        report = report_on(experiment.model, now + 0.02, RewardOutcomes())
        if now in CALIBRATED_AT:
            run.chances += [
                (arm.chance_best, rate == max(rates)) for arm, rate in zip(report.arms.values(), rates, strict=True)
            ]
        for kind in wanted:
            if (arm := getattr(report, kind)) or now == CAP:
                run.calls.setdefault(kind, Call(now, arm and int(arm), lost))
        if len(run.calls) == len(wanted) and now >= CALIBRATED_AT[-1]:
            break
    return run


def even_split(tolerance: float, rates: list[float], seed: int) -> Call:
    rng, means, times = np.random.default_rng(seed), np.array(rates), looks()
    clicks = rng.binomial(np.diff(times, prepend=0)[:, None] // len(rates), means).cumsum(axis=0)
    for now, row in zip(times, clicks, strict=True):
        seen, best = row * len(rates) / now, int(row.argmax())
        variances = np.maximum(seen * (1 - seen), 1e-9) * len(rates) / now
        ratios = (seen[best] * (1 + tolerance) - seen) ** 2 / 2 / (variances[best] + variances)
        if np.delete(ratios, best).min() > np.log((1 + np.log(now)) / DELTA):
            return Call(now, best, now * (means.max() - means.mean()))
    return Call(CAP, None, CAP * (means.max() - means.mean()))


def show(title: str, tests: list[list[float]], calls: list[Call], rival: list[Call], tolerance: float) -> None:
    def visitors(some: list[Call]) -> float:
        return np.exp(np.log([call.visitors for call in some]).mean())

    losses = np.array(
        [1 - rates[c.arm] / max(rates) for rates, c in zip(tests, calls, strict=True) if c.arm is not None]
    )
    own, theirs = (np.mean([call.clicks_lost for call in some]) for some in (calls, rival))
    early = [call.visitors <= 100_000 for call in calls]
    print(
        f"| {title} | {visitors(calls):,.0f} | {visitors(calls) / visitors(rival):.2f} | {np.mean(early):.0%} "
        f"| {own:.0f} | {own / theirs:.2f} | {np.mean(losses > tolerance):.1%} | {losses.mean():.2%} |",
        flush=True,
    )


def plot_calibration(runs: dict[str, list[Run]], path: Path) -> None:
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--")
    for policy, each in runs.items():
        said, was = np.array([pair for run in each for pair in run.chances]).T
        bins = np.minimum(said * 10, 9).astype(int)
        axes.plot(*(np.bincount(bins, column) / np.bincount(bins) for column in (said, was)), "o-", label=policy)
    axes.set(xlabel="chance_best", ylabel="Share of such arms that are the best")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main(path: Path, tests: int = 500, first: int = 0, plot: Path | None = None, policies: str = "ucb,top_two") -> None:
    rates = datasets.headline_tests(path)[first : first + tests]
    seeds, runs = range(first, first + len(rates)), {}
    rivals = {
        kind: list(map(partial(even_split, tolerance), rates, seeds, strict=True))
        for kind, tolerance in (("recommended", TOLERANCE), ("winner", 0))
    }
    print("| Call | Visitors | Ratio | By 100,000 | Clicks lost | Ratio | Wrong | Given up |\n|---" + "|--:" * 7 + "|")
    for kind, calls in rivals.items():
        show(f"Even split, proof for `{kind}`", rates, calls, calls, TOLERANCE * (kind == "recommended"))
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for policy in policies.split(","):
            wanted = ("recommended",) if policy == "ucb" else ("recommended", "winner")
            runs[policy] = list(pool.map(partial(ours, policy, wanted), rates, seeds))
            for kind in wanted:
                calls = [run.calls[kind] for run in runs[policy]]
                show(f"`{policy}`, `{kind}`", rates, calls, rivals[kind], TOLERANCE * (kind == "recommended"))
    if plot:
        plot_calibration(runs, plot)


if __name__ == "__main__":
    typer.run(main)
