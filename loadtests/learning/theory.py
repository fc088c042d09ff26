"""Checks the textbook claims by simulation, and draws them: `python -m loadtests.learning.theory docs/theory.png`."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure

from loadtests.learning.regret import each, ours
from optimist.offline.simulation.problems import LinearProblem, Problem, Rates
from optimist.offline.simulation.simulator import Simulation, Traffic
from optimist.reports.regret import regret_of

THEORY_LINUCB = {"name": "linucb", "beta": "theory", "sigma": 0.5, "theta_norm": 1, "delta": 0.1}


def apart(*gaps: float) -> list[Rates]:
    return [Rates([0.5 + gap / 2, 0.5 - gap / 2]) for gap in gaps]


# The exponent of T in each policy's worst-case regret, and for a horizon the policy and the problems that hurt it.
GROWTH = {
    "greedy": (1, lambda t: {"name": "greedy"}, lambda t: [Rates([0.02, 0.01])]),
    "explore_commit": (2 / 3, lambda t: {"name": "explore_commit", "horizon": t}, lambda t: apart(t ** (-1 / 3), 0.9)),
    "ucb1": (1 / 2, lambda t: {"name": "ucb1"}, lambda t: apart(*(c * math.sqrt(math.log(t) / t) for c in (2, 5)))),
}


def worst_regret(name: str, horizon: int, runs: int) -> float:
    _, policy, problems = GROWTH[name]
    learner = partial(ours, {"policy": policy(horizon)}, batch=1 if name == "greedy" else max(1, horizon // 200))
    return max(each(learner, [problem] * runs, horizon).mean() for problem in problems(horizon))


def exponent(horizons: list[int], regrets: list[float]) -> float:
    return np.polyfit(np.log(horizons), np.log(regrets), 1)[0]


def ucb1_intervals_held(problem: Rates, decisions: int, seed: int, delta: float = 0.1) -> bool:
    """Whether every arm's true mean stayed within its bonus, all the way."""
    held = []

    def watch(now, model):
        tally, bonuses = model.tally, model.learner.bonuses(now)
        held.append(not np.any(abs(tally.means(True) - problem.rates) > bonuses))

    policy = {"name": "ucb1", "horizon": decisions, "delta": delta}
    Simulation(problem, {"policy": policy}, Traffic(decisions, look_ahead=1), seed).run(watch)
    return all(held)


def ball_held(problem: LinearProblem, decisions: int, seed: int) -> bool:
    """Whether the true θ stayed in LinUCB's confidence ball, all the way."""
    held = []

    def watch(_, model):
        linear = model.learner.regression
        error, sigma = (problem.theta(seed) - linear.theta())[0], linear.seen.sigma[0]
        radius = 0.5 * math.sqrt(np.linalg.slogdet(sigma).logabsdet + 2 * math.log(1 / 0.1)) + 1
        held.append(error @ sigma @ error <= radius**2)

    Simulation(problem, {"policy": THEORY_LINUCB}, Traffic(decisions), seed).run(watch)
    return all(held)


def linucb_regret(dimensions: int, actions: int, decisions: int, runs: int) -> float:
    learner = partial(ours, {"policy": THEORY_LINUCB}, batch=10)
    return each(learner, [LinearProblem(dimensions, actions, shared=True)] * runs, decisions).mean()


def proxies(policy: object, problem: Problem, decisions: int, seed: int) -> np.ndarray:
    """[true, estimated, optimism, theory] after each tenth of the decisions."""
    step, seen = decisions // 10, []

    def watch(now, model):
        if now >= step * (len(seen) + 1):
            regret = regret_of(model)
            seen.append([regret.estimated, regret.optimism, regret.theory or np.nan])

    run = Simulation(problem, {"policy": policy}, Traffic(decisions, batch=20), seed).run(watch)
    return np.c_[run.regret.cumsum()[step - 1 :: step], seen].T


def main(picture: Path, runs: int = 20) -> None:
    figure = Figure(figsize=(14, 7.5), layout="constrained")
    growth, by_dimensions, by_actions, *tracking = figure.subplot_mosaic("AAAABBBBCCCC;DDDEEEFFFGGG").values()

    horizons = [1000, 4000, 16_000, 64_000]
    for name, (claimed, _, _) in GROWTH.items():
        regrets = [worst_regret(name, horizon, runs * (2 if name == "greedy" else 1)) for horizon in horizons]
        label = f"{name}: T^{exponent(horizons, regrets):.2f} (theory {claimed:.2f})"
        growth.loglog(horizons, regrets, "o-", label=label)
        print(label)
    growth.loglog(horizons, [math.sqrt(16 * t * math.log(t)) for t in horizons], "k--", label="√(8 T K ln T)")
    growth.set(title="Worst-case regret, two arms", xlabel="Horizon T")

    print("ucb1's intervals held:", each(ucb1_intervals_held, [Rates([0.5, 0.45, 0.4])] * 5 * runs, 1000).mean())
    print("LinUCB's ball held:", each(ball_held, [LinearProblem(4, 10, shared=True)] * 5 * runs, 500).mean())

    for axes, name, sizes, regret in (
        (by_dimensions, "Dimensions (50 actions)", [4, 8, 16, 32], lambda d: linucb_regret(d, 50, 2000, runs // 4)),
        (
            by_actions,
            "Actions (2 dimensions)",
            [10, 30, 100, 300, 1000],
            lambda k: linucb_regret(2, k, 2000, runs // 4),
        ),
    ):
        regrets = list(map(regret, sizes))
        axes.semilogx(sizes, regrets, "o-", label="Shared LinUCB, theory's β", base=2)
        axes.set(title="Regret after 2,000 decisions", xlabel=name)
        axes.set_ylim(bottom=0)
        print(name, dict(zip(sizes, np.round(regrets).tolist(), strict=True)))

    rates, linear = Rates([0.1, 0.12, 0.15, 0.2]), LinearProblem(4, 5)
    cases = {"ucb1": ("ucb1", rates), "ucb": ("ucb", rates), "linucb, theory's β": (THEORY_LINUCB, linear)}
    for axes, (title, (policy, problem)) in zip(
        tracking, (cases | {"linucb": ("linucb", linear)}).items(), strict=True
    ):
        curves = each(partial(proxies, policy), [problem] * runs, 10_000).mean(axis=0)
        for label, curve in zip(["True", "Estimated", "Optimism", "Theory bound"], curves, strict=True):
            if not np.isnan(curve).all():
                axes.semilogy(np.arange(1, 11) * 1000, curve, label=label)
        axes.set(title=f"Proxies: {title}", xlabel="Decisions")
        print(title, "proxies ÷ true regret:", (curves[1:, -1] / curves[0, -1]).round(2))

    for axes in figure.axes:
        axes.legend(frameon=False, fontsize="small")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    typer.run(main)
