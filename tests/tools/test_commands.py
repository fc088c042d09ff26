import json

import pytest

from tests.harness.helpers import command
from tests.harness.servers import free_port


@pytest.fixture
def optimist(service):
    return lambda *arguments, **options: command(*arguments, OPTIMIST_URL=service.url, **options)


def test_apply_previews_a_change_and_then_makes_it(experiment, optimist, tmp_path):
    file = tmp_path / "experiments.yaml"
    file.write_text(f"x-usual: &usual\n  arms: [on, off, no]\nexperiments:\n  {experiment.name}: *usual\n")
    assert '+ arms: ["on", "off", "no"]' in optimist("apply", file).stdout
    experiment.patch(pause=["off"])
    file.write_text(f"experiments:\n  {experiment.name}:\n    arms: [on, off]\n    holdout: 0.1\n")
    preview = json.loads(optimist("apply", file, "--dry-run", "--json").stdout)["changes"][experiment.name]
    assert preview == ["~ holdout: 0.0 → 0.1", '~ arms: ["on", "off", "no"] → ["on", "off"]']
    assert experiment.get()["config"]["holdout"] == 0
    optimist("apply", file)
    assert experiment.get()["config"]["holdout"] == 0.1


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ("  other: {arms: [a], polcy: x}", "other: polcy"),
        ("  NAME: {arms: [b]}", "duplicate key"),
        ("oops: 1", "'oops' is an unknown key"),
        ("  1.10: {arms: [a]}", "quotes"),
    ],
)
def test_one_mistake_in_a_file_changes_nothing(experiment, optimist, tmp_path, rest, named):
    file = tmp_path / "experiments.yaml"
    file.write_text(f"experiments:\n  NAME: {{arms: [a]}}\n{rest}\n".replace("NAME", experiment.name))
    assert named in optimist("apply", file, fails=True).stderr
    assert experiment.http.get(experiment.path).status_code == 404


def test_daily_commands(experiment, optimist):
    name, odd = experiment.name, "[red]\x1b[2J"
    experiment.put(arms=["a", "b", odd]).choose_many(30)
    assert "paused" in optimist("pause", name, "b").stdout
    assert json.loads(optimist("pin", name, "a", "--json").stdout)["config"]["pinned"] == "a"
    assert "a (pinned)" in optimist("list").stdout
    assert "[red]\\x1b[2J" in optimist("show", name).stdout
    assert "--yes" in optimist("delete", name, fails=True).stderr
    optimist("delete", name, "--yes")
    assert "does not exist" in optimist("show", name, fails=True).stderr
    assert "name" in optimist("show", ".", fails=True).stderr


def test_a_service_that_is_not_there_is_named():
    assert "OPTIMIST_URL" in command("list", "--url", f"http://127.0.0.1:{free_port()}", fails=True).stderr


@pytest.mark.parametrize("words", [["export", "hero"], ["backup"]])
def test_a_file_with_other_data_is_never_overwritten(optimist, tmp_path, words):
    (tmp_path / "mine.csv").write_text("name,age\n")
    assert "exists" in optimist(*words, tmp_path / "mine.csv", fails=True).stderr
    assert (tmp_path / "mine.csv").read_text() == "name,age\n"
