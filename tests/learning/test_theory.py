"""Small runs of the checks in `loadtests.learning.theory`."""

import numpy as np
import pytest

from loadtests.learning import theory
from optimist.offline.simulation.problems import LinearProblem, Rates


@pytest.fixture(autouse=True)
def _on_one_core(monkeypatch):
    def each(learner, problems, decisions):
        return np.array([learner(problem, decisions, seed) for seed, problem in enumerate(problems)])

    monkeypatch.setattr(theory, "each", each)


@pytest.mark.parametrize(("name", "runs"), [("greedy", 16), ("explore_commit", 2), ("ucb1", 4)])
def test_worst_case_regret_grows_as_claimed(name, runs):
    horizons = [500, 8000]
    measured = theory.exponent(horizons, [theory.worst_regret(name, horizon, runs) for horizon in horizons])
    assert measured == pytest.approx(theory.GROWTH[name][0], abs=0.13)


def test_the_intervals_hold():
    assert all(theory.ucb1_intervals_held(Rates([0.5, 0.4]), 300, seed) for seed in range(5))
    assert all(theory.ball_held(LinearProblem(3, 5, shared=True), 150, seed) for seed in range(5))


def test_linucb_pays_for_dimensions_and_not_for_actions():
    base = theory.linucb_regret(2, 30, 600, 2)
    assert theory.linucb_regret(16, 30, 600, 2) > 2 * base
    assert theory.linucb_regret(2, 150, 600, 2) < 1.6 * base


@pytest.mark.parametrize(
    ("policy", "problem"), [("ucb1", Rates([0.2, 0.4, 0.5])), (theory.THEORY_LINUCB, LinearProblem(3, 4))]
)
def test_the_bounds_lie_above_true_regret_and_the_estimate_near_it(policy, problem):
    true, estimated, optimism, bound = theory.proxies(policy, problem, 3000, 0)
    assert (optimism > true).all()
    assert (bound > true).all()
    assert 0.5 < estimated[-1] / true[-1] < 2
