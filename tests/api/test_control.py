import pytest

from tests.harness.helpers import at_once, refusal, shares


@pytest.mark.parametrize("policy", ["ucb", "ucb1", "thompson", "linucb"])
def test_adding_and_dropping_arms_loses_nothing(experiment, replica, policy):
    request = {"context": {"x": "y"}} if policy == "linucb" else {}
    experiment.put(arms=["a", {"id": "b", "value": 2}], policy=policy)
    decisions = experiment.choose_many([request | {"eligible": [arm]} for arm in "ab" * 1000])
    experiment.reward_many(decisions[::10], [1] * 200)
    before = experiment.get()["arms"]

    experiment.on(replica).put(arms=["a", "c"], policy=policy)
    assert experiment.get()["arms"]["a"] == before["a"]
    served = shares(experiment.choose_many([request] * 400))
    assert served["b"] == 0
    assert 0 < served["c"] < 0.6
    assert experiment.reward(decisions[1]) == "applied"

    experiment.patch(restore=["b"])
    assert experiment.on(replica).choose(eligible=["b"], **request)["value"] == 2
    assert experiment.get()["arms"]["b"]["decisions"] == 1001


def test_a_new_arm_that_is_better_takes_over(experiment):
    experiment.put(arms=["old"]).reward_many(experiment.choose_many(2000), [1] * 400)
    experiment.patch(add=["new"])
    for _ in range(15):
        decisions = experiment.choose_many(100)
        experiment.reward_many(decisions, [n % 5 < (3 if d["arm"] == "new" else 1) for n, d in enumerate(decisions)])
    assert shares(decisions)["new"] > 0.9


def test_a_pin_serves_everyone_survives_a_deploy_and_can_be_lifted(experiment, replica):
    other = experiment.put(arms=["a", "b"], holdout=0.5).on(replica)
    other.choose(unit="u", eligible=["a"])
    experiment.patch(pinned="b")
    experiment.put(arms=["a", "b"], holdout=0.5)
    decisions = other.choose_many([{}, {"unit": "u"}, {"unit": "u"}] * 10)
    assert {(d["arm"], d["reason"], d["probability"]) for d in decisions} == {("b", "pinned", 1)}
    assert other.reward(decisions[0]) == "applied"
    assert other.choose(eligible=["a"])["arm"] == "a"
    assert "unpin" in refusal(experiment.http.patch(experiment.path, json={"drop": ["b"]}), 422)
    assert experiment.put(arms=["a"], holdout=0.5).choose()["arm"] == "b"
    experiment.patch(pinned=None)
    assert set(shares(other.choose_many(100))) == {"a", "b"}


def test_concurrent_changes_all_hold(experiment, replica):
    callers = [experiment.put(arms=["a"]), experiment.on(replica)]
    at_once(lambda n: callers[n % 2].patch(add=[f"arm-{n}"]), range(20))
    assert len(experiment.get()["config"]["arms"]) == 21


def test_of_two_edits_from_one_version_only_one_lands(experiment, replica):
    tag = experiment.try_put(arms=["a"]).headers["etag"]

    def put(n):
        http = (experiment.http, replica.http)[n % 2]
        return http.put(experiment.path, json={"arms": [f"arm-{n}"]}, headers={"If-Match": tag}).status_code

    assert sorted(at_once(put, range(10))) == [200] + [412] * 9


@pytest.mark.parametrize(
    "change", [{"pause": ["z"]}, {"pause": ["a", "b"]}, {"drop": ["a", "b"]}, {"pinned": "z"}, {"restore": ["z"]}]
)
def test_a_bad_change_changes_nothing(experiment, change):
    before = experiment.put(arms=["a", "b"]).get()
    refusal(experiment.http.patch(experiment.path, json=change), 422)
    assert experiment.get() == before


def test_a_reset_keeps_only_the_configuration(experiment, replica):
    other = experiment.put(arms=["a", "b"], policy="linucb").on(replica)
    old, config = other.choose(unit="u", context=[1]), experiment.get()["config"]
    shown = experiment.http.post(f"{experiment.path}/reset").json()
    assert (shown["decisions"], shown["config"]) == (0, config)
    refusal(other.try_reward(old), 404)
    assert other.choose(unit="u", context=[1, 2])["reason"] == "policy"


def test_an_arm_on_trial_is_served_with_its_true_probability(experiment):
    experiment.put(arms=["old"], policy="ucb1").choose_many(100)
    experiment.patch(add=["new"])
    decisions = [experiment.choose(defer=True) for _ in range(30)]
    assert {(decision["arm"], decision["probability"]) for decision in decisions} == {("old", 0.5), ("new", 0.5)}


def test_a_weighted_split_follows_its_arms(experiment):
    experiment.put(arms=list("abc"), policy={"name": "uniform", "weights": [1, 2, 6]})
    assert experiment.patch(drop=["c"], add=["d"])["config"]["policy"]["weights"] == {"a": 1, "b": 2, "d": 3}
    assert experiment.patch(restore=["c"])["config"]["policy"]["weights"] == {"a": 1, "b": 2, "d": 3, "c": 6}


@pytest.mark.parametrize("policy", ["thompson", "uniform"])
def test_a_live_experiment_cannot_lose_its_last_arm(experiment, policy):
    experiment.put(arms=["a"], policy=policy).choose()
    assert "none would be left" in refusal(experiment.http.patch(experiment.path, json={"drop": ["a"]}), 409)
    assert experiment.choose()["arm"] == "a"
