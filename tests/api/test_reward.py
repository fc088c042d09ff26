import time
from collections import Counter

import pytest

from tests.harness.helpers import at_once, refusal


def test_silence_counts_as_zero(experiment):
    decisions = experiment.put(arms=["a"]).choose_many(100)
    experiment.reward_many(decisions, [1] * 10)
    assert experiment.get()["arms"]["a"] == {"decisions": 100, "rewards": 10, "reward_sum": 10, "mean": 0.1}


def test_silence_can_be_left_out_of_the_mean(experiment):
    decisions = experiment.put(arms=["a"], reward={"range": [1, 5], "missing": "ignore"}).choose_many(100)
    experiment.reward_many(decisions, [3, 5])
    assert experiment.get()["arms"]["a"]["mean"] == 4


def test_one_reward_sent_fifty_times_to_two_replicas_counts_once(experiment, replica):
    decision = experiment.put(arms=["a"]).choose()
    statuses = at_once(lambda caller: caller.reward(decision), [experiment, experiment.on(replica)] * 25)
    assert Counter(statuses) == {"applied": 1, "duplicate": 49}
    assert experiment.get()["arms"]["a"]["reward_sum"] == 1


def test_one_reward_twice_in_a_batch_counts_once(experiment):
    decision = experiment.put(arms=["a"]).choose()
    assert experiment.reward_many([decision] * 2, [1, 1]) == [{"status": "applied"}, {"status": "duplicate"}]


def test_a_reward_never_outruns_its_decision(experiment, replica):
    other = experiment.put(arms=["a", "b"], policy="linucb").on(replica)
    assert at_once(lambda n: other.reward(experiment.choose(context=[n])), range(200), 8) == ["applied"] * 200


def test_a_second_different_reward_is_ignored_and_says_how_to_count_it(experiment):
    decision = experiment.put(arms=["a"]).choose()
    experiment.reward(decision, 0.25)
    answer = experiment.try_reward(decision, 0.5).json()
    assert answer["status"] == "ignored"
    assert "sum" in answer["message"]
    assert experiment.get()["arms"]["a"]["reward_sum"] == 0.25


@pytest.mark.parametrize(
    ("fields", "value"), [({}, 1), ({"reward": True}, 1), ({"reward": False}, 0), ({"reward": -0.5}, -0.5)]
)
def test_a_reward_defaults_to_one_and_may_be_boolean(experiment, fields, value):
    decision_id = experiment.put(arms=["a"], reward={"range": [-1, 1]}).choose()["decision_id"]
    assert experiment.http.post("/reward", json={"decision_id": decision_id, **fields}).json() == {"status": "applied"}
    assert experiment.get()["arms"]["a"]["reward_sum"] == value


def test_a_made_up_or_altered_id_is_a_404_and_changes_nothing(new_experiment):
    experiment, other = new_experiment().put(arms=["a"]), new_experiment().put(arms=["a"])
    real = experiment.choose_many(50)[10]["decision_id"]
    before = experiment.get()
    altered = [real[:i] + ("1" if real[i] == "0" else "0") + real[i + 1 :] for i in range(len(real))]
    moved = real.replace(experiment.name, other.name)
    for decision_id in [
        "made-up",
        ".",
        "é" * 60,
        "{x}." + "0" * 50,
        real.upper(),
        real + "0",
        real[:-1],
        moved,
        *altered,
    ]:
        refusal(experiment.try_reward({"decision_id": decision_id}), 404)
    refusal(experiment.try_reward({"decision_id": real}, experiment=other.name), 404)
    assert experiment.get() == before


@pytest.mark.parametrize("value", ["NaN", '"NaN"', "1e999", "-Infinity", '"1"', "null", "1.5", "-1", "1e200"])
def test_a_reward_that_is_not_a_number_in_range_is_a_422_and_changes_nothing(experiment, value):
    decision = experiment.put(arms=["a"]).choose()
    body = f'{{"decision_id": "{decision["decision_id"]}", "reward": {value}}}'
    assert refusal(experiment.http.post("/reward", content=body), 422).startswith("reward:")
    (result,) = experiment.http.post("/reward/batch", content=f'{{"requests": [{body}]}}').json()["results"]
    assert result["error"]["code"] == "invalid_request"
    assert experiment.reward(decision) == "applied"


@pytest.mark.parametrize("value", ["NaN", '"NaN"', "1e999", "1e200"])
def test_one_wild_feature_is_a_422_and_changes_nothing(experiment, value):
    experiment.put(arms=["a"], policy="linucb").choose(context=[1, 1])
    before = experiment.get("/model")
    body = f'{{"experiment": "{experiment.name}", "context": [1, {value}]}}'
    assert refusal(experiment.http.post("/choose", content=body), 422).startswith("context[1]:")
    assert experiment.get("/model") == before


def test_a_reward_after_the_window_is_a_410(experiment):
    decision = experiment.put(arms=["a"], reward={"window_s": 0.1}).choose()
    time.sleep(0.15)
    assert "window_s" in refusal(experiment.try_reward(decision), 410)
    assert experiment.get()["arms"]["a"]["rewards"] == 0
