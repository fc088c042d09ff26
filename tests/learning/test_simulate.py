import json

import pytest

from optimist.errors import InputError
from optimist.offline.simulation.labelled import read_labelled
from tests.harness.helpers import command

CLEAN = "size,colour,member,label\n1200.5,red,true,yes\n0.25,blue,false,no\n,red,true,no\n"


def test_it_prints_a_table_and_draws_the_curves(tmp_path):
    plot = tmp_path / "regret.png"
    run = command(
        "simulate", "--rates", "10%,30%", "--policy", "ucb1,uniform", "--decisions", 500, "--runs", 3, "--plot", plot
    )
    assert [line.split()[0] for line in run.stdout.splitlines()[2:4]] == ["ucb1", "uniform"]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_it_plays_a_labelled_csv(tmp_path):
    (tmp_path / "rows.csv").write_text("x,Class\n" + "1,low\n9,high\n" * 100)
    options = ["--label", "class", "--policy", "linucb", "--policy", "linucb:alpha=1", "--runs", 1, "--json"]
    result = json.loads(command("simulate", "--csv", tmp_path / "rows.csv", *options).stdout)
    assert result["decisions"] == 200
    assert result["policies"]["linucb"]["regret"] < 20


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([], "exactly one"),
        (["--rates", "2,4"], "between 0 and 1"),
        (["--rates", "0.1,0.2", "--policy", "linucb"], "needs a context"),
        (["--linear", "3", "--policy", "linucb:alpah=1"], "alpah"),
        (["--csv", "missing.csv"], "No such file"),
    ],
)
def test_a_mistake_is_named(options, named):
    assert named in command("simulate", *options, fails=True).stderr


def read(tmp_path, text):
    (tmp_path / "rows.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labelled(tmp_path / "rows.csv", "label")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace("0.25", "0,25"),
        "Export, 2026\n,,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace(",", " , ").replace("true", "TRUE").replace("label", "Label"),
        CLEAN.replace("1200.5", '"$1,200.50"').replace("0.25", "25%").replace("\n,", "\nN/A,"),
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    problem = read(tmp_path, saved)
    assert problem == read(tmp_path, CLEAN)
    assert problem.contexts[0] == {"size": 1200.5, "colour": "red", "member": True}


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        ("x;label\n1.234;a\n2;b\n", "line 2: x is '1.234', which could be 1.234 or 1234"),
        ("x,label\n1,a\n1,5,b\n", "line 3: it has 3 cells"),
        ("x,label\n1,a\n2,\n", "line 3: label is empty"),
        ("x,X,label\n1,2,a\n", "appears 2 times"),
        ("x,y\n1,a\n", "'label'"),
        ("x,label\n1,a\n", "2 to 1,000"),
        ('x,label\n"1,a\n2,b\n', "line 2: .* quote left open"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_the_cause(tmp_path, saved, named):
    with pytest.raises(InputError, match=named):
        read(tmp_path, saved)
