import csv
import fcntl
import json
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from optimist.store.keys import keys_of
from tests.harness.helpers import command, refusal, with_contexts
from tests.harness.servers import wait_for


def log(experiment, **query):
    return [json.loads(line) for line in experiment.http.get(f"{experiment.path}/log", params=query).iter_lines()]


def test_the_log_joins_each_decision_with_its_reward(experiment):
    experiment.put(arms=["a", "b"], policy="linucb", holdout=0.3, reward={"range": [0, None], "combine": "sum"})
    decisions = experiment.choose_many(with_contexts([[n / 7] * 40 for n in range(600)]))
    experiment.choose(context=[0] * 40, defer=True)
    experiment.reward_many(decisions[:10] + decisions[:5], [2.5] * 15)
    entries = log(experiment)
    assert [(e["decision_id"], e["arm"], e["reason"]) for e in entries] == [
        (d["decision_id"], d["arm"], d["reason"]) for d in decisions
    ]
    assert [entry["probability"] for entry in entries] == pytest.approx([d["probability"] for d in decisions])
    assert [entry["context"][0] for entry in entries] == [n / 7 for n in range(600)]
    assert [entry["reward"] for entry in entries] == [5] * 5 + [2.5] * 5 + [0] * 590
    assert log(experiment, after=decisions[250]["decision_id"], limit=300) == entries[251:551]
    refusal(experiment.http.get(f"{experiment.path}/log?after=made-up"), 404)


def test_retention_keeps_the_log_past_the_window_and_a_gap_is_refused(experiment):
    decision = experiment.put(arms=["a"], reward={"window_s": 2}, retention_s=60).choose()
    experiment.reward(decision)
    time.sleep(3.5)
    assert [(entry["reward"], entry["open"]) for entry in log(experiment)] == [(1, False)]
    experiment.put(arms=["a"], reward={"window_s": 1})
    refusal(experiment.http.get(f"{experiment.path}/log", params={"after": decision["decision_id"]}), 410)


def test_by_default_a_row_is_kept_for_a_window_after_it_is_final(experiment):
    decision = experiment.put(arms=["a"], reward={"window_s": 2}).choose()
    assert log(experiment, closed=True) == []
    wait_for(lambda: [row["decision_id"] for row in log(experiment, closed=True)] == [decision["decision_id"]])


def test_an_export_of_final_rows_counts_those_that_are_gone(experiment, service, redis, tmp_path):
    experiment.put(arms=["a"], reward={"window_s": 0.1}).choose_many(30)
    wait_for(lambda: not redis.client.xlen(keys_of(experiment.name).log))
    closing = experiment.put(arms=["a"], reward={"window_s": 0.1}, retention_s=60).choose_many(20)
    wait_for(lambda: len(log(experiment, closed=True)) == 20)
    run = command("export", experiment.name, tmp_path / "log.jsonl", "--closed", "--url", service.url)
    rows = list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines()))
    assert [(row["decision_id"], row["open"]) for row in rows] == [(d["decision_id"], False) for d in closing]
    assert "no longer keeps 30 earlier decisions" in run.stdout


def test_an_export_resumes_and_is_safe_in_a_spreadsheet(experiment, service, tmp_path):
    experiment.put(arms=["=1+1", 'b,"\nc'], policy="linucb", holdout=1)
    decisions = experiment.choose_many([{"context": {"city": "Köln"}}] * 5200)
    experiment.reward_many(decisions[::2], [1] * 2600)
    interrupted = experiment.http.get(f"{experiment.path}/log?limit=100").content[:-30]
    (tmp_path / f"log.csv.{experiment.name}.partial").write_bytes(interrupted)

    assert "after 99" in command("export", experiment.name, tmp_path / "log.csv", "--url", service.url).stderr
    command("export", experiment.name, tmp_path / "log.parquet", "--url", service.url)
    with (tmp_path / "log.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    table = pq.read_table(tmp_path / "log.parquet").to_pydict()
    assert [row["decision_id"] for row in rows] == table["decision_id"] == [d["decision_id"] for d in decisions]
    assert {row["arm"] for row in rows} == {"'=1+1", 'b,"\nc'}
    assert json.loads(rows[0]["context"]) == {"city": "Köln"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "log.parquet"]

    from_csv, from_parquet = (
        command("evaluate", tmp_path / name, "--json").stdout for name in ("log.csv", "log.parquet")
    )
    assert from_csv == from_parquet
    assert json.loads(from_csv)["policies"]["always =1+1"]["snips"]["value"] == pytest.approx(0.5, abs=0.05)


def test_two_exports_cannot_write_one_file_at_once(experiment, service, tmp_path):
    experiment.put(arms=["a"]).choose()
    with (tmp_path / f"log.csv.{experiment.name}.partial").open("ab") as others:
        fcntl.flock(others, fcntl.LOCK_EX)
        run = command("export", experiment.name, tmp_path / "log.csv", "--url", service.url, fails=True)
    assert "Another export" in run.stderr


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_an_export_replaces_only_an_earlier_export(experiment, service, tmp_path, name):
    experiment.put(arms=["a"]).choose()
    file, theirs = tmp_path / name, {"decision_id": ["1"], "note": ["mine"]}
    export = ("export", experiment.name, file, "--url", service.url)
    command(*export)
    command(*export)
    if name.endswith("parquet"):
        pq.write_table(pa.table(theirs), file)
    else:
        file.write_text("decision_id,note\n1,mine\n" if name.endswith("csv") else json.dumps(theirs))
    before = file.read_bytes()
    assert "not an earlier export" in command(*export, fails=True).stderr
    assert file.read_bytes() == before


def test_a_long_log_of_small_and_large_frames_is_whole_from_any_point(experiment):
    experiment.put(arms=list("abcd"))
    decisions = [experiment.choose(top=3) for _ in range(60)] + experiment.choose_many([{"top": 3}] * 1000)
    ranks = [(rank["decision_id"], each["decision_id"]) for each in decisions for rank in each["ranking"]]
    for start in (0, 100, 1501):
        lines = experiment.http.get(f"{experiment.path}/log", params={"after": ranks[start][0]}).text.splitlines()
        assert [(entry["decision_id"], entry["page"]) for entry in map(json.loads, lines)] == ranks[start + 1 :]


def test_any_text_survives_an_export_as_csv(experiment, service, tmp_path):
    texts = ['say "hi"', "a,b", "two\nlines", "cr\rlf", "plain"]
    experiment.put(arms=texts, policy="linucb")
    experiment.choose_many({"eligible": [text], "segment": text, "context": {"note": text}} for text in texts)
    command("export", experiment.name, tmp_path / "log.csv", "--url", service.url)
    with (tmp_path / "log.csv").open(newline="") as file:
        rows = [(row["arm"], row["segment"], json.loads(row["context"])["note"]) for row in csv.DictReader(file)]
    assert rows == [(text,) * 3 for text in texts]
