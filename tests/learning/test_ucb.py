"""The default policy, on rewards as apps really send them."""

from dataclasses import dataclass

import numpy as np
import pytest

from loadtests.learning.rivals import beta_thompson
from loadtests.learning.worlds import Drifting, fall, rise, swing_down_first
from optimist.offline.simulation.problems import Rates
from optimist.offline.simulation.simulator import Simulation, Traffic
from optimist.stats.drift import baseline


def runs(problem, decisions, count, settings=None, **traffic):
    traffic = Traffic(decisions, **{"batch": 50} | traffic)
    return [Simulation(problem, settings or {}, traffic, seed).run() for seed in range(count)]


def share(run, arm):
    return np.mean(run.arms == arm)


def test_small_rewards_do_not_stall_learning():
    assert min(share(run, 1) for run in runs(Rates([0.02, 0.04]), 20_000, 5)) >= 0.85


def test_order_values_need_no_upper_bound_and_no_unit():
    dollars, cents = (runs(Rates([0.1, 0.05], [10 * unit, 50 * unit]), 10_000, 4) for unit in (1, 100))
    assert min(np.mean(run.arms[5000:] == 1) for run in dollars) > 0.85
    assert [share(run, 1) for run in cents] == pytest.approx([share(run, 1) for run in dollars], abs=0.02)


@pytest.mark.parametrize("rates", [[0.01, 0.012, 0.015, 0.02], [0.5, 0.47, 0.45], [0.9, 0.88, 0.85]], ids=str)
def test_it_loses_less_than_thompson_sampling(rates):
    regret = np.mean([run.regret.sum() for run in runs(Rates(rates), 10_000, 40, batch=100)])
    assert regret < beta_thompson([rates] * 100, 10_000).mean()


@dataclass(frozen=True)
class Windfall(Rates):
    """The worse arm's first order after `when` is a hundred thousand times the usual."""

    when: int = 0

    def visitors(self, start, count, seed):
        visitors = super().visitors(start, count, seed)
        if start == 0:
            visitors.rewards[self.when : self.when + 2, 0] = [1e6, 0]
        return visitors


def test_one_huge_order_does_not_capture_the_traffic():
    found = runs(Windfall([0.05, 0.1], [10, 10]), 10_000, 8)
    struck = [run for run in found if run.model.tally.reward_sum[0] > 1e6]
    assert struck
    assert min(share(run, 1) for run in struck) > 0.7


def test_large_orders_that_are_real_win():
    assert min(share(run, 1) for run in runs(Rates([0.1, 0.02], [10, 150]), 20_000, 5)) > 0.7


# Without the drift correction the best arm's shares are 0.72, 0.80 and 0.85, and up to a quarter of the runs lock in.
# With it, under 1% do.
@pytest.mark.parametrize(("factor", "least_share"), [(swing_down_first, 0.8), (rise, 0.8), (fall, 0.9)])
@pytest.mark.long
def test_drift_that_all_arms_share_seldom_locks_in_a_worse_one(factor, least_share):
    found = runs(Drifting([0.04, 0.04, 0.06], factor=factor), 20_000, 80, batch=100)
    assert np.mean([share(run, 2) for run in found]) > least_share
    assert sum(np.mean(run.arms[-4000:] == 2) < 0.5 for run in found) <= 6


def test_a_swing_is_found_though_it_cancels_out_over_the_whole_run():
    rng, factors = np.random.default_rng(0), swing_down_first(np.arange(0, 20_000, 250))
    counts = np.tile([240.0, 10.0], (len(factors), 1))
    for _ in range(20):
        sums = rng.binomial(counts.astype(int), 0.04 * factors[:, None]).astype(float)
        fitted, true = baseline(counts, sums, np.full(2, 0.04 * 0.96)), 0.04 * (factors - factors.mean())
        assert np.std(fitted - true) < 0.4 * np.std(true)


def test_delay_is_learned_and_taken_out_of_the_means():
    (run,) = runs(Rates([0.2, 0.2]), 6000, 1, {"policy": "uniform"}, delay=1500)
    evidence = run.model.learner.evidence
    ages = np.array([500.0, 1500, 3000])
    assert evidence.delays.pooled_by(ages) == pytest.approx(1 - np.exp(-ages / 1500), abs=0.07)
    assert run.model.tally.means(True).max() < 0.17
    assert evidence.estimates(6000).mean == pytest.approx([0.2, 0.2], abs=0.025)


@pytest.mark.long
def test_under_delay_it_loses_half_of_what_waiting_for_the_window_does():
    rates = [0.01, 0.012, 0.015, 0.025]
    regret = np.mean([run.regret.sum() for run in runs(Rates(rates), 20_000, 40, delay=2000)])
    assert regret < 0.6 * beta_thompson([rates] * 30, 20_000, window=8000, delay=2000).mean()


def test_sparse_ratings_are_enough(experiment):
    rng = np.random.default_rng(0)
    experiment.put(arms=["dull", "good"], reward={"range": [1, 5], "missing": "ignore"})
    for _ in range(20):
        rated = experiment.choose_many(200)[::20]
        experiment.reward_many(rated, [int(rng.integers(1, 4)) + 2 * (d["arm"] == "good") for d in rated])
    assert experiment.get()["arms"]["good"]["decisions"] > 3000


def test_explore_commit_stays_committed(experiment):
    experiment.put(arms=["a", "b"], policy={"name": "explore_commit", "pulls": 5})
    tried = experiment.choose_many(10)
    assert sorted(decision["arm"] for decision in tried) == ["a"] * 5 + ["b"] * 5
    experiment.reward_many(tried, [0.6 if decision["arm"] == "b" else 0.4 for decision in tried])
    assert {experiment.choose()["arm"] for _ in range(150)} == {"b"}
