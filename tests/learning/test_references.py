"""The textbook policies against their formulas, a direct ridge solve, and MABWiser."""

import math

import numpy as np
import pytest
from mabwiser.mab import MAB, LearningPolicy

from tests.harness.helpers import TEXTBOOK_LINUCB, assert_arms_fit, assert_fits, ridge, with_contexts

ARMS = ["a", "b", "c"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def train(experiment, rng, requests, low=0.0, high=1.0):
    decisions = experiment.choose_many(requests)
    rewards = rng.uniform(low, high, len(decisions))
    experiment.reward_many(decisions, rewards.tolist())
    return decisions, rewards


@pytest.mark.parametrize(
    ("parameters", "numerator"),
    [
        ({}, lambda t: 2 * math.log(t)),
        ({"horizon": 5000}, lambda t: 2 * math.log(5000)),
        ({"horizon": 5000, "delta": 0.1}, lambda t: math.log(5000 * 3 / 0.1)),
    ],
)
def test_ucb1_follows_its_formula_at_every_step(experiment, rng, parameters, numerator):
    experiment.put(arms=ARMS, policy={"name": "ucb1", **parameters}, reward={"range": [-2, 6]})
    history = {arm: [] for arm in ARMS}
    for t in range(60):
        decision = experiment.choose(explain=True)
        scores = decision["scores"]
        for arm, rewards in history.items():
            if rewards:
                assert scores[arm]["mean"] == pytest.approx((np.mean(rewards) + 2) / 8)
                assert scores[arm]["bonus"] == pytest.approx(math.sqrt(numerator(t) / len(rewards)))
            else:
                assert scores[arm]["score"] is None
        ranks = {arm: math.inf if score["score"] is None else score["score"] for arm, score in scores.items()}
        assert ranks[decision["arm"]] == max(ranks.values())
        history[decision["arm"]].append(rng.uniform(-2, 6) if t % 3 else 0)
        if t % 3:
            experiment.reward(decision, history[decision["arm"]][-1])


def test_ucb1_agrees_with_mabwiser(experiment, rng):
    decisions, rewards = train(experiment.put(arms=ARMS, policy="ucb1"), rng, 300)
    peer = MAB(ARMS, LearningPolicy.UCB1(alpha=1))
    peer.fit([decision["arm"] for decision in decisions], rewards)
    scores = experiment.choose(explain=True)["scores"]
    assert {arm: score["score"] for arm, score in scores.items()} == pytest.approx(peer.predict_expectations())


def test_linucb_agrees_with_mabwiser_and_a_direct_solve(experiment, rng):
    contexts = rng.normal(size=(400, 5))
    experiment.put(arms=ARMS, policy={"name": "linucb", "alpha": 1.5, "lambda": 2})
    decisions, rewards = train(experiment, rng, with_contexts(contexts))
    assert_arms_fit(experiment.get("/model"), decisions, contexts, rewards, penalty=2)

    peer = MAB(ARMS, LearningPolicy.LinUCB(alpha=1.5, l2_lambda=2))
    peer.fit([decision["arm"] for decision in decisions], rewards, contexts)
    x = rng.normal(size=5).tolist()
    scores = experiment.choose(context=x, explain=True)["scores"]
    assert {arm: score["score"] for arm, score in scores.items()} == pytest.approx(peer.predict_expectations([x]))


def test_a_new_lambda_applies_to_the_evidence_so_far(experiment, rng):
    contexts = rng.normal(size=(100, 3))
    decisions, rewards = train(experiment.put(arms=ARMS, policy=TEXTBOOK_LINUCB), rng, with_contexts(contexts))
    experiment.put(arms=ARMS, policy=TEXTBOOK_LINUCB | {"lambda": 30})
    assert_arms_fit(experiment.get("/model"), decisions, contexts, rewards, penalty=30)


def test_ignored_silence_stays_out_of_the_fit(experiment, rng):
    contexts = rng.normal(size=(200, 3))
    experiment.put(arms=ARMS, policy=TEXTBOOK_LINUCB | {"intercept": True}, reward={"missing": "ignore"})
    decisions, rewards = train(experiment, rng, with_contexts(contexts))
    experiment.choose_many(with_contexts(rng.normal(size=(200, 3))))
    assert_arms_fit(experiment.get("/model"), decisions, np.c_[np.ones(200), contexts], rewards)


def test_shared_linucb_uses_the_theorys_beta(experiment, rng):
    policy = {"name": "linucb", "beta": "theory", "sigma": 0.5, "theta_norm": 2, "delta": 0.1, "lambda": 3}
    sets = rng.normal(size=(201, 6, 4))
    requests = [{"actions": [{"id": str(k), "features": x} for k, x in enumerate(s)]} for s in sets.tolist()]
    decisions, rewards = train(experiment.put(policy=policy), rng, requests[:-1])
    chosen = [sets[n, int(decision["arm"])] for n, decision in enumerate(decisions)]
    assert_fits(experiment.get("/model")["shared"], chosen, rewards, penalty=3)

    sigma, _, theta = ridge(chosen, rewards, 3)
    radius = 0.5 * math.sqrt(math.log(np.linalg.det(sigma) / 3**4) + 2 * math.log(10)) + math.sqrt(3) * 2
    scores = experiment.choose(**requests[-1], explain=True)["scores"]
    for k, x in enumerate(sets[-1]):
        assert scores[str(k)]["mean"] == pytest.approx(theta @ x)
        assert scores[str(k)]["bonus"] == pytest.approx(radius * math.sqrt(x @ np.linalg.solve(sigma, x)))


def test_a_shared_model_sees_how_context_and_arm_interact(experiment, rng):
    arms = [{"id": "plus", "features": [1]}, {"id": "minus", "features": [-1]}]
    experiment.put(arms=arms, policy=TEXTBOOK_LINUCB, reward={"range": [-1, 1]})
    contexts = rng.choice([-1, 1], size=(100, 1))
    decisions = experiment.choose_many(with_contexts(contexts))
    experiment.reward_many(
        decisions, [int(c) * (1 if d["arm"] == "plus" else -1) for (c,), d in zip(contexts, decisions, strict=True)]
    )
    assert [experiment.choose(context=[c])["arm"] for c in (1, -1)] == ["plus", "minus"]
