import json
import shutil
from pathlib import Path

import pytest

from tests.harness.caller import Caller
from tests.harness.helpers import command
from tests.harness.ledger import Ledger
from tests.harness.servers import Service

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.long
def test_a_backup_under_load_is_of_one_instant(own_redis, tmp_path):
    file = tmp_path / "backup"
    with Service(redis_url=own_redis.url) as live, Ledger(live.url) as ledger:
        ledger.wait(20_000)
        command("backup", file, "--redis-url", own_redis.url)
        ledger.audit()
    assert file.stat().st_mode & 0o077 == 0

    command("restore", file, "--data-dir", tmp_path / "data")
    with Service(data_dir=tmp_path / "data") as service:
        restored = Caller(service.http, "ledger")
        entries = [json.loads(line) for line in service.http.get(f"{restored.path}/log").iter_lines()]
        # The totals come from the snapshot and the log, and the entries' rewards from the marks.
        arms = restored.get()["arms"].values()
        assert len(entries) == sum(arm["decisions"] for arm in arms) > 10_000
        assert sum(entry["reward"] for entry in entries) == sum(arm["reward_sum"] for arm in arms)
        last = entries[-500:]
        statuses = [restored.reward(entry, 1, reward_id=1) for entry in last[::10]]
        assert statuses == ["duplicate" if entry["rewarded"] else "applied" for entry in last[::10]]


def test_a_restore_replaces_a_live_experiment_only_when_told_to(tmp_path):
    file, where = tmp_path / "backup", ("--data-dir", tmp_path / "data")
    with Service(data_dir=where[1]) as service:
        caller = Caller(service.http, "hero").put(arms=list("abc"))
        kept = caller.choose(unit="u")
        command("backup", file, *where)
        caller.choose_many(10)
        (tmp_path / "cut").write_bytes(file.read_bytes()[:-5])
        assert "not an intact" in command("restore", tmp_path / "cut", "--replace", *where, fails=True).stderr
        assert "--replace" in command("restore", file, *where, fails=True).stderr
        assert caller.get()["decisions"] == 11

        command("restore", file, "--replace", *where)
        assert caller.choose(unit="u")["decision_id"] == kept["decision_id"]
        assert caller.get()["decisions"] == 1


def test_a_backup_of_the_wrong_place_does_not_replace_a_good_one(own_redis, tmp_path):
    file = shutil.copy(SAMPLES / "format-1.backup", tmp_path)
    (tmp_path / "empty").mkdir()
    assert "no data" in command("backup", file, "--data-dir", tmp_path / "empty", fails=True).stderr
    assert "no experiment" in command("backup", file, "--redis-url", own_redis.url, fails=True).stderr
    assert Path(file).read_bytes() == (SAMPLES / "format-1.backup").read_bytes()
    assert not any((tmp_path / "empty").iterdir())
    assert "a new data folder" in command("restore", file, "--data-dir", tmp_path / "empty").stdout


def test_format_1_opens_whole(own_redis):
    """The sample has a snapshot, and then frames of every kind. It must never be made anew."""
    expected = json.loads((SAMPLES / "format-1.json").read_text())
    command("restore", SAMPLES / "format-1.backup", "--redis-url", own_redis.url)
    with Service(redis_url=own_redis.url) as service:
        for name, known in expected.items():
            caller = Caller(service.http, name)
            assert caller.get()["arms"] == known["arms"]
            assert caller.choose(**known["request"], unit="unit")["decision_id"] == known["decision_id"]
            assert caller.reward(known, 1, reward_id="first") == "duplicate"
            assert len(service.http.get(f"{caller.path}/log").text.splitlines()) == known["logged"]
            assert sum(map(sum, caller.get("/trend")["decisions"].values())) == known["logged"]
        assert Caller(service.http, "listed").get("/model")["arms"]["a"]["theta"] == pytest.approx(
            expected["listed"]["theta"]
        )
