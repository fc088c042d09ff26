import time

import pytest

from tests.harness.caller import Caller
from tests.harness.helpers import TEXTBOOK_LINUCB, at_once, refusal, shares, with_contexts
from tests.harness.servers import Service

FIVE = list("abcde")


def test_a_decision_carries_its_arms_value(experiment):
    decision = experiment.put(arms=[{"id": 'ü "{x}"\n', "value": {"price": 19}}]).choose()
    assert decision.pop("decision_id")
    assert decision == {"arm": 'ü "{x}"\n', "value": {"price": 19}, "probability": 1, "reason": "policy"}


def test_a_tie_reports_its_true_probability(experiment):
    decisions = experiment.put(arms=FIVE, policy="ucb1").choose_many(5)
    assert [decision["probability"] for decision in decisions] == pytest.approx([1 / 5, 1 / 4, 1 / 3, 1 / 2, 1])
    assert sorted(decision["arm"] for decision in decisions) == FIVE


@pytest.mark.parametrize("missing", ["zero", "ignore"])
@pytest.mark.parametrize("policy", ["ucb", "ucb1", "linucb", TEXTBOOK_LINUCB], ids=str)
def test_slow_feedback_herds_nobody(experiment, policy, missing):
    experiment.put(arms=FIVE, policy=policy, reward={"missing": missing})
    request = {} if policy in ("ucb", "ucb1") else {"context": [1, 0.5]}
    decisions = experiment.choose_many([request] * 1000)
    assert max(shares(decisions).values()) <= 0.4

    for arm in FIVE:
        own = [decision for decision in decisions if decision["arm"] == arm]
        experiment.reward_many(own, [0.5] * len(own))
    assert max(shares(experiment.choose_many([request] * 1000)).values()) <= 0.4


def test_a_repeated_request_id_is_one_decision(experiment, replica):
    callers = [experiment.put(arms=FIVE), experiment.on(replica)] * 20
    decisions = at_once(lambda caller: caller.choose(request_id="page-1"), callers)
    assert all(decision == decisions[0] for decision in decisions)
    assert experiment.choose_many([{"request_id": "page-1"}, {"request_id": "page-2"}])[0] == decisions[0]
    assert experiment.get()["decisions"] == 2
    assert experiment.reward(decisions[0]) == "applied"


def test_a_request_id_is_new_again_after_the_window(experiment):
    first = experiment.put(arms=FIVE, reward={"window_s": 0.2}).choose(request_id="page")
    time.sleep(0.25)
    assert experiment.choose(request_id="page")["decision_id"] != first["decision_id"]
    assert experiment.get()["decisions"] == 2


def test_the_first_accepted_request_fixes_the_context_length(experiment, replica):
    experiment.put(arms=[str(arm) for arm in range(100)], policy="linucb")
    assert "limits" in refusal(experiment.try_choose(context=[0] * 1000), 422)
    refusal(experiment.try_choose(), 422)
    experiment.choose(context=[1, 2, 3])
    assert "3 numbers" in refusal(experiment.on(replica).try_choose(context=[1, 2]), 422)
    assert experiment.get()["decisions"] == 1


def test_racing_first_requests_agree_on_one_length(experiment, replica):
    callers = [experiment.put(arms=["a"], policy="linucb"), experiment.on(replica)]
    responses = at_once(lambda n: callers[n % 2].try_choose(context=[1] * n), range(1, 21))
    assert sorted(response.status_code for response in responses) == [200] + [422] * 19


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"user_id": 7}, "user_id: unknown field. Did you mean unit?"),
        ({"contxt": [1]}, "contxt: unknown field"),
        ({"context": [1, "2"]}, "context[1]"),
        ({"context": []}, "context"),
        ({"context": [1, 1e8]}, "named features"),
        ({"context": [0] * 4097}, "4096"),
        ({"actions": []}, "actions"),
        ({"actions": [{"id": "x"}, {"id": "y", "features": {"a": 1e200}}]}, "actions[1].features.a: numbers must"),
        ({"actions": [{"id": "x", "features": [1]}] * 2}, "more than once"),
        ({"actions": [{"id": "x", "features": [1]}, {"id": "y", "features": [1, 2]}]}, "actions[1].features"),
        ({"actions": [{"id": str(n), "features": [1]} for n in range(1001)]}, "1000"),
        ({"context": [1], "request_id": "x" * 257}, "request_id"),
    ],
)
def test_a_bad_request_is_refused_by_name_and_fixes_nothing(experiment, fields, named):
    assert named in refusal(experiment.put(arms=["a"], policy="linucb").try_choose(**fields), 422)
    experiment.choose(context=[1, 2, 3, 4])
    assert experiment.get()["decisions"] == 1


