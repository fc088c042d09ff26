import numpy as np
import pytest
from estimators.bandits import gaussian, ips, snips

from optimist.errors import InputError
from optimist.offline.evaluation.evaluator import evaluate
from optimist.offline.evaluation.log import Log
from optimist.offline.files.rows import RowFile
from tests.harness.helpers import command

# The rate of arms a and b for each kind of visitor. The logging policy mostly plays the worse one.
RATES = np.array([[0.6, 0.2], [0.1, 0.4]])


def write_log(path, rows, seed=0, explore=0.2):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(2, size=rows)
    chance_of_b = np.where(kinds == 0, 1 - explore, explore)
    arms = (rng.random(rows) < chance_of_b).astype(int)
    probabilities, rewards = np.where(arms, chance_of_b, 1 - chance_of_b), rng.random(rows) < RATES[kinds, arms]
    lines = (f"k{k},{'ab'[a]},{p:.2f},{r:d}\n" for k, a, p, r in zip(kinds, arms, probabilities, rewards, strict=True))
    path.write_text("kind,arm,probability,reward\n" + "".join(lines))
    return arms, probabilities, rewards


def run(path, policies, missing=None):
    return evaluate(Log(RowFile(path), missing, lambda _: None), policies, 0, lambda _: None).policies


def test_the_estimates_agree_with_vw_estimators(tmp_path):
    logged = write_log(tmp_path / "log.csv", 3000)
    found = run(tmp_path / "log.csv", {"mix": {"name": "uniform", "weights": [3, 1]}})["mix"]
    theirs = {"ips": ips.Estimator(), "snips": snips.Estimator(), "interval": gaussian.Interval()}
    for arm, probability, reward in zip(*logged, strict=True):
        for estimator in theirs.values():
            estimator.add_example(probability, float(reward), [0.75, 0.25][arm])
    assert found["ips"].value == pytest.approx(theirs["ips"].get())
    assert found["snips"].value == pytest.approx(theirs["snips"].get())
    # Theirs is the normal interval. Ours allows on each side for one more row at that end of the reward's range.
    (low, high), one_row = theirs["interval"].get(), (0.75 / 0.2) / 3000
    assert low - 2 * one_row < found["ips"].low < low < high < found["ips"].high < high + 2 * one_row


def test_the_intervals_cover_the_truth(tmp_path):
    covered = []
    for seed in range(40):
        write_log(tmp_path / "log.csv", 800, seed)
        found = run(tmp_path / "log.csv", {"a": "a"})["a"]
        covered.append([each.low < RATES[:, 0].mean() < each.high for each in found.values()])
    assert np.mean(covered, axis=0).min() >= 0.85
    assert found["doubly_robust"].high - found["doubly_robust"].low < found["ips"].high - found["ips"].low


@pytest.mark.parametrize("rated", [(0.8, 0.2), (0.02, 0.1)])
def test_the_intervals_cover_the_truth_where_one_arm_is_rated_more_often(tmp_path, rated):
    means, rated, covered = np.array([0.4, 0.6]), np.array(rated), []
    truths = {"a": 0.4, "b": 0.6, "even": means @ rated / rated.sum()}
    for rng in map(np.random.default_rng, range(30)):
        arms = np.sort(rng.integers(2, size=int(200 / rated.min())))  # as a spreadsheet may have them
        rewards = np.where(rng.random(len(arms)) < rated[arms], rng.binomial(1, means[arms]).astype(str), "")
        lines = (f"{'ab'[arm]},0.5,{reward}\n" for arm, reward in zip(arms, rewards, strict=True))
        (tmp_path / "log.csv").write_text("arm,probability,reward\n" + "".join(lines))
        found = run(tmp_path / "log.csv", {"a": "a", "b": "b", "even": {"name": "uniform"}}, "ignore")
        covered.append([each.low < truths[name] < each.high for name in truths for each in found[name].values()])
    assert np.mean(covered, axis=0).min() >= 0.75
    assert found["b"]["doubly_robust"].high - found["b"]["doubly_robust"].low < 0.3


@pytest.mark.parametrize("columns", [[1], [3], [0, 1]], ids=["arm", "reward", "kind and arm"])
def test_a_sorted_log_gives_what_it_does_in_the_order_of_time(tmp_path, columns):
    write_log(path := tmp_path / "log.csv", 10_000)
    policies = {"a": "a", "b": "b", "linucb": {"name": "linucb"}}
    expected, (heading, *lines) = run(path, policies), path.read_text().splitlines()
    path.write_text("\n".join([heading, *sorted(lines, key=lambda line: [line.split(",")[n] for n in columns])]))
    for name, found in run(path, policies).items():
        tolerance = 0.04 if name == "linucb" else 0.005
        assert found["doubly_robust"].value == pytest.approx(expected[name]["doubly_robust"].value, abs=tolerance)


