import json

import pytest

from tests.harness.helpers import TEXTBOOK_LINUCB, at_once, refusal


def test_a_list_of_arms_is_a_whole_definition(experiment):
    assert experiment.try_put(arms=["a", "b"]).status_code == 201
    shown = experiment.get()
    assert shown["config"]["policy"] == {"name": "ucb"}
    assert shown["config"]["reward"] == {"range": [0, 1], "window_s": 86400, "missing": "zero", "combine": "first"}
    assert shown["config"]["default_arm"] == "a"
    assert shown["arms"]["b"] == {"decisions": 0, "rewards": 0, "reward_sum": 0, "mean": None}


def test_repeating_a_put_changes_nothing(experiment):
    experiment.put(arms=["a", {"id": "b", "value": {"price": 19}}], policy=TEXTBOOK_LINUCB)
    experiment.reward(experiment.choose(context=[1, 2]))
    before = experiment.get()
    assert experiment.try_put(arms=["a", {"id": "b", "value": {"price": 19}}], policy=TEXTBOOK_LINUCB).json() == before
    assert experiment.try_put(**before["config"]).json() == before


def test_concurrent_puts_create_once(experiment, replica):
    callers = [experiment, experiment.on(replica)] * 10
    statuses = at_once(lambda caller: caller.try_put(arms=["a"]).status_code, callers)
    assert sorted(statuses) == [200] * 19 + [201]


def test_a_repeated_put_keeps_a_pause_unless_it_names_it(experiment):
    experiment.put(arms=["a", {"id": "b", "paused": True}]).put(arms=["a", "b"])
    assert {decision["arm"] for decision in experiment.choose_many(50)} == {"a"}
    experiment.put(arms=["a", {"id": "b", "paused": False}])
    assert "b" in {decision["arm"] for decision in experiment.choose_many(50)}


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({}, "arms"),
        ({"arms": ["a", "a"]}, "more than once"),
        ({"arms": [1]}, "arms[0]"),
        ({"arms": [""]}, "arms[0].id"),
        ({"arms": [str(n) for n in range(1001)]}, "1000"),
        ({"arms": [{"id": "a", "paused": True}]}, "paused"),
        ({"arms": [{"id": "a", "value": "x" * 20_000}]}, "arms[0].value"),
        ({"arms": [{"id": "a", "features": [1]}, "b"], "policy": "linucb"}, "same kind"),
        ({"arms": [{"id": "a", "features": [1]}]}, "linucb"),
        ({"variants": ["a"]}, "variants: unknown field. Did you mean arms?"),
        ({"arms": ["a"], "holdout": 10}, "holdout: give a share from 0 to 1"),
        ({"arms": ["a"], "reward": {"window_s": "7d"}}, "reward.window_s: give a number of seconds"),
        ({"arms": ["a"], "window_s": 9}, "Did you mean reward.window_s?"),
        ({"arms": ["a"], "reward": {"range": [0, "inf"]}}, "null for an open end"),
        ({"arms": ["a"], "polcy": "ucb"}, "polcy: unknown field"),
        ({"arms": ["a"], "policy": "ucb2"}, "ucb1"),
        ({"arms": ["a"], "policy": {"name": "linucb", "alpah": 1}}, "policy.alpah"),
        ({"arms": ["a"], "policy": {"name": "linucb", "lambda": 0}}, "policy.lambda"),
        ({"arms": ["a"], "policy": {"name": "linucb", "alpha": 1, "beta": "theory"}}, "Keep one"),
        ({"arms": ["a"], "policy": {"name": "ucb1", "delta": 0.1}}, "horizon"),
        ({"arms": ["a"], "policy": "ucb1", "reward": {"range": [0, None]}}, "both ends"),
        ({"arms": ["a"], "reward": {"range": [1, 5]}}, "ignore"),
        ({"arms": ["a"], "reward": {"range": [1, 0]}}, "low below high"),
        ({"arms": ["a"], "reward": {"window_s": 0}}, "reward.window_s"),
        ({"arms": ["a"], "half_life_s": 1e-310}, "half_life_s"),
        ({"arms": [{"id": "a", "value": json.loads("[" * 198 + "]" * 198)}]}, "nested"),
        ({"arms": ["a"], "default_arm": "z"}, "default_arm"),
    ],
)
def test_a_bad_definition_is_refused_by_name_and_creates_nothing(experiment, config, named):
    assert named in refusal(experiment.try_put(**config), 422)
    refusal(experiment.http.get(experiment.path), 404)


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"arms": [{"id": "a", "value": NaN}]}', rb'{"arms": ["\ud800"]}'],
)
def test_a_body_that_is_not_a_definition_is_a_422(experiment, body):
    refusal(experiment.http.put(experiment.path, content=body), 422)


@pytest.mark.parametrize("name", ["a{b}", "a b", "a*", "é", "-a", "a%0A", "x" * 129])
def test_a_name_holds_nothing_special_to_redis_or_urls(service, name):
    assert "name" in refusal(service.http.put(f"/experiments/{name}", json={"arms": ["a"]}), 422)


@pytest.mark.parametrize(
    "change",
    [
        {"policy": "ucb"},
        {"policy": {**TEXTBOOK_LINUCB, "intercept": True}},
        {"reward": {"missing": "ignore"}},
        {"reward": {"range": [0, 0.5]}},
        {"arms": [{"id": "a", "features": [1]}]},
    ],
)
def test_a_change_that_would_void_the_statistics_is_a_409(experiment, change):
    config = {"arms": ["a"], "policy": TEXTBOOK_LINUCB}
    experiment.put(**config).reward(experiment.choose(context=[1]))
    before = experiment.get()
    assert "new experiment name" in refusal(experiment.try_put(**config | change), 409)
    assert experiment.get() == before


def test_anything_may_change_before_the_first_decision(experiment):
    experiment.put(arms=["a"]).put(arms=["a"], policy="linucb", reward={"missing": "ignore"})
    assert experiment.choose(context=[1])["arm"] == "a"


def test_a_change_of_policy_keeps_the_statistics(experiment):
    experiment.put(arms=["a"]).reward(experiment.choose())
    experiment.put(arms=["a"], policy="ucb1", reward={"range": [0, 2]})
    assert experiment.choose(explain=True)["scores"]["a"]["mean"] == 0.5


def test_a_deleted_experiment_is_gone_from_every_replica(experiment, replica):
    other = experiment.put(arms=["a"]).on(replica)
    decision = other.choose()
    assert experiment.name in [each["name"] for each in replica.http.get("/experiments").json()["experiments"]]
    assert experiment.http.delete(experiment.path).status_code == 204
    assert other.try_choose().json()["error"]["code"] == "unknown_experiment"
    assert other.try_reward(decision).json()["error"]["code"] == "unknown_decision"
    assert experiment.name not in replica.http.get("/experiments").text
    refusal(experiment.http.delete(experiment.path), 404)


def test_a_replica_notices_that_an_experiment_was_made_anew(experiment, replica):
    other = experiment.put(arms=["old"], policy="linucb").on(replica)
    old = other.choose(context=[1])
    experiment.http.delete(experiment.path)
    new = experiment.put(arms=["new"], policy="linucb", reward={"range": [0, 9]}).choose(context=[1, 2])
    assert other.reward(new, 9) == "applied"
    assert other.choose(context=[1, 2])["arm"] == "new"
    refusal(other.try_reward(old), 404)


def test_unknown_routes_and_methods_use_the_error_form(service):
    refusal(service.http.get("/nothing"), 404)
    response = service.http.get("/choose")
    assert "POST" in refusal(response, 405)
    assert response.headers["allow"] == "POST"
