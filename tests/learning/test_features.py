"""Named features, raw as apps have them."""

import json
import time

import numpy as np
import pytest

from loadtests.learning.worlds import Shop
from optimist.experiments.config import Config
from optimist.features.named import NamedEncoder
from optimist.features.rows import pack_row
from optimist.offline.local import LocalExperiment
from optimist.offline.simulation.problems import Labelled, request_with
from optimist.offline.simulation.simulator import Simulation, Traffic
from optimist.store import snapshot
from tests.harness.helpers import refusal


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def teach(experiment, requests, best, batch=20):
    """Pay 1 for the best arm of each request, and return whether each got it."""
    right = []
    for start in range(0, len(requests), batch):
        decisions = experiment.choose_many(requests[start : start + batch])
        hits = [d["arm"] == best(request) for d, request in zip(decisions, requests[start:], strict=False)]
        experiment.reward_many([d for d, hit in zip(decisions, hits, strict=True) if hit], [1] * batch)
        right += hits
    return right


def test_one_large_feature_does_not_drown_the_rest(experiment, rng):
    requests = [{"context": {"income": rng.uniform(0, 2e5), "member": bool(rng.integers(2))}} for _ in range(2000)]
    experiment.put(arms=["a", "b"], policy="linucb")
    assert np.mean(teach(experiment, requests, lambda r: "ab"[r["context"]["member"]])[-500:]) >= 0.9
    drivers = experiment.choose(context={"income": 5e4, "member": True}, explain=True)["drivers"]
    assert next(iter(drivers)) == "member"
    assert drivers["member"] > 5 * abs(drivers["income"])


def test_categories_need_no_encoding_and_every_replica_encodes_alike(experiment, replica, rng):
    winners = {"DE": "a", "FR": "b", "JP": "c"}
    contexts = [
        {"country": str(rng.choice(list(winners))), "tags": ["x", "y"][: n % 3], "age": n % 50} for n in range(600)
    ]
    requests = [{"context": dict(reversed(c.items())) if n % 2 else c} for n, c in enumerate(contexts)]
    other = experiment.put(arms=list("abc"), policy="linucb").on(replica)
    teach(experiment, requests[:300], lambda r: winners[r["context"]["country"]])
    teach(other, requests[300:], lambda r: winners[r["context"]["country"]])
    for country, arm in winners.items():
        assert other.choose(context={"country": country})["arm"] == arm
    for context in ({"country": "never seen", "new": 1e90}, {"country": None}, {"country": 7, "age": "old"}, {}, None):
        assert experiment.choose(context=context)["arm"] in "abc"
    assert experiment.get("/model") == other.get("/model")


@pytest.mark.parametrize(
    ("context", "named"),
    [
        (json.loads('{"a":' * 9 + "1" + "}" * 9), "may nest 8 deep"),
        ({"a": [1, {}]}, "context.a["),
        ({"a": [0] * 4097}, "context.a"),
        ({"a": 1e200}, "context.a"),
        ({"": 1}, "context"),
        ({str(n): 1 for n in range(257)}, "256"),
        ({str(n): "x" * 2000 for n in range(20)}, "bytes"),
        ([1, 2], "named features"),
    ],
)
def test_bad_named_features_are_refused_by_name(experiment, context, named):
    experiment.put(arms=["a"], policy="linucb").choose(context={"a": 1})
    assert named in refusal(experiment.try_choose(context=context), 422)


def test_arms_with_named_features_learn_from_each_other(experiment, rng):
    arms = [{"id": f"{tier}-{n}", "features": {"tier": tier}} for tier in ("pro", "basic") for n in range(3)]
    experiment.put(arms=arms, policy="linucb")
    for _ in range(15):
        plans = rng.choice(["pro", "basic"], 20).tolist()
        decisions = experiment.choose_many({"context": {"plan": plan}} for plan in plans)
        experiment.reward_many(decisions, [d["arm"].startswith(p) for d, p in zip(decisions, plans, strict=True)])
    experiment.put(arms=[*arms, {"id": "pro-new", "features": {"tier": "pro"}}], policy="linucb")
    decision = experiment.choose(context={"plan": "pro"}, explain=True)
    assert decision["scores"]["pro-new"]["mean"] > decision["scores"]["basic-0"]["mean"] + 0.3
    assert next(iter(decision["drivers"])) == "plan × tier"