def test_a_context_is_not_silently_dropped(experiment):
    assert "linucb" in refusal(experiment.put(arms=["a"]).try_choose(context=[1]), 422)


def test_an_experiment_of_actions_needs_no_arms(experiment):
    experiment.put(policy="linucb")
    assert "actions" in refusal(experiment.try_choose(context=[1]), 422)
    sets = [[{"id": f"item-{n}-{k}", "features": [k, 1]} for k in range(1 + n % 4)] for n in range(300)]
    decisions = experiment.choose_many({"actions": actions} for actions in sets)
    assert all(d["arm"] in [action["id"] for action in s] for d, s in zip(decisions, sets, strict=True))
    experiment.reward_many(decisions, [1] * 300)
    arms = experiment.get()["arms"]
    assert len(arms) == 101
    assert arms["(other)"]["decisions"] == arms["(other)"]["rewards"] == 200


def test_a_batch_answers_in_order_and_a_failure_spoils_no_other(new_experiment):
    one, two = new_experiment().put(arms=["a"]), new_experiment().put(arms=["b"], policy="linucb")
    results = one.choose_many(
        [{}, {"experiment": "none"}, {"typo": 1}, {"experiment": two.name, "context": [1]}, {"context": [1]}, {}]
    )
    expected = ["a", "unknown_experiment", "invalid_request", "b", "invalid_request", "a"]
    assert [result.get("arm") or result["error"]["code"] for result in results] == expected
    assert one.http.post("/choose/batch", json={"requests": [7]}).json()["results"][0]["error"]
    twice = '{"requests": [{"experiment": "p", "context": {"a": [[]], "a": 1}}]}'
    assert "twice" in one.http.post("/choose/batch", content=twice).text
    assert one.http.post("/choose/batch", json={"requests": []}).json() == {"results": []}


def test_an_oversized_batch_is_refused_whole(experiment):
    experiment.put(arms=["a"])
    requests = [{"experiment": experiment.name}] * 1001
    assert "1000" in refusal(experiment.http.post("/choose/batch", json={"requests": requests}), 422)
    assert experiment.get()["decisions"] == 0


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_a_413(service, chunked):
    body = b" " * (8 * 2**20 + 1)
    refusal(service.http.post("/choose", content=iter([body]) if chunked else body), 413)


def test_the_widest_contexts_fill_a_batch(experiment):
    decisions = experiment.put(arms=["a", "b"], policy=TEXTBOOK_LINUCB).choose_many(with_contexts([[0] * 1024] * 300))
    assert experiment.reward(decisions[-1]) == "applied"


def test_a_choice_reflects_another_replicas_reward_within_100_ms(experiment, replica):
    other = experiment.put(arms=["a"], policy="ucb1").on(replica)
    experiment.reward(other.choose())
    time.sleep(0.1)
    assert other.choose(explain=True)["scores"]["a"]["mean"] == 1


def test_a_choice_follows_another_replicas_edit_at_once(experiment, replica):
    other = experiment.on(replica)
    for arm in FIVE:
        experiment.put(arms=[arm])
        assert other.choose()["arm"] == arm


def test_decisions_made_ahead_give_way_to_a_reward_or_an_edit(experiment):
    decisions = experiment.put(arms=["a", "b", "c"]).choose_many(3000)
    assert max(shares([experiment.choose() for _ in range(60)]).values()) < 0.5
    experiment.reward_many([decision for decision in decisions if decision["arm"] == "b"], [1] * 3000)
    assert {experiment.choose()["arm"] for _ in range(40)} == {"b"}
    experiment.patch(pause=["b"])
    assert experiment.choose()["arm"] != "b"


def test_a_batch_is_decided_in_order(experiment):
    first, *_ = experiment.put(arms=["a", "b"], policy="ucb1").choose_many([{"explain": True}, {}, {}])
    assert [score["bonus"] for score in first["scores"].values()] == [None, None]


def test_a_seed_repeats_the_random_draws_and_no_seed_does_not(own_redis):
    def draws(seed):
        with Service(redis_url=own_redis.url, seed=seed) as service:
            caller = Caller(service.http, "seeded").put(arms=FIVE, policy="uniform")
            # With `explain` none is made ahead, which would go by the clock.
            return [caller.choose(explain=True)["arm"] for _ in range(40)]

    assert draws(7) == draws(7)
    assert draws("") != draws("")
