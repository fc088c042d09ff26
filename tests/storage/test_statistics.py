import io
import time

import numpy as np
import pytest

from loadtests.speed.memory import freed_by_deleting
from optimist.store.keys import keys_of
from tests.harness.caller import Caller
from tests.harness.helpers import (
    TEXTBOOK_LINUCB,
    assert_arms_fit,
    at_once,
    refusal,
    ridge,
    total,
    wait_for_snapshot,
    with_contexts,
)
from tests.harness.servers import Service, wait_for


def held_bytes(redis, name):
    keys = [key for key in redis.client.keys(f"optimist:{{{name}}}:*") if not key.endswith(b":snapshot")]
    return sum(redis.client.memory_usage(key, samples=0) or 0 for key in keys)


def test_sigma_and_its_inverse_can_be_read_straight_from_redis(experiment, redis):
    rng = np.random.default_rng(0)
    contexts, rewards = rng.normal(size=(300, 4)), rng.random(300)
    decisions = experiment.put(arms=["a", "b"], policy=TEXTBOOK_LINUCB).choose_many(with_contexts(contexts))
    experiment.reward_many(decisions, rewards.tolist())
    wait_for_snapshot(redis, experiment.name)

    fields = redis.client.hgetall(keys_of(experiment.name).snapshot)
    stored = {name[:-4].decode(): np.load(io.BytesIO(v)) for name, v in fields.items() if name.endswith(b".npy")}
    assert fields[b"format"] == b"2"
    for slot, arm in enumerate(["a", "b"]):
        own = np.array([decision["arm"] == arm for decision in decisions])
        sigma, b, _ = ridge(contexts[own], rewards[own])
        outer, penalty = stored["evidence.linear.seen.outer"][slot], stored["evidence.linear.seen.penalty"]
        np.testing.assert_allclose(outer + np.diag(penalty), sigma)
        np.testing.assert_allclose(stored["evidence.linear.seen.inverse"][slot], np.linalg.inv(sigma), atol=1e-12)
        np.testing.assert_allclose(stored["evidence.linear.b"][slot], b)
        assert stored["tally.decisions"][slot] == own.sum()
        assert stored["tally.reward_sum"][slot] == pytest.approx(rewards[own].sum())


def test_a_large_snapshot_is_saved_in_pieces_and_loads_whole(experiment, redis):
    rng = np.random.default_rng(6)
    contexts, rewards = rng.normal(size=(50, 300)), rng.random(50)
    experiment.put(arms=["a", "b"], policy=TEXTBOOK_LINUCB, reward={"window_s": 4})
    decisions = experiment.choose_many(with_contexts(contexts))
    experiment.reward_many(decisions, rewards.tolist())
    wait_for_snapshot(redis, experiment.name)

    key = keys_of(experiment.name).snapshot
    sizes = list(map(len, redis.client.hvals(key)))
    assert max(sizes) <= 2**19 < sum(sizes) / 4
    assert redis.client.ttl(key) == -1
    with Service(redis_url=redis.url) as fresh:
        assert_arms_fit(experiment.on(fresh).get("/model"), decisions, contexts, rewards)


def test_four_workers_share_exact_totals_and_one_model(own_redis):
    rng = np.random.default_rng(1)
    contexts, rewards = rng.normal(size=(2000, 4)), rng.random(2000)
    with Service("--workers", "4", redis_url=own_redis.url) as service:
        service.http.headers["Connection"] = "close"  # so that requests spread over the workers
        caller = Caller(service.http, "shared").put(arms=["a", "b", "c"], policy=TEXTBOOK_LINUCB)
        decisions = at_once(lambda x: caller.choose(context=x), contexts[:1000].tolist(), 16)
        assert at_once(lambda _: total(service, "optimist_decisions_total"), range(12)) == [1000] * 12
        counted = at_once(
            lambda _: total(service, "optimist_request_duration_seconds_count", route="choose"), range(12)
        )
        assert counted == [1000] * 12

        decisions += caller.choose_many(with_contexts(contexts[1000:]))
        assert at_once(lambda n: caller.reward(decisions[n], rewards[n]), range(2000), 32) == ["applied"] * 2000
        assert sum(arm["rewards"] for arm in caller.get()["arms"].values()) == 2000
        for model in at_once(lambda _: caller.get("/model"), range(12)):
            assert_arms_fit(model, decisions, contexts, rewards)


