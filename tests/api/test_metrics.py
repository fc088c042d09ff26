import math

import pytest

from tests.harness.helpers import samples, total


def test_metrics_agree_with_the_api_on_every_replica(experiment, service, replica):
    arm = 'a "quoted"\\\n{arm}'
    decisions = experiment.put(arms=[arm, "b"], policy="ucb1").choose_many(100)
    rewarded = [decision for decision in decisions if decision["arm"] == arm][:10]
    experiment.reward_many(rewarded + rewarded[:3], [1] * 12 + [0])
    name, arms = experiment.name, experiment.get()["arms"]
    for each in (service, replica):
        assert total(each, "optimist_decisions_total", experiment=name, arm=arm) == arms[arm]["decisions"] == 50
        assert total(each, "optimist_arm_mean", experiment=name, arm=arm) == 0.2
        assert total(each, "optimist_arm_traffic_share", experiment=name, arm="b") == 0.5
    outcomes = {
        s.labels["outcome"]: s.value for s in samples(service, "optimist_reward_outcomes_total", experiment=name)
    }
    assert outcomes == {"applied": 10, "duplicate": 2, "ignored": 1, "late": 0}
    bonus = total(service, "optimist_arm_bonus", experiment=name, arm="b")
    assert bonus == pytest.approx(math.sqrt(2 * math.log(100) / 50))
    assert total(service, "optimist_regret_estimated", experiment=name) == pytest.approx(50 * 0.2)
    theory = total(service, "optimist_regret_theory_bound", experiment=name)
    assert theory == pytest.approx(math.sqrt(8 * 100 * 2 * math.log(100)))
    assert total(service, "optimist_regret_optimism_bound", experiment=name) > 10
    assert total(service, "optimist_stored_bytes", experiment=name) > 1700


def test_only_a_proven_figure_is_called_a_bound(experiment, service):
    experiment.put(arms=["a", "b"]).choose_many(10)
    lines = [line for line in service.http.get("/metrics").text.splitlines() if f'"{experiment.name}"' in line]
    assert any(line.startswith("optimist_regret_optimism_estimate") for line in lines)
    assert not any("_bound" in line for line in lines)


def test_a_deleted_experiment_leaves_no_series(experiment, replica):
    experiment.put(arms=["a"]).on(replica).choose()
    assert f'"{experiment.name}"' in replica.http.get("/metrics").text
    experiment.http.delete(experiment.path)
    assert f'"{experiment.name}"' not in replica.http.get("/metrics").text


def test_callers_cannot_mint_label_values(service):
    before = total(service, "optimist_request_errors_total", status="404")
    service.http.post("/choose", json={"experiment": "minted"})
    service.http.get("/minted")
    assert "minted" not in service.http.get("/metrics").text
    assert total(service, "optimist_request_errors_total", status="404") == before + 2
