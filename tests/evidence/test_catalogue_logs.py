"""Experiments with `actions` can be evaluated and warm-started from their logs."""

import json
from itertools import compress

import numpy as np
import pytest

from optimist.offline.evaluation.evaluator import evaluate
from optimist.offline.evaluation.log import Log
from optimist.offline.files.rows import RowFile
from tests.harness.helpers import command

ITEMS = [{"id": f"item-{n}", "features": {"kind": "ab"[n % 2], "price": float(n)}} for n in range(8)]


def rate(reader, item):
    return 0.5 if reader == "ab"[int(item[-1]) % 2] else 0.1


def requests(rng, count):
    """Each offers the first item, and two to five others."""
    others = (rng.permutation(7)[: rng.integers(2, 6)] for _ in range(count))
    return [
        {"context": {"reader": "ab"[rng.integers(2)]}, "actions": [ITEMS[0], *(ITEMS[n + 1] for n in each)]}
        for each in others
    ]


def run_traffic(experiment, count, **fields):
    rng = np.random.default_rng(0)
    for _ in range(count // 100):
        asked = requests(rng, 100)
        for request, decision in zip(asked, experiment.choose_many(each | fields for each in asked), strict=True):
            for seen, rank in zip([1, 0.4], decision.get("ranking") or [decision], strict=False):
                if rng.random() < seen * rate(request["context"]["reader"], rank["arm"]):
                    yield rank


@pytest.mark.long
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_holdouts_log_tells_what_other_policies_would_earn(experiment, service, tmp_path, suffix):
    experiment.put(policy="linucb", holdout=0.5)
    experiment.reward_many(list(run_traffic(experiment, 8000)), [1] * 8000)
    command("export", experiment.name, log := tmp_path / f"log.{suffix}", "--url", service.url)
    found = json.loads(command("evaluate", log, "--arm", "item-0", "--policy", "uniform,linucb", "--json").stdout)
    values = {name: each["doubly_robust"]["value"] for name, each in found["policies"].items()}
    assert values == pytest.approx({"always item-0": 0.3, "uniform": 0.3, "linucb": 0.47}, abs=0.11)
    assert 3700 < found["rows"] < 4300
    assert "no chance of being logged" in command("evaluate", log, "--arm", "item-3", fails=True).stderr


@pytest.mark.long
def test_the_intervals_hold_the_truth(tmp_path):
    covered = []
    for seed in range(60):
        rng, lines = np.random.default_rng(seed), []
        for request in requests(rng, 600):
            arm = rng.choice(request["actions"])["id"]
            reward = float(rng.random() < rate(request["context"]["reader"], arm))
            lines.append(json.dumps(request | {"arm": arm, "reward": reward, "probability": 0.9, "reason": "holdout"}))
        (tmp_path / "log.jsonl").write_text("\n".join(lines))
        log = Log(RowFile(tmp_path / "log.jsonl"), None, lambda _: None)
        found = evaluate(log, {"first": "item-0", "even": {"name": "uniform"}}, seed, lambda _: None).policies
        covered += [[each.low < 0.3 < each.high for each in policy.values()] for policy in found.values()]
    assert np.mean(covered, axis=0).min() >= 0.88


@pytest.mark.long
@pytest.mark.parametrize("fields", [{}, {"top": 2}], ids=["single", "ranked"])
def test_an_import_teaches_what_the_live_traffic_did(new_experiment, service, tmp_path, fields):
    live, copy = (new_experiment().put(policy="linucb", holdout=1.0) for _ in range(2))
    for rank in run_traffic(live, 5000, **fields):
        live.reward(rank)
    command("export", live.name, tmp_path / "log.csv", "--url", service.url)
    command("import", copy.name, tmp_path / "log.csv", "--url", service.url)
    assert copy.get()["arms"] == live.get()["arms"]
    for reader in "ab":
        learned, imported = (
            each.choose(context={"reader": reader}, actions=ITEMS, explain=True)["scores"] for each in (live, copy)
        )
        for scores in (learned, imported):
            best = sorted(scores, key=lambda item, scores=scores: scores[item]["mean"])[4:]
            assert [rate(reader, item) for item in best] == [0.5] * 4
        for item, score in imported.items():
            assert score["mean"] == pytest.approx(rate(reader, item), abs=0.2)


def test_rewards_that_are_a_moment_away_are_not_taken_for_a_change(clocked):
    clocked.put(policy="linucb", holdout=1.0)
    rng, errors = np.random.default_rng(0), []
    for turn in range(30):
        asked = requests(rng, 200)
        decisions = [decision for start in range(0, 200, 50) for decision in clocked.choose(asked[start : start + 50])]
        rates = [rate(r["context"]["reader"], d["arm"]) for r, d in zip(asked, decisions, strict=True)]
        clocked.reward([{"decision_id": d["decision_id"]} for d in compress(decisions, rng.random(200) < rates)])
        for reader in "ab" if turn >= 15 else "":
            probe = {"context": {"reader": reader}, "actions": ITEMS, "explain": True, "defer": True}
            errors += [each["mean"] - rate(reader, item) for item, each in clocked.choose([probe])[0]["scores"].items()]
    assert np.mean(np.square(errors)) ** 0.5 < 0.15
