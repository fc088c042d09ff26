import hashlib
import json
from itertools import accumulate, count

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from optimist.errors import InputError
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.offline.files.layout import DECISIONS, Roles
from optimist.offline.files.results import ResultsFile
from optimist.offline.files.rows import RowFile
from optimist.store import frames, store
from tests.harness.helpers import TEXTBOOK_LINUCB, assert_fits, command, refusal, shares

TOTALS = "arm,decisions,rewards,reward_sum\na,12000,120,1500.5\nb,8000,400,9000.25\n"
REVENUE = {"range": [0, None]}


@pytest.fixture
def run_import(experiment, service, tmp_path):
    def run(text, **options):
        (tmp_path / "past.csv").write_text(text)
        return command("import", experiment.name, tmp_path / "past.csv", "--url", service.url, "--json", **options)

    return run


def test_totals_warm_start_the_policy_and_count_once(experiment, replica, run_import):
    experiment.put(arms=["a", "b"], reward=REVENUE)
    assert json.loads(run_import(TOTALS).stdout) == {"imported": 20_000, "already_imported": 0}
    assert json.loads(run_import(TOTALS.replace(",", ";").replace(".", ",")).stdout)["imported"] == 0
    other = experiment.on(replica)
    assert other.get()["arms"]["b"] == pytest.approx(
        {"decisions": 8000, "rewards": 400, "reward_sum": 9000.25, "mean": 9000.25 / 8000}
    )
    assert other.choose(explain=True)["scores"]["b"]["mean"] == pytest.approx(9000.25 / 8000, rel=0.01)
    assert shares(other.choose_many(100))["b"] == 1
    assert other.get("/report")["winner"] is None


def test_rows_teach_a_linear_model_exactly(experiment, run_import):
    experiment.put(arms=["a"], policy=TEXTBOOK_LINUCB)
    rows = [(n % 5, n % 3, n % 2) for n in range(1200)]
    run_import("context,arm,reward\n" + "".join(f'"[{x},{y}]",a,{reward}\n' for x, y, reward in rows))
    assert_fits(experiment.get("/model")["arms"]["a"], [row[:2] for row in rows], [row[2] for row in rows])


def test_other_columns_become_named_features(experiment, run_import):
    experiment.put(arms=["a", "b"], policy="linucb")
    run_import("Variant,Country,Clicked\n" + "A,DE,yes\nB,DE,no\nA,FR,no\nB,FR,yes\n" * 50)
    assert [experiment.choose(context={"Country": country})["arm"] for country in ("DE", "FR")] == ["a", "b"]


def test_a_dry_run_says_how_the_columns_are_read_and_changes_nothing(experiment, service, tmp_path):
    before = experiment.put(arms=["a"], policy="linucb").get()
    (tmp_path / "past.csv").write_text("arm,reward,Clicked,Date,Country,sessions\na,1,yes,today,DE,3\na,0,no,,FR,4\n")
    run = command("import", experiment.name, tmp_path / "past.csv", "--url", service.url, "--dry-run")
    assert "Country (text), sessions (number)." in run.stderr
    assert "not used: Clicked, Date." in run.stderr
    assert experiment.get() == before


def test_a_column_beside_totals_is_no_feature(tmp_path):
    plain, more = "arm,decisions,rewards\na,100,5\n", "arm,decisions,rewards,ctr\na,100,5,5%\n"
    assert read(tmp_path, more, policy="thompson", reward={}) == read(tmp_path, plain, policy="thompson", reward={})


def test_a_bad_last_row_changes_nothing(experiment, run_import):
    before = experiment.put(arms=["a"], policy="linucb").get()
    assert "line 2002: reward" in run_import("arm,x,reward\n" + "a,1,1\n" * 2000 + "a,1,7\n", fails=True).stderr
    assert experiment.get() == before


def test_an_experiments_own_log_is_refused_until_a_reset(experiment, service, run_import, tmp_path):
    experiment.put(arms=["a"]).choose_many(3)
    command("export", experiment.name, tmp_path / "own.csv", "--url", service.url)
    assert "own log" in run_import((tmp_path / "own.csv").read_text(), fails=True).stderr
    service.http.post(f"{experiment.path}/reset")
    run_import((tmp_path / "own.csv").read_text())
    assert experiment.get()["decisions"] == 3


def test_parts_are_taken_once_each_and_in_order(experiment):
    def send(part):
        return experiment.http.post(f"{experiment.path}/import", json={"id": "x", "part": part, "rows": [{"arm": "a"}]})

    experiment.put(arms=["a"])
    refusal(send(1), 409)
    assert [send(part).json()["status"] for part in (0, 0, 1)] == ["applied", "duplicate", "applied"]
    assert experiment.get()["decisions"] == 2


def read(tmp_path, text, **config):
    (tmp_path / "past.csv").write_text(text, newline="")
    definition = Definition.first(Config.model_validate({"arms": ["a", "b"], "reward": REVENUE} | config))
    return list(ResultsFile(RowFile(tmp_path / "past.csv"), definition, has_decisions=False).parts(lambda _: None))