def test_a_category_of_actions_is_found_though_it_turns_up_late(experiment, rng):
    def offer(topics):
        return {"actions": [{"id": str(rng.random()), "features": {"topic": topic}} for topic in topics]}

    def play(topics, rounds):
        for _ in range(rounds):
            requests = [offer(topics) for _ in range(50)]
            decisions = experiment.choose_many(requests)
            chosen = [
                next(a["features"]["topic"] for a in r["actions"] if a["id"] == d["arm"])
                for r, d in zip(requests, decisions, strict=True)
            ]
            experiment.reward_many(decisions, [bool(rng.random() < topics[topic]) for topic in chosen])
        return chosen

    experiment.put(policy="linucb")
    assert play({"news": 0.1, "sport": 0.4}, 25).count("sport") > 45
    assert play({"news": 0.1, "sport": 0.4, "cats": 0.8}, 10).count("cats") > 45


def local(policy, **config):
    return LocalExperiment(Config.model_validate({"arms": ["a"], "policy": policy, **config}), np.random.default_rng(0))


@pytest.mark.parametrize("missing", ["zero", "ignore"])
def test_refits_lose_no_evidence_and_no_pending_reward_at_ten_requests_a_day(rng, missing):
    experiment = local({"name": "linucb", "alpha": 1, "intercept": True}, reward={"missing": missing})
    history, pending = [], []
    for n in range(1300):
        context = {
            "x": rng.normal(n, 100),
            "kind": f"k{rng.integers(1 + n // 100)}",
            "late": rng.random() if n > 1100 else None,
        }
        now = 8640.0 * (n + 1)
        (decision,) = experiment.decide(now, experiment.validate([request_with(context)]))
        experiment.record(now, [decision])
        pending.append((decision, now, rng.random()))
        if n % 50 == 49:  # each waits across refits and new columns, and the worker is restarted in between
            model, _ = snapshot.unpack("slow", snapshot.pack(experiment.model, None))
            experiment = LocalExperiment(model.config, rng, model)
            experiment.reward(now + 1, pending[:-20])
            history, pending = history + pending[:-20], pending[-20:]
    experiment.reward(now + 2, pending)

    decisions, times, rewards = zip(*history, *pending, strict=True)
    encoder, linear = experiment.model.learner.encoder, experiment.model.learner.regression
    vectors = encoder.of_payloads([decision.payload for decision in decisions], np.array(times))
    assert {"x", "kind", "late"} <= set(encoder.context.column_features)
    np.testing.assert_allclose(linear.fitted.outer[0], vectors.T @ vectors, atol=1e-8)
    np.testing.assert_allclose(linear.b[0], vectors.T @ rewards, atol=1e-8)


def test_id_like_fields_and_endless_new_keys_keep_the_model_bounded(rng):
    experiment = local("linucb")
    for now in range(1, 120):
        contexts = [{"user": str(rng.random()), "plan": f"p{n % 3}", f"key{now}": f"v{n % 4}"} for n in range(50)]
        experiment.record(now, experiment.decide(now, experiment.validate(list(map(request_with, contexts)))))
    column_features = experiment.model.learner.encoder.context.column_features
    assert len(column_features) <= 255
    assert (column_features.count("user"), column_features.count("plan")) == (0, 3)


