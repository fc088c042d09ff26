"""What every policy must do. A new one is covered as soon as it is registered."""

import numpy as np
import pytest

from optimist.experiments.config import Config
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.offline.simulation.problems import LinearProblem, Rates, request_with
from optimist.offline.simulation.simulator import Simulation, Traffic
from optimist.policies import POLICIES
from optimist.store import snapshot

RATES, LINEAR = Rates([0.2, 0.8, 0.3]), LinearProblem(3, 3)
CASES = [
    *((name, RATES) for name, policy in POLICIES.items() if policy.works_without_features),
    *((name, LINEAR) for name, policy in POLICIES.items() if policy.works_with_features),
    *((name, LinearProblem(3, 3, shared=True)) for name, policy in POLICIES.items() if policy.works_with_features),
    ({"name": "greedy", "epsilon": 0.3}, RATES),
    ({"name": "uniform", "weights": [1, 2, 5]}, RATES),
    ({"name": "linucb", "alpha": 1}, LINEAR),
    ({"name": "linucb", "lambda": 2}, LINEAR),
    ({"name": "linucb", "beta": "theory"}, LINEAR),
    ("thompson", Rates([0.2, 0.8, 0.3], values=[5, 5, 5])),
]
pytestmark = pytest.mark.parametrize(("policy", "problem"), CASES, ids=lambda value: str(value)[:45].replace(" ", ""))


def trained(policy, problem, decisions=60, **settings):
    model = Simulation(problem, {"policy": policy, **settings}, Traffic(decisions, batch=5)).run().model
    return LocalExperiment(model.config, np.random.default_rng(0), model)


def a_request(problem):
    return problem.visitors(0, 1, seed=9).requests[0]


def names_in(experiment, problem):
    return experiment.validate([a_request(problem)])[0].actions.ids


def test_it_beats_an_even_split_unless_it_is_one(policy, problem):
    tuned = {"name": "explore_commit", "horizon": 1500} if policy == "explore_commit" else policy
    regret, even = (
        np.mean([Simulation(problem, {"policy": each}, Traffic(1500, batch=25), s).run().regret.mean() for s in (0, 1)])
        for each in (tuned, "uniform")
    )
    assert regret > 0.9 * even if "uniform" in str(policy) else regret < 0.7 * even


@pytest.mark.parametrize("decisions", [1, 40])
def test_its_probabilities_are_the_true_ones(policy, problem, decisions):
    experiment = trained(policy, problem, decisions, holdout=0.2)
    (request,) = experiment.validate([a_request(problem) | {"eligible": names_in(experiment, problem)[::2]}])
    decisions = [experiment.decide(100, [request])[0] for _ in range(500)]
    assert {decision.arm for decision in decisions} == {0, 2}
    for arm in (0, 2):
        # Weighting by the inverse probability must make every eligible arm look as if it were always served.
        weights = np.array([(decision.arm == arm) / decision.probability for decision in decisions])
        assert abs(weights.mean() - 1) < 4 * weights.std() / 500**0.5


def test_each_request_in_a_batch_keeps_to_its_own_arms(policy, problem):
    experiment = trained(policy, problem, 300)
    requests = experiment.validate(
        [a_request(problem) | {"eligible": [arm]} for arm in names_in(experiment, problem) * 30]
    )
    decisions = experiment.decide(400, requests)
    assert [(decision.arm, decision.probability) for decision in decisions] == [(number % 3, 1) for number in range(90)]


@pytest.mark.parametrize(
    "settings", [{}, {"reward": {"missing": "ignore"}, "half_life_s": 30}], ids=["plain", "fading"]
)
def test_deciding_changes_nothing_and_a_snapshot_decides_alike(policy, problem, settings):
    experiment = trained(policy, problem, 200, **settings)
    stored = snapshot.pack(experiment.model, None)
    twin = LocalExperiment(experiment.model.config, np.random.default_rng(0), snapshot.unpack("twin", stored)[0])
    requests = [a_request(problem) | {"explain": number == 0} for number in range(150)]
    decisions = experiment.decide(300, experiment.validate(requests))
    assert snapshot.pack(experiment.model, None) == stored
    assert twin.decide(300, twin.validate(requests)) == decisions
    for each in (experiment, twin):
        each.record(301, decisions)
        each.reward(305, [(decision, 301, 1.0) for decision in decisions[::3]])
    assert snapshot.pack(twin.model, None) == snapshot.pack(experiment.model, None)


@pytest.mark.parametrize("value", [0.0, 1e-300, 1e12, -1e12])
def test_constant_and_extreme_rewards_keep_it_finite(policy, problem, value):
    config = Config.model_validate({"arms": list("abc"), "policy": policy, "reward": {"range": [-1e12, 1e12]}})
    experiment = LocalExperiment(config, np.random.default_rng(0))
    request = PLAIN if isinstance(problem, Rates) else request_with([1e6, 0, 1e-9])
    for now in range(1, 12):
        decisions = experiment.decide(now, experiment.validate([request] * 10))
        assert all(
            0 < decision.probability <= 1 and np.isfinite([decision.bonus, decision.gap]).all()
            for decision in decisions
        )
        experiment.record(now, decisions)
        experiment.reward(now + 0.5, [(decision, now, value) for decision in decisions])
