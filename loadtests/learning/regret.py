"""How much reward the defaults lose, beside other learners: `python -m loadtests.learning.regret --help`."""

from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from loadtests.learning import datasets, rivals, worlds
from optimist.offline.simulation.problems import Labelled, Problem, Rates
from optimist.offline.simulation.simulator import Simulation, Traffic

app = typer.Typer(add_completion=False)


def ours(settings: dict, problem: Problem, decisions: int, seed: int, **traffic) -> float:
    return Simulation(problem, settings, Traffic(decisions, **traffic), seed).run().regret.sum()


def each(learner: Callable, problems: Iterable[Problem], decisions: int) -> np.ndarray:
    """One run on each problem, on all cores."""
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        runs = [pool.submit(learner, problem, decisions, seed) for seed, problem in enumerate(problems)]
        return np.array([run.result() for run in runs])


def show(title: str, regret: np.ndarray, reference: np.ndarray | None = None) -> None:
    tail = np.percentile(regret, 95)
    line = f"{title:<50} {regret.mean():8.1f} ± {regret.std(ddof=1) / len(regret) ** 0.5:<6.1f} p95 {tail:7.1f}"
    if reference is not None:
        line += f"   ratio {regret.mean() / reference.mean():.3f}, at p95 {tail / np.percentile(reference, 95):.2f}"
    print(line, flush=True)


@app.command()
def headlines(path: Path, decisions: int = 20_000, tests: int = 1000, repeats: int = 1, library_tests: int = 0) -> None:
    """Real headline tests, one decision at a time. The libraries are slow, so they get only the first few."""
    rates = datasets.headline_tests(path)[:tests] * repeats
    reference = rivals.beta_thompson(rates, decisions)
    show("Thompson sampling, Beta(1, 1)", reference)
    regret = each(partial(ours, {}), map(Rates, rates), decisions)
    show("ucb", regret, reference)
    if library_tests:
        show(f"ucb, first {library_tests}", regret[:library_tests])
        for library in (rivals.mabwiser, rivals.vowpal_wabbit):
            show(
                f"{library.__name__}, first {library_tests}",
                each(library, map(Rates, rates[:library_tests]), decisions),
            )


@app.command()
def delayed(path: Path, decisions: int = 50_000, delay: int = 5_000, tests: int = 400) -> None:
    """The same tests, with clicks that come late and a reward window of four times the mean delay."""
    rates = datasets.headline_tests(path)[:tests]
    reference = rivals.beta_thompson(rates, decisions, window=4 * delay, delay=delay)
    show("Thompson sampling, as the window closes", reference)
    learner = partial(ours, {"reward": {"window_s": 4 * delay}}, delay=delay)
    show("ucb", each(learner, map(Rates, rates), decisions), reference)


@app.command()
def families(runs: int = 100, decisions: int = 20_000, batch: int = 20) -> None:
    """Other rates, and skewed revenue. `ucb` hears of rewards only after each batch, which favours its rival."""
    for title, rates in worlds.rate_families(runs).items():
        reference = rivals.beta_thompson(rates, decisions)
        show(f"{title}: Thompson sampling", reference)
        show(f"{title}: ucb", each(partial(ours, {}, batch=batch), map(Rates, rates), decisions), reference)
    for title, problem in worlds.REVENUE.items():
        regret = each(partial(ours, {}, batch=100), [problem] * (3 * runs), decisions)
        worse = regret / decisions / np.ptp(np.multiply(problem.rates, problem.values))
        print(f"{title}: the worse price got most of the traffic in {np.sum(worse > 0.5)} of {len(worse)} runs")


def last_share_of_best(problem: Rates, decisions: int, seed: int) -> float:
    arms = Simulation(problem, {}, Traffic(decisions, batch=100), seed).run().arms
    return np.mean(arms[-decisions // 5 :] == np.argmax(problem.rates))


@app.command()
def drift(runs: int = 300, decisions: int = 20_000) -> None:
    """How often `ucb` ends on a worse arm, when rates of 4%, 4% and 6% all move together."""
    for factor in (np.ones_like, worlds.swing, worlds.swing_down_first, worlds.rise, worlds.fall):
        shares = each(last_share_of_best, [worlds.Drifting([0.04, 0.04, 0.06], factor=factor)] * runs, decisions)
        print(f"{factor.__name__}: worse arms got most of the last fifth in {np.sum(shares < 0.5)} of {runs} runs")


@app.command()
def classes(paths: list[Path], rounds: int = 10_000, shuffles: int = 5) -> None:
    """Mistakes on labelled rows. `python -m loadtests.learning.replay classes` plays them over HTTP."""
    for path in paths:
        rows, labels = datasets.labelled_rows(path)
        entries = {
            "linucb, raw": (partial(ours, {"policy": "linucb"}), rows),
            "MABWiser, raw": (rivals.mabwiser, datasets.as_lists(rows, scaled=False)),
            "MABWiser, scaled": (rivals.mabwiser, datasets.as_lists(rows, scaled=True)),
            "Vowpal Wabbit, raw": (rivals.vowpal_wabbit, rows),
            "Vowpal Wabbit, scaled": (rivals.vowpal_wabbit, datasets.as_lists(rows, scaled=True)),
        }
        for title, (learner, contexts) in entries.items():
            show(
                f"{path.name}: {title}", each(learner, [Labelled(contexts, labels)] * shuffles, min(rounds, len(rows)))
            )


@app.command()
def shop(runs: int = 12, decisions: int = 50_000, batch: int = 25) -> None:
    """A shop with mixed features. Vowpal Wabbit hears of each reward at once, and the others after each batch."""
    regret = each(partial(ours, {"policy": "linucb"}, batch=batch), [worlds.Shop()] * runs, decisions)
    show("linucb, raw", regret)
    for alpha in (1, 0.3, 0.15):
        learner = partial(ours, {"policy": {"name": "linucb", "alpha": alpha}}, batch=batch)
        show(
            f"LinUCB, α = {alpha}, scaled by hand", each(learner, [worlds.Shop(scaled=True)] * runs, decisions), regret
        )
    for scaled in (False, True):
        title = f"Vowpal Wabbit, {'scaled' if scaled else 'raw'}"
        show(title, each(rivals.vowpal_wabbit, [worlds.Shop(scaled)] * runs, decisions), regret)


if __name__ == "__main__":
    app()