def test_a_response_that_is_not_monotonic_is_learned_at_any_scale(rng):
    sizes = rng.lognormal(0, 2, 1500)
    labels = np.where((sizes > 0.3) & (sizes < 3), "middle", "ends").tolist()
    mistakes = [
        Simulation(
            Labelled([{"size": s * scale} for s in sizes.tolist()], labels),
            {"policy": "linucb"},
            Traffic(1500, batch=10),
        )
        .run()
        .regret
        for scale in (1e-30, 1e30)
    ]
    assert max(each[-500:].mean() for each in mistakes) < 0.2


@pytest.mark.long
def test_on_a_shop_it_beats_linucb_scaled_by_hand():
    def regret(shop, policy):
        return sum(
            Simulation(shop, {"policy": policy}, Traffic(20_000, batch=200), s).run().regret.sum() for s in range(3)
        )

    assert regret(Shop(), "linucb") < 0.8 * regret(Shop(scaled=True), {"name": "linucb", "alpha": 1})


def test_delay_is_taken_out_of_a_linear_models_means():
    model = (
        Simulation(Labelled([{"c": "x"}] * 4000, ["a", "b"] * 2000), {"policy": "uniform"}, Traffic(4000, 1500, 50))
        .run()
        .model
    )
    x = model.learner.encoder.of_contexts([model.learner.encoder.context.pack({"c": "x"})])[0]
    assert (model.learner.regression.theta() @ x).max() < 0.4
    assert model.learner.theta(4000) @ x == pytest.approx([0.5, 0.5], abs=0.07)


@pytest.mark.parametrize("policy", ["ucb", "ucb1", "thompson", "linucb", {"name": "linucb", "alpha": 1}], ids=str)
def test_after_a_swap_the_new_winner_leads_within_five_half_lives(policy, rng):
    config = Config.model_validate({"arms": ["a", "b"], "policy": policy, "half_life_s": 20})
    experiment, served = LocalExperiment(config, rng), []
    for now in range(1, 401):
        # One feature is seen only at the very start, and then fades for 19 half-lives.
        context = {"common": "x", "rare": "y" if now < 20 else None} if "lin" in str(policy) else None
        decisions = experiment.decide(now, experiment.validate([request_with(context)] * 25))
        experiment.record(now, decisions)
        experiment.reward(
            now + 0.5, [(p, now, float(rng.random() < (0.6 if p.arm == (now > 300) else 0.2))) for p in decisions]
        )
        served.append(np.mean([decision.arm for decision in decisions]))
        assert np.isfinite([decision.bonus for decision in decisions]).all()
    assert np.mean(served[280:300]) < 0.2
    assert np.mean(served[380:]) > 0.7


def test_the_service_forgets_by_the_clock_but_keeps_its_totals(experiment):
    experiment.put(arms=["a"], policy="ucb1", half_life_s=0.05)
    experiment.reward_many(experiment.choose_many(100), [1] * 100)
    time.sleep(0.5)
    experiment.choose_many(100)
    assert experiment.choose(explain=True)["scores"]["a"]["mean"] < 0.01
    assert experiment.get()["arms"]["a"]["reward_sum"] == 100


def test_many_contexts_are_encoded_as_each_is_alone(rng):
    def context(values):
        return {name: each[rng.integers(len(each))] for name, each in values.items() if rng.random() < 0.9}

    usual = {"age": [20.0, 35.0, 61.0], "cart": [0.5, 7.25], "land": ["DE", "FR"], "app": [True, False]}
    usual |= {"query": ["red shoes", "shoes", None]}
    odd = usual | {"age": [20.0, "old"], "land": ["DE", "JP", 1.0], "more": [{"in": 1.0}, ["x"], None]}
    encoder = NamedEncoder(255, of_actions=False)
    encoder.refit([pack_row(context(usual)) for _ in range(300)], [])
    for values in (usual, odd):
        packed = [pack_row(context(values)) for _ in range(200)] + [b""]
        assert (encoder.encode(packed) == np.concatenate([encoder.encode([each]) for each in packed])).all()
        assert encoder.uncovered(packed) == [encoder.uncovered([each])[0] for each in packed]
