import time

import pytest

from optimist.store.keys import keys_of
from tests.harness.helpers import at_once, refusal
from tests.harness.servers import wait_for

ARMS = list("abcdef")


def reward_unit(caller, unit, reward=1, **fields):
    return caller.http.post("/reward", json={"experiment": caller.name, "unit": unit, "reward": reward, **fields})


@pytest.mark.parametrize("policy", ["ucb", "linucb"])
def test_fifty_choices_for_one_unit_on_two_replicas_are_one_decision(experiment, replica, policy):
    fields = {"context": {"x": 1}} if policy == "linucb" else {}
    callers = [experiment.put(arms=ARMS, policy=policy), experiment.on(replica)] * 25
    decisions = at_once(lambda caller: caller.choose(unit="u1", **fields), callers)
    assert len({(decision["arm"], decision["decision_id"]) for decision in decisions}) == 1
    assert (
        sorted((d["reason"], d["probability"] == 1) for d in decisions) == [("policy", False)] + [("sticky", True)] * 49
    )
    assert experiment.get()["decisions"] == 1


def test_a_unit_keeps_its_arm_past_the_window_and_counts_once_in_each(experiment, replica):
    units = [{"unit": n} for n in range(30)]
    first = experiment.put(arms=ARMS, reward={"window_s": 2}).choose_many(units)
    time.sleep(2.05)
    refusal(reward_unit(experiment, 0), 410)
    second = experiment.on(replica).choose_many(units + units)
    assert [d["arm"] for d in second] == [d["arm"] for d in first] * 2
    assert {d["reason"] for d in second} == {"sticky"}
    assert not {d["decision_id"] for d in second} & {d["decision_id"] for d in first}
    assert experiment.get()["decisions"] == 60


def test_a_unit_that_stays_away_for_sticky_s_leaves_nothing_behind(experiment, redis):
    experiment.put(arms=ARMS, reward={"window_s": 0.3}, sticky_s=0.6).choose(unit="u", previous_unit="v")
    wait_for(lambda: not redis.client.exists(keys_of(experiment.name).units))
    assert experiment.choose(unit="u")["reason"] == "policy"


def test_a_login_joins_two_ids_on_every_replica_and_a_known_user_keeps_its_own_arm(experiment, replica):
    anonymous = experiment.put(arms=ARMS).choose(unit="cookie", eligible=["a"])
    assert experiment.on(replica).choose(unit="ada", previous_unit="cookie")["decision_id"] == anonymous["decision_id"]
    experiment.choose(unit="other cookie", eligible=["b"])
    assert experiment.choose(unit="ada", previous_unit="other cookie")["arm"] == "a"
    assert [experiment.get(f"/units/{unit}")["arm"] for unit in ("cookie", "ada", "other cookie")] == ["a", "a", "b"]
    refusal(experiment.http.get(f"{experiment.path}/units/stranger"), 404)
    assert "previous_unit" in refusal(experiment.try_choose(previous_unit="cookie"), 422)


def test_a_unit_is_rewarded_by_its_id_whether_number_or_text(experiment, replica):
    decision = experiment.put(arms=ARMS).choose(unit=42)
    assert experiment.choose(unit="42")["decision_id"] == decision["decision_id"]
    assert reward_unit(experiment.on(replica), "42").json()["status"] == "applied"
    assert experiment.reward(decision) == reward_unit(experiment, 42).json()["status"] == "duplicate"
    assert "unit" in refusal(reward_unit(experiment, "stranger"), 404)


@pytest.mark.parametrize(
    "body", [{}, {"unit": "u"}, {"experiment": "x"}, {"decision_id": "x", "experiment": "x", "unit": "u"}]
)
def test_a_reward_must_name_exactly_one_decision(service, body):
    refusal(service.http.post("/reward", json=body), 422)


def test_a_unit_whose_arm_is_paused_keeps_a_substitute_until_it_is_resumed(experiment):
    old = experiment.put(arms=ARMS).choose(unit="u")
    experiment.patch(pause=[old["arm"]])
    assert old["arm"] != experiment.choose(unit="u")["arm"] == experiment.choose(unit="u")["arm"]
    experiment.patch(resume=[old["arm"]])
    assert experiment.choose(unit="u")["arm"] == old["arm"]
    assert experiment.reward(old) == "applied"


def test_one_call_erases_a_unit_whose_id_was_never_stored(new_experiment, service, redis):
    unit = "ada/lovelace@example.com"
    experiments = [new_experiment().put(arms=ARMS) for _ in range(2)]
    decisions = [each.choose(unit=unit) for each in experiments]
    assert not any(b"lovelace" in key + (redis.client.dump(key) or b"") for key in redis.client.keys("*"))
    assert set(service.http.delete(f"/units/{unit}").json()["experiments"]) == {each.name for each in experiments}
    for each, decision in zip(experiments, decisions, strict=True):
        refusal(reward_unit(each, unit), 404)
        assert each.choose(unit=unit)["decision_id"] != decision["decision_id"]
        assert service.http.delete(f"{each.path}/units/{unit}").json() == {"experiments": [each.name]}


@pytest.mark.parametrize(("combine", "total"), [("sum", 12), ("max", 7), ("first", 5)])
def test_several_rewards_combine_and_each_is_safe_to_repeat(experiment, replica, combine, total):
    decision = experiment.put(arms=["a"], reward={"range": [0, None], "combine": combine}).choose()
    experiment.reward(decision, 5, reward_id="order-1")
    callers = [experiment, experiment.on(replica)] * 10
    statuses = at_once(lambda caller: caller.reward(decision, 7, reward_id=2), callers)
    assert statuses.count("applied") == (combine != "first")
    assert experiment.reward(decision, 5, reward_id="order-1") == "duplicate"
    assert experiment.get()["arms"]["a"] == {"decisions": 1, "rewards": 1, "reward_sum": total, "mean": total}


def test_a_sum_stays_within_the_range(experiment):
    decision = experiment.put(arms=["a"], reward={"combine": "sum"}).choose()
    experiment.reward(decision, 0.75)
    assert "sum" in refusal(experiment.try_reward(decision, 0.5), 422)
    assert experiment.reward(decision, 0.25) == "applied"


def test_a_sum_may_reach_the_end_of_the_range_through_rounding(experiment):
    decision = experiment.put(arms=["a"], reward={"combine": "sum"}).choose()
    assert [experiment.reward(decision, part) for part in (0.33, 0.56, 0.11)] == ["applied"] * 3


@pytest.mark.parametrize("combine", ["first", "sum"])
def test_a_units_reward_counts_once_though_it_has_had_a_new_decision_since(experiment, combine):
    arm = experiment.put(arms=ARMS, reward={"combine": combine}).choose(unit="u")["arm"]
    assert reward_unit(experiment, "u", reward_id="order").json()["status"] == "applied"
    experiment.patch(pause=[arm])
    experiment.choose(unit="u")
    assert reward_unit(experiment, "u", reward_id="order").json()["status"] == "duplicate"


def test_a_longer_window_gives_a_unit_no_decision_that_has_closed(experiment, redis):
    old, meta = experiment.put(arms=ARMS, reward={"window_s": 0.2}).choose(unit="u"), keys_of(experiment.name).meta
    wait_for(lambda: int(redis.client.hget(meta, "closed")) >= int(redis.client.hget(meta, "head")))
    new = experiment.put(arms=ARMS).choose(unit="u")
    assert new["decision_id"] != old["decision_id"]
    assert (new["arm"], experiment.reward(new)) == (old["arm"], "applied")