def test_an_arm_with_no_clicks_is_not_certain_to_earn_nothing(tmp_path):
    (tmp_path / "log.csv").write_text("arm,probability,reward\nb,0.5,1\n" + "a,0.5,0\nb,0.5,0\n" * 40)
    for estimate in run(tmp_path / "log.csv", {"a": "a"})["a"].values():
        assert estimate.low == 0
        assert 0.08 < estimate.high < 0.12


def test_the_intervals_hold_for_many_arms_with_rare_clicks(tmp_path):
    rng = np.random.default_rng(0)
    rows = zip(rng.integers(100, size=30_000), rng.random(30_000) < 0.005, strict=True)
    (tmp_path / "log.csv").write_text("arm,probability,reward\n" + "".join(f"a{a},0.01,{r:d}\n" for a, r in rows))
    found = run(tmp_path / "log.csv", {f"a{arm}": f"a{arm}" for arm in range(100)})
    for estimator in found["a0"]:
        assert np.mean([0 <= arm[estimator].low <= 0.005 <= arm[estimator].high <= 1 for arm in found.values()]) >= 0.93


def test_it_refuses_probabilities_that_the_features_contradict(tmp_path):
    rows = (f"a,0.5,{n % 2},vip\nb,0.5,{n % 10 == 0:d},new\n" for n in range(200))
    (tmp_path / "log.csv").write_text("arm,probability,reward,segment\n" + "".join(rows))
    assert "segment" in command("evaluate", tmp_path / "log.csv", fails=True).stderr


def test_a_policy_that_learns_is_credited_with_what_it_would_learn(tmp_path):
    values = []
    for seed in range(3):  # one log's estimate for `ucb` has a standard error of 0.02
        write_log(tmp_path / "log.csv", 12_000, seed)
        found = run(tmp_path / "log.csv", {"linucb": {"name": "linucb"}, "ucb": {"name": "ucb"}})
        values.append([found[name]["doubly_robust"].value for name in ("linucb", "ucb")])
    assert np.mean(values, axis=0) == pytest.approx([0.5, 0.34], abs=0.04)


def test_a_log_reads_the_same_however_it_was_saved(tmp_path):
    write_log(tmp_path / "log.csv", 500)
    saved = "My log\n\n" + (tmp_path / "log.csv").read_text().replace(",", ";").replace(".", ",").upper()
    (tmp_path / "saved.csv").write_text(saved, newline="\r\n")
    assert run(tmp_path / "saved.csv", {"x": {"name": "uniform"}}) == run(
        tmp_path / "log.csv", {"x": {"name": "uniform"}}
    )


def test_it_refuses_a_log_without_exploration_and_says_what_would_help(tmp_path):
    write_log(tmp_path / "log.csv", 2000, explore=0)
    refused = command("evaluate", tmp_path / "log.csv", "--arm", "a", fails=True)
    assert "no chance of being logged" in refused.stderr
    assert "holdout" in refused.stderr


@pytest.mark.parametrize(
    ("rows", "reason"),
    [("a,0.5,1\nb,0.5,0\n" * 10, "effective rows"), (("a,0.5,1\n" * 9 + "b,0.5,0\n") * 50, "probabilities are wrong")],
    ids=["short", "untrue"],
)
def test_it_refuses_a_log_that_is_too_short_or_untrue(tmp_path, rows, reason):
    (tmp_path / "log.csv").write_text("arm,probability,reward\n" + rows)
    assert reason in run(tmp_path / "log.csv", {"a": "a"})["a"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("arm,reward\na,1\n", "no 'probability'"),
        ("arm,probability,converted,revenue\na,0.5,1,50\n", "--column reward="),
        ("arm,probability,reward\na,0,1\n", "line 2: probability is 0"),
        ("arm,probability,reward\na,0.5,\n", "--missing"),
        ("arm,probability,reward,reason\na,1,1,pinned\n", "1 were pinned"),
        ('arm,probability,reward,context\na,0.5,1,[1]\na,0.5,1,"[1,2]"\n', "line 3: context has a list of 2"),
        ("arm,probability,reward\nb,0.5,1\n", "never shows 'a'"),
    ],
)
def test_a_bad_log_is_refused_with_the_cause(tmp_path, text, named):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=named):
        run(tmp_path / "log.csv", {"a": "a"})