@pytest.mark.parametrize(
    "saved",
    [
        "March results\r\n\r\nVariant,Visitors,Conversions,Revenue\r\n"
        'A,"12,000",120,"$1,500.50"\r\nB,"8,000",400,"$9,000.25"\r\n',
        "variant,visitors,converted,revenue\na,12000,120,1500.5\nb,8000,400,9000.25\n",
        "arm;decisions;rewards;reward_sum\nb;8.000;400;9.000,25\n;;;\na;12.000;120;1.500,5\n",
        "arm\tdecisions\trewards\treward sum\na\t12 000\t120\t1500,5\nb\t8 000\t400\t9000,25",
    ],
)
def test_totals_read_the_same_however_they_were_saved(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, TOTALS)


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        ("arm;decisions;rewards\na;12.000;120\n", "could be 12 or 12000"),
        ("arm,decisions,rewards\na,10,11\n", "do not fit"),
        ("arm,decisions,rewards\na,10.5,1\n", "not a count"),
        ("arm,decisions,reward_sum\na,10,55\n", "add 'rewards'"),
        ("arm,decisions,rewards\na,10,1\nTotal,10,1\n", "line 3: arm: 'Total'"),
        ("arm,reward\na,lots\n", "not a number"),
        ("arm,decisions,clicks,conversions\na,10,5,1\n", "both 'conversions' and 'clicks'"),
        ("arm,decisions,clicks\na,10,\n", "empty"),
        ("arm,x\na,1\n", "neither"),
        ("arm,decisions,rewards,revenue\na,1000,30,\n", "empty"),
        ("date,arm,users,conversions\n1.3.2026,a,1000,50\n2.3.2026,a,900,40\n", "'users' looks like a count"),
        ("arm,reward,Count\na,1,30\na,0,970\n", "'Count' looks like a count"),
        ("variant,sessions,revenue\na,1200,34.5\nb,1100,20\n", "'sessions' looks like a count"),
        ("variant,audience,revenue\na,1200,34.5\nb,1100,20\n", "If that is 'audience', pass --column decisions"),
        ("variant,visitors,conversions,sales\na,1200,34,1234.5\n", "If 'sales' is the sum"),
        pytest.param('arm,reward\na,"1\n' + ("a" * 99 + ",1\n") * 2000, "quote left open", id="open-quote"),
        pytest.param("arm,reward,x\n" + "a,1,NO\n" * 2000 + "a,1,SE\n", "line 2002: x is 'SE'", id="late-text"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cause(tmp_path, saved, named):
    with pytest.raises(InputError, match=named):
        read(tmp_path, saved)


def test_a_column_of_text_keeps_its_spelling(tmp_path):
    saved = "arm,reward,country,zip,member,age\na,1,NO,01234,no,NA\na,1,SE,10115,yes,30\na,1,NA,,no,40\n"
    (rows,) = read(tmp_path, saved, policy="linucb")
    assert [row["context"] for row in rows] == [
        {"country": "NO", "zip": "01234", "member": False, "age": None},
        {"country": "SE", "zip": "10115", "member": True, "age": 30},
        {"country": "NA", "zip": None, "member": False, "age": 40},
    ]


def test_every_format_has_the_same_column_names_and_features(tmp_path):
    rows = [{"Variant": "a", "cart": 9.5, "Clicked": 1}, {"Variant": "b", "cart": 20.0, "Clicked": 0}]
    (tmp_path / "past.csv").write_text("Variant,cart,Clicked\na,9.5,1\nb,20,0\n")
    (tmp_path / "past.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "past.parquet")
    for path in tmp_path.iterdir():
        assert [row for _, row in RowFile(path).rows(lambda _: None)] == [
            {"arm": "a", "reward": 1, "context": {"cart": 9.5}},
            {"arm": "b", "reward": 0, "context": {"cart": 20}},
        ]


def test_an_accountants_dash_is_zero(tmp_path):
    assert read(tmp_path, "arm,decisions,rewards,revenue\na,9,0, $-   \n") == read(
        tmp_path, "arm,decisions,rewards\na,9,0"
    )


def test_revenue_beside_a_conversion_is_the_reward(tmp_path):
    saved, plain = "variant,converted,revenue\na,1,49.90\na,0,\n", "arm,reward\na,49.9\na,0\n"
    assert read(tmp_path, saved) == read(tmp_path, plain)


def test_conversions_in_totals_keep_their_zeros_where_silence_is_ignored(tmp_path):
    ((row,),) = read(tmp_path, "arm,decisions,converted\na,100,5\n", reward={"missing": "ignore"})
    assert (row["reward"], row["count"]) == (0.05, 100)


def test_totals_for_each_day_give_no_features_to_a_policy_that_can_do_without(tmp_path):
    with pytest.raises(InputError, match="'sessions' looks like a count"):
        read(tmp_path, "date,arm,sessions,revenue\nMon,a,1000,50\nTue,a,900,40\n", policy="thompson")


def test_revenue_is_not_taken_for_conversions(tmp_path):
    with pytest.raises(InputError, match="revenue does not fit"):
        read(tmp_path, "variant,impressions,revenue\na,1000,$250.00\n", reward={})


def published(header, row):
    return (
        header
        + "\n"
        + "".join(
            row.format(n=n, id=7919 * n % 1000 + 10**6, arm="ab"[n % 2], won=n % 3 == 0, one=int(n % 3 == 0), day=n % 7)
            + "\n"
            for n in range(60)
        )
    )


@pytest.mark.parametrize(
    ("header", "row", "columns", "features"),
    [
        (
            ",user id,test group,converted,most ads hour",
            "{n},{id},{arm},{won},{day}",
            ["arm=test group"],
            ["most ads hour"],
        ),
        (
            "Unnamed: 0,userid,version,rounds,retention_1,retention_7",
            "{n},{id},{arm},{day},{won},{won}",
            ["arm=version", "reward=retention_1", "ignore=retention_7"],
            ["rounds"],
        ),
        (
            "index,timestamp,item_id,click,propensity_score,user_feature_0",
            "{n},2019-11-24,{arm},{one},0.5,f{day}",
            ["arm=item_id", "reward=click", "probability=propensity_score"],
            ["user_feature_0"],
        ),
        ("no;action;Group;Converted;store_id", "{n};x{day};{arm};{one};{day}", ["arm=GROUP"], ["store_id"]),
    ],
)
def test_published_files_load_with_column_and_no_id_becomes_a_feature(tmp_path, header, row, columns, features):
    (tmp_path / "past.csv").write_text(published(header, row))
    rows = [row for _, row in RowFile(tmp_path / "past.csv", Roles.of(DECISIONS, columns)).rows(lambda _: None)]
    assert [(row["arm"], row["reward"]) for row in rows[:4]] == [("a", 1), ("b", 0), ("a", 0), ("b", 1)]
    assert list(rows[0]["context"]) == features


def test_a_missing_role_lists_the_headers_and_shows_the_flag(experiment, service, tmp_path):
    (tmp_path / "past.csv").write_text("Results\n" + published("user id,test group,click", "{id},{arm},{one}"))
    words = ["import", experiment.put(arms=["a", "b"]).name, tmp_path / "past.csv", "--url", service.url]
    for role, header in (("arm", "test group"), ("reward", "click")):
        said = command(*words, fails=True).stderr
        assert "'user id', 'test group', 'click'" in said
        assert f'--column {role}="HEADER"' in said
        words += ["--column", f"{role}={header}"]
    assert "but the columns are" in command(*words, "--column", "time=when", fails=True).stderr
    command(*words)
    assert experiment.get()["arms"]["a"] == {"decisions": 30, "rewards": 10, "reward_sum": 10, "mean": 1 / 3}


def test_an_import_that_stopped_after_any_part_completes(experiment, run_import):
    experiment.put(arms=["a"], policy=TEXTBOOK_LINUCB)
    rows = [{"arm": "a", "reward": 1.0, "context": [n / 4], "count": 1} for n in range(2600)]
    # This is how the id is made. It must never change, or a file that was imported before would count again.
    lines = (orjson.dumps(rows[start : start + 500])[1:-1] + b"\n" for start in range(0, 2600, 500))
    first = {"id": hashlib.sha256(b"".join(lines)).hexdigest(), "rows": rows[:500]}
    experiment.http.post(f"{experiment.path}/import", json=first).raise_for_status()
    run = run_import("arm,reward,context\n" + "".join(f"a,1,{row['context']}\n" for row in rows))
    assert json.loads(run.stdout) == {"imported": 2100, "already_imported": 500}
    assert experiment.get()["decisions"] == 2600


@pytest.mark.parametrize("repeated", [[3], [1, 1, 1], [2, 1]], ids=str)
def test_a_large_request_is_logged_in_frames_and_a_repeat_goes_on_where_it_stopped(clocked, monkeypatch, repeated):
    monkeypatch.setattr(store, "IMPORT_FRAME_BYTES", 7 * 9)  # seven rows of one number
    clocked.put(arms=["a"], policy=TEXTBOOK_LINUCB, reward={"range": [0, 100]})
    rows = [{"arm": "a", "reward": n, "context": [1]} for n in range(30)]
    pack, calls = frames.pack_import, count()

    def fail_at_the_third(results):
        if next(calls) == 2:
            raise ConnectionError
        return pack(results)

    monkeypatch.setattr(frames, "pack_import", fail_at_the_third)
    with pytest.raises(ConnectionError):
        clocked.import_results(id="x", parts=3, rows=rows)
    assert clocked.model.tally.decisions.sum() == 14

    for statuses in ({"applied", "duplicate"}, {"duplicate"}):
        for part, parts in zip(accumulate([0, *repeated]), repeated, strict=False):
            own = rows[10 * part : 10 * (part + parts)]
            assert clocked.import_results(id="x", part=part, parts=parts, rows=own) in statuses
        assert (clocked.model.tally.decisions.sum(), clocked.model.tally.reward_sum.sum()) == (30, sum(range(30)))