@pytest.mark.long
def test_a_million_nearly_collinear_contexts_leave_the_fit_exact_and_memory_flat(own_redis):
    rng = np.random.default_rng(2)
    contexts = rng.normal(size=(1_000_000, 1)) * [1, 1, 2] + 1e-4 * rng.normal(size=(1_000_000, 3))
    rewards = (rng.random(1_000_000) < 0.02 + 0.01 * np.tanh(contexts[:, 0])).astype(float)
    with Service(redis_url=own_redis.url) as service:
        caller = Caller(service.http, "collinear").put(arms=["a"], policy=TEXTBOOK_LINUCB)
        memory = []
        for rows in np.split(np.arange(1_000_000), 10):
            decisions = caller.choose_many(with_contexts(contexts[rows]))
            caller.reward_many([decisions[n] for n in rewards[rows].nonzero()[0]], [1] * len(rows))
            memory.append(service.resident_bytes)
        theta = caller.get("/model")["arms"]["a"]["theta"]
    np.testing.assert_allclose(theta, ridge(contexts, rewards)[2], atol=1e-7)
    assert memory[-1] - memory[1] < 5 * 2**20


@pytest.mark.parametrize("features", [0, 8, 32])
def test_an_open_decision_costs_at_most_32_bytes_and_8_a_feature(experiment, redis, features):
    experiment.put(arms=["a", "b"], policy="linucb" if features else "ucb")
    rng = np.random.default_rng(3)
    for size in rng.integers(20, 44, size=100):
        experiment.choose_many(with_contexts(rng.random((size, features))) if features else int(size))
    decisions = experiment.get()["decisions"]
    assert 8 * features < freed_by_deleting(redis, experiment.name) / decisions <= 32 + 8 * features


@pytest.mark.parametrize("features", [3, 40, 300])
def test_a_reward_finds_its_features_wherever_the_log_cut_them(experiment, features):
    rng = np.random.default_rng(5)
    contexts, rewards = rng.normal(size=(400, features)), rng.random(400)
    decisions = experiment.put(arms=["a", "b"], policy=TEXTBOOK_LINUCB).choose_many(with_contexts(contexts))
    order = rng.permutation(400)
    experiment.reward_many([decisions[n] for n in order], rewards[order].tolist())
    assert_arms_fit(experiment.get("/model"), decisions, contexts, rewards)


def test_finished_work_leaves_redis_though_the_experiment_is_idle(experiment, redis, replica):
    experiment.put(arms=["a", "b"], policy=TEXTBOOK_LINUCB, reward={"window_s": 2})
    experiment.on(replica).get()
    empty = held_bytes(redis, experiment.name)
    for start in range(0, 10_000, 1000):
        decisions = experiment.choose_many(
            {"context": [1, n % 7], "request_id": str(n)} for n in range(start, start + 1000)
        )
        experiment.reward_many(decisions, [1] * 500)
    model = experiment.get("/model")
    assert held_bytes(redis, experiment.name) > 100_000
    wait_for(lambda: held_bytes(redis, experiment.name) < empty + 3000, 25, "the log to be trimmed")

    assert experiment.on(replica).get("/model") == model
    assert experiment.on(replica).get()["decisions"] == 10_000
    refusal(experiment.try_reward(decisions[-1]), 410)


def test_a_longer_window_does_not_reopen_a_reward_that_was_forgotten(experiment, redis):
    decision = experiment.put(arms=["a"], reward={"window_s": 3}).choose()
    experiment.reward(decision)
    wait_for(lambda: not redis.client.exists(keys_of(experiment.name).reward_states))
    experiment.put(arms=["a"], reward={"window_s": 3600})
    refusal(experiment.try_reward(decision), 410)
    time.sleep(0.01)
    assert experiment.reward(experiment.choose()) == "applied"


def test_a_replica_that_is_far_behind_catches_up(experiment, replica):
    other = experiment.put(arms=["a", "b"], policy=TEXTBOOK_LINUCB).on(replica)
    other.choose(context=[1.0] * 100)
    decisions = experiment.choose_many(with_contexts(np.random.default_rng(4).random((6000, 100))))
    assert other.reward(decisions[-1]) == "applied"
    assert other.get() == experiment.get()
