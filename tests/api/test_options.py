"""`eligible`, `top`, `defer` and `force`."""

import pytest

from tests.harness.helpers import refusal, shares, teach
from tests.harness.servers import wait_for

ARMS = list("abcd")


def expose(caller, decision):
    return caller.http.post("/expose", json={"decision_id": decision["decision_id"]}).json()["status"]


def test_the_leader_is_never_served_when_it_is_not_eligible(experiment, replica):
    experiment.put(arms=ARMS).reward_many(experiment.choose_many([{"eligible": ["a"]}] * 100), [1] * 100)
    assert set(shares(experiment.on(replica).choose_many([{"eligible": ["b", "c"]}] * 300))) == {"b", "c"}
    experiment.patch(pause=["b"])
    assert experiment.choose(eligible=["b", "c"])["arm"] == "c"
    for eligible in ([], ["b"], ["a", "typo"]):
        assert refusal(experiment.try_choose(eligible=eligible), 422).startswith("eligible")


@pytest.mark.parametrize("fields", [{}, {"unit": "u"}, {"request_id": "r"}])
def test_a_ranking_is_distinct_arms_that_each_can_be_rewarded(experiment, fields):
    experiment.put(arms=ARMS, policy="linucb")
    decision = experiment.choose(top=3, context=[1], **fields)
    ranking = decision["ranking"]
    assert len({rank["arm"] for rank in ranking}) == 3
    assert (ranking[0]["arm"], ranking[0]["decision_id"]) == (decision["arm"], decision["decision_id"])
    if fields:
        assert experiment.choose(top=3, context=[1], **fields)["ranking"] == ranking
    assert experiment.reward(ranking[2]) == "applied"
    shown = experiment.get()
    assert (shown["decisions"], shown["arms"][ranking[2]["arm"]]["rewards"]) == (3, 1)


def test_a_ranking_puts_the_best_first_and_shrinks_with_what_is_eligible(experiment):
    experiment.put(arms=ARMS)
    for arm, rewarded in zip(ARMS, (10, 190, 70, 130), strict=True):
        teach(experiment, arm, 200, rewarded)
    # On a slow machine the last arm's rewards can seem to be still coming in, for a moment.
    wait_for(lambda: [rank["arm"] for rank in experiment.choose(top=4, defer=True)["ranking"]] == list("bdca"), 10)
    assert [rank["arm"] for rank in experiment.choose(top=3, eligible=["a", "c"])["ranking"]] == list("ca")
    assert "top" in refusal(experiment.try_choose(top=5), 422)


def test_a_short_list_of_actions_makes_a_short_ranking(experiment):
    actions = [{"id": name, "features": [1]} for name in "xy"]
    ranking = experiment.put(policy="linucb").choose(actions=actions, top=5)["ranking"]
    assert sorted(rank["arm"] for rank in ranking) == ["x", "y"]


def test_a_deferred_decision_counts_once_when_exposed_or_rewarded(experiment, replica):
    shown, rewarded, _ = experiment.put(arms=["a"], policy="linucb").choose_many([{"defer": True, "context": [2]}] * 3)
    assert experiment.get()["decisions"] == 0
    assert [expose(experiment.on(replica), shown), expose(experiment, shown)] == ["applied", "duplicate"]
    assert [experiment.reward(rewarded), expose(experiment, rewarded)] == ["applied", "duplicate"]
    assert experiment.reward(shown, 0.5) == "applied"
    assert experiment.get()["arms"]["a"] == {"decisions": 2, "rewards": 2, "reward_sum": 1.5, "mean": 0.75}
    assert expose(experiment, experiment.choose(context=[1])) == "duplicate"


def test_choosing_for_a_unit_exposes_its_deferred_decision(experiment):
    deferred = experiment.put(arms=ARMS).choose(unit="u", defer=True, top=2)
    assert experiment.choose(unit="u", defer=True)["decision_id"] == deferred["decision_id"]
    assert experiment.get()["decisions"] == 0
    for _ in range(2):
        assert experiment.choose(unit="u", top=2)["ranking"] == deferred["ranking"]
    assert experiment.get()["decisions"] == 2


def test_a_forced_arm_is_a_preview_that_counts_and_fixes_nothing(experiment):
    experiment.put(arms=["a", {"id": "b", "value": 19, "paused": True}], policy="linucb")
    preview = experiment.choose(force="b", unit="u", context=[1, 2, 3])
    assert preview == {"decision_id": None, "arm": "b", "value": 19, "probability": 1, "reason": "forced"}
    assert experiment.choose(unit="u", context=[1])["reason"] == "policy"
    assert experiment.get()["decisions"] == 1
    assert "force" in refusal(experiment.try_choose(force="z"), 422)
    assert "eligible" in refusal(experiment.try_choose(force="b", eligible=["z"]), 422)
    assert "top" in refusal(experiment.try_choose(force="b", top=9), 422)


def test_a_deferred_decision_starts_the_experiment_like_any_other(experiment):
    deferred = experiment.put(arms=ARMS, policy="thompson").choose(defer=True)
    assert "without features" in refusal(experiment.try_choose(actions=[{"id": "x"}]), 422)
    refusal(experiment.try_put(arms=ARMS, policy="thompson", reward={"combine": "sum"}), 409)
    assert experiment.reward(deferred) == "applied"


def test_a_reward_meets_its_decision_when_an_exposure_shares_their_batch(experiment):
    deferred = experiment.put(arms=ARMS, holdout=1).choose(unit="u", defer=True)
    decisions = experiment.choose_many([{"unit": "u"}] + [{}] * 200)
    experiment.reward_many([deferred, *decisions[1:]], [1] * 201)
    assert {arm["mean"] for arm in experiment.get("/report")["arms"].values()} == {1}
