"""Situations in which a report that followed decisions, and not people, would name the wrong winner."""

import numpy as np
import pytest

from loadtests.learning import users
from tests.harness.clocked import DAY
from tests.harness.helpers import shares

REVENUE = {"range": [None, None], "combine": "sum"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def visit(experiment, units, **fields):
    """Each unit's arm."""
    decisions = experiment.choose([{"unit": unit, **fields} for unit in units])
    return {unit: decision["arm"] for unit, decision in zip(units, decisions, strict=True)}


def convert(experiment, arms, rates, rng, **fields):
    """Reward units at the rates of their arms, and return those that were."""
    buyers = {unit: arm for unit, arm in arms.items() if rng.random() < rates[arm]}
    assert {each["status"] for each in experiment.reward([{"unit": unit, **fields} for unit in buyers])} <= {"applied"}
    return buyers


def found(report):
    return [finding.code for finding in report.health]


def test_what_units_do_on_a_later_visit_counts(clocked, rng):
    arms = visit(clocked.put(arms=["urgent", "calm"], policy="uniform"), range(40_000))
    convert(clocked, arms, {"urgent": 0.03, "calm": 0.018}, rng)
    assert (clocked.report().winner, clocked.report().provisional) == (None, True)
    clocked.wait(DAY + 1)
    convert(clocked, visit(clocked, range(16_000)), {"urgent": 0.01, "calm": 0.08}, rng)
    clocked.wait(DAY + 1)
    report = clocked.report()
    assert (report.winner, report.provisional) == ("calm", False)
    assert [arm.mean for arm in report.arms.values()] == pytest.approx([0.034, 0.05], abs=0.006)
    assert sum(arm.decisions for arm in report.arms.values()) == 40_000


def test_refunds_in_a_later_window_count(clocked, rng):
    arms = visit(clocked.put(arms=["honest", "pushy"], policy="uniform", reward=REVENUE), range(40_000))
    buyers = convert(clocked, arms, {"honest": 0.03, "pushy": 0.045}, rng, reward=29)
    clocked.wait(DAY + 1)
    convert(clocked, visit(clocked, list(buyers)), {"honest": 0.03, "pushy": 0.6}, rng, reward=-29)
    clocked.wait(DAY + 1)
    report = clocked.report()
    assert report.winner == "honest"
    assert [arm.mean for arm in report.arms.values()] == pytest.approx([0.844, 0.522], abs=0.14)


@pytest.mark.parametrize(
    ("override", "undo"), [({"pinned": "a"}, {"pinned": None}), ({"pause": ["b"]}, {"resume": ["b"]})]
)
def test_an_override_leaves_units_their_arms_and_makes_no_winner(clocked, rng, override, undo):
    own = visit(clocked.put(arms=["a", "b"], policy="uniform"), range(2000))
    clocked.patch(**override)
    assert set(visit(clocked, range(2000)).values()) == {"a"}
    clocked.patch(**undo)
    assert visit(clocked, range(2000)) == own
    convert(clocked, own, {"a": 0.2, "b": 0.2}, rng)
    clocked.wait(DAY + 1)
    report = clocked.report()
    assert report.winner is None
    assert [arm.mean for arm in report.arms.values()] == pytest.approx([0.2, 0.2], abs=0.05)
    assert found(report) == ["units_switched"]


def pay_now_or_trial(experiment, rng, steps, visitors):
    """Yield the share of the traffic that the trial gets in each fourteenth of a window."""
    due = {}
    for step in range(steps):
        decisions = experiment.choose(visitors)
        for decision in decisions:
            rate, delay = {"pay-now": (0.03, 0), "trial": (0.045, 7)}[decision["arm"]]
            if rng.random() < rate:
                due.setdefault(step + delay, []).append({"decision_id": decision["decision_id"]})
        experiment.reward(due.pop(step, []))
        yield shares(decisions)["trial"]
        experiment.wait(DAY / 14 + 1)


def test_an_arm_whose_conversions_come_later_is_not_beaten_by_a_quicker_one(clocked, rng):
    clocked.put(arms=["pay-now", "trial"], policy="uniform")
    reports = [clocked.report() for _ in pay_now_or_trial(clocked, rng, 28, 2000)]
    assert {report.winner for report in reports} == {None, "trial"}
    assert [report.provisional for report in reports] == [True] * 14 + [False] * 14
    assert "“pay-now” leads" in reports[3].verdict
    assert "first reward window closes, at 2023-11-15" in reports[3].verdict


def test_an_arm_whose_conversions_come_later_gets_the_traffic_in_the_second_window(clocked, rng):
    traffic = list(pay_now_or_trial(clocked.put(arms=["pay-now", "trial"]), rng, 28, 2000))
    assert np.mean(traffic[14:]) > 0.5


def test_an_order_that_is_sent_again_in_later_windows_counts_once(clocked):
    clocked.put(arms=["a"], reward=REVENUE, sticky_s=2 * DAY)
    statuses = []
    for _ in range(8):
        visit(clocked, ["u"])
        statuses += [each["status"] for each in clocked.reward([{"unit": "u", "reward": 29, "reward_id": "order"}])]
        clocked.wait(DAY + 1)
    assert statuses == ["applied"] + ["duplicate"] * 7
    assert clocked.model.tally.reward_sum.tolist() == [29]


def test_a_purchase_does_not_stand_in_for_an_exposure(clocked, rng):
    visit(clocked.put(arms=["a", "b"], policy="uniform"), range(20_000), defer=True)
    clocked.expose([{"unit": unit} for unit in range(4000)])
    buyers = np.flatnonzero(rng.random(20_000) < 0.03).tolist()
    statuses = [each["status"] for each in clocked.reward([{"unit": unit} for unit in buyers])]
    assert statuses == ["applied" if unit < 4000 else "ignored" for unit in buyers]
    clocked.wait(DAY + 1)
    report = clocked.report()
    assert [arm.mean for arm in report.arms.values()] == pytest.approx([0.03, 0.03], abs=0.015)
    assert (sum(arm.decisions for arm in report.arms.values()), found(report)) == (4000, [])


@pytest.mark.parametrize("named_by", ["unit", "decision_id"])
def test_missing_exposures_are_named_and_withhold_the_winner(clocked, named_by):
    decisions = clocked.put(arms=["a", "b"], policy="uniform").choose([{"unit": n, "defer": True} for n in range(2000)])
    buyers = [{"unit": n, **decision} for n, decision in enumerate(decisions) if decision["arm"] == "a"]
    clocked.reward([{named_by: buyer[named_by]} for buyer in buyers])
    clocked.wait(DAY + 1)
    report = clocked.report()
    assert (report.winner, found(report)) == (None, ["exposures_missing"])
    assert "exposures_missing" in report.verdict
    assert [arm.mean for arm in report.arms.values()] == [None, None]


def test_a_split_that_differs_from_its_weights_is_named_and_withholds_the_winner(clocked, rng):
    arms = visit(clocked.put(arms=["a", "b"], policy="uniform"), range(10_000), defer=True)
    shown = {unit: arm for unit, arm in arms.items() if arm == "a" or unit % 4}
    clocked.expose([{"unit": unit} for unit in shown])
    convert(clocked, shown, {"a": 0.1, "b": 0.3}, rng)
    clocked.wait(DAY + 1)
    assert (clocked.report().winner, found(clocked.report())) == (None, ["split_mismatch"])


def test_arms_are_shown_over_the_times_when_both_ran(clocked, rng):
    for weights, rate in (([1, 0], 0.02), ([1, 1], 0.1)):
        decisions = clocked.put(arms=["a", "b"], policy={"name": "uniform", "weights": weights}).choose(4000)
        clocked.reward([{"decision_id": d["decision_id"]} for d in decisions if rng.random() < rate])
        clocked.wait(DAY + 1)
    report = clocked.report()
    assert all(arm.low < 0.1 < arm.high for arm in report.arms.values())
    assert (sum(arm.decisions for arm in report.arms.values()), found(report)) == (4000, [])


def test_one_heavy_buyer_is_one_observation(clocked, rng):
    arms = visit(clocked.put(arms=["a", "b"], policy="uniform"), range(400))
    convert(clocked, arms, {"a": 0.1, "b": 0.1}, rng)
    for _ in range(200):
        clocked.wait(DAY + 1)
        convert(clocked, visit(clocked, [0]), {"a": 1, "b": 1}, rng)
    clocked.wait(DAY + 1)
    assert clocked.report().winner is None
    assert clocked.report().arms[arms[0]].mean > 1


def test_a_unit_that_keeps_visiting_keeps_its_arm_and_one_that_stays_away_is_forgotten(clocked):
    own = visit(clocked.put(arms=["19", "29"], policy="uniform", sticky_s=3 * DAY), range(1000))
    for _ in range(5):
        clocked.wait(2.9 * DAY)
        assert visit(clocked, range(1000)) == own
    clocked.wait(4.1 * DAY)
    assert clocked.arm_of(0) is None
    assert {decision["reason"] for decision in clocked.choose([{"unit": n} for n in range(1000)])} == {"policy"}


def test_a_visitor_who_logs_in_stays_one_unit(clocked):
    own = visit(clocked.put(arms=["19", "29"], policy="uniform"), range(1000))
    decisions = clocked.choose([{"unit": f"user-{n}", "previous_unit": n} for n in own])
    assert [decision["arm"] for decision in decisions] == list(own.values())
    clocked.wait(DAY + 1)
    assert list(visit(clocked, [f"user-{n}" for n in own]).values()) == list(visit(clocked, list(own)).values())
    assert sum(arm.decisions for arm in clocked.report().arms.values()) == 1000


def test_no_evidence_crosses_a_change_of_value(clocked, rng):
    for price, rate, units in ((19, 0.5, range(2000)), (49, 0.05, range(2000, 4000))):
        clocked.put(arms=[{"id": "a", "value": 29}, {"id": "b", "value": price}], policy="uniform")
        convert(clocked, visit(clocked, units), {"a": 0.2, "b": rate}, rng)
        clocked.wait(DAY + 1)
    assert clocked.report().winner == "a"
    assert clocked.report().arms["b"].mean == pytest.approx(0.05, abs=0.03)
    assert clocked.model.learner.evidence.estimates(clocked.now).mean[1] < 0.1
    assert clocked.model.tally.decisions.sum() == 4000


def test_the_preview_says_that_a_new_value_restarts_an_arm(experiment):
    experiment.put(arms=[{"id": "a", "value": 19}, "b"]).choose_many(10)
    preview = experiment.http.post(f"{experiment.path}/preview", json={"arms": [{"id": "a", "value": 49}, "b"]})
    assert "restart" in " ".join(preview.json()["notes"])


def test_a_paused_winner_is_not_said_to_be_served(clocked, rng):
    convert(clocked, visit(clocked.put(arms=["a", "b"], policy="uniform"), range(2000)), {"a": 0.1, "b": 0.4}, rng)
    clocked.wait(DAY + 1)
    clocked.patch(pause=["b"])
    assert clocked.report().verdict == (
        "“b” is the best of the arms, paused ones included, with 95% confidence. "
        "It is paused, so only “a” is being served."
    )


@pytest.mark.parametrize("has_better_arm", [False, True])
@pytest.mark.long
def test_simulated_users_mislead_the_report_seldom(redis, has_better_arm):
    runs = [users.play(redis.url, seed, has_better_arm=has_better_arm) for seed in range(6)]
    assert sum(bool(run.winners - {run.best * has_better_arm} or run.has_acted) for run in runs) <= 1
    assert sum(run.intervals_held for run in runs) >= 4
    assert sum(run.best in run.winners for run in runs) >= 3 * has_better_arm
