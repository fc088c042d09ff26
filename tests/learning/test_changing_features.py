"""Features and catalogues that change, and features in the forms that apps have them in."""

import numpy as np
import pytest

from loadtests.learning import catalogues
from optimist.experiments.config import Config
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.schema.requests import ChooseRequest
from optimist.schema.validation import parsed
from optimist.stats import sparse
from optimist.store import snapshot
from tests.harness.helpers import command


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class Player:
    """Plays an experiment in memory, 20 requests a second. Rewards take `delay` seconds on average."""

    def __init__(self, policy="linucb", delay=0, **config):
        self.experiment = LocalExperiment(Config.model_validate({"policy": policy, **config}), np.random.default_rng(0))
        self.now, self.delay, self.due, self.rng = 0, delay, {}, np.random.default_rng(1)

    @property
    def learner(self):
        return self.experiment.model.learner

    def play(self, requests, reward_of, batch=20):
        """Return what each request earned. `reward_of` takes it and the id of its arm, and gives None for silence."""
        requests, earned = [parsed(ChooseRequest, PLAIN | request) for request in requests], []
        for start in range(0, len(requests), batch):
            self.now += 1
            checked = self.experiment.validate(requests[start : start + batch])
            decisions = self.experiment.decide(self.now, checked)
            self.experiment.record(self.now, decisions)
            for request, each, decision in zip(requests[start:], checked, decisions, strict=False):
                reward = reward_of(request, each.actions.ids[decision.arm])
                earned.append(reward or 0)
                if reward:
                    self.due.setdefault(self.now + int(self.rng.exponential(self.delay)), []).append(
                        (decision, self.now, float(reward))
                    )
            if rewards := self.due.pop(self.now, None):
                self.experiment.reward(self.now + 0.01, rewards)
        return np.array(earned, float)

    def right(self, contexts, best):
        """Return whether each context got its best arm, which pays 1."""
        return self.play([{"context": c} for c in contexts], lambda request, arm: arm == best(request["context"]))


def two_arms(**options):
    return Player(arms=["a", "b"], **options)


def offers(ids, count, **fields):
    return [{"actions": [{"id": each} for each in ids], **fields}] * count


def features_of(request, arm):
    return next(action["features"] for action in request["actions"] if action["id"] == arm)


@pytest.mark.parametrize("policy", ["linucb", "thompson"])
def test_new_items_are_learned_however_many_came_before(rng, policy):
    player, context = Player(policy), {"context": {"mobile": True}}
    player.play(offers(map(str, range(40)), 1200, **context), lambda *_: rng.random() < 0.1)
    assert player.play(offers(["pays", "never"], 600, **context), lambda _, arm: arm == "pays")[200:].mean() > 0.95


def test_a_new_item_is_tried_beside_one_that_is_far_above_the_rest(rng):
    player, rates = Player(), dict.fromkeys("abcdefgh", 0.05) | {"best": 0.5}
    player.play(offers(rates, 1200), lambda _, arm: rng.random() < rates[arm])
    rates["new"] = 1
    assert player.play(offers(rates, 600), lambda _, arm: rng.random() < rates[arm])[200:].mean() > 0.95


def test_two_actions_with_the_same_vector_have_their_own_merit():
    requests = [{"actions": [{"id": each, "features": [0.3, 1]} for each in ("pays", "never")]}] * 600
    assert Player().play(requests, lambda _, arm: arm == "pays")[200:].mean() > 0.95


@pytest.mark.parametrize(
    ("reward", "good", "poor"),
    [
        ({"range": [0, None]}, ([0, 80], [0.9, 0.1]), ([0, 20], [0.9, 0.1])),
        ({"range": [-1, 1]}, ([0, 1, -1], [0.9, 0.05, 0.05]), ([0, 1, -1], [0.75, 0.05, 0.2])),
        ({"range": [None, 0]}, ([-180, -220], [0.5, 0.5]), ([-200, -260], [0.5, 0.5])),
        ({"range": [1, 5], "missing": "ignore"}, ([0, 3, 5], [0.9, 0.03, 0.07]), ([0, 2, 4], [0.9, 0.05, 0.05])),
    ],
    ids=["revenue", "thumbs", "latency", "ratings"],
)
def test_items_are_learned_from_every_kind_of_reward(rng, reward, good, poor):
    shown = []

    def reward_of(_, arm):
        shown.append(arm)
        values, chances = good if arm == "good" else poor
        return rng.choice(values, p=chances)

    Player(reward=reward).play(offers(["good", "x", "y"], 6000, context={"mobile": True}), reward_of, batch=50)
    assert shown[3000:].count("good") > 2400


def test_a_new_item_is_not_taken_for_poor_while_its_rewards_are_on_their_way(rng):
    player = Player(delay=30)
    player.play(offers(["old"], 4000), lambda *_: rng.random() < 0.3)
    player.play(offers(["new"], 200), lambda *_: rng.random() < 0.3)
    (checked,) = player.experiment.validate([PLAIN | offers(["old", "new"], 1)[0]])
    old, new = player.learner.means([checked], player.now)[0]
    assert new > 0.4 * old  # it would be 0.15 of it if pending rewards counted as 0


def test_an_id_that_is_reused_with_other_features_does_not_hide_them(rng):
    def offer():
        return {"actions": [{"id": f"slot{n}", "features": {"kind": str(k)}} for n, k in enumerate(rng.permutation(3))]}

    earned = Player().play([offer() for _ in range(2000)], lambda r, arm: features_of(r, arm)["kind"] == "0")
    assert earned[-500:].mean() > 0.97


def test_hours_that_arrive_in_clock_order_are_learned(rng):
    def best(context):
        return "ab"[context["hour"] >= 18]

    player = two_arms()
    player.right([{"hour": hour} for hour in [9] * 1100 + np.repeat(range(10, 24), 100).tolist()], best)
    assert player.right([{"hour": hour} for hour in rng.integers(9, 24, 500).tolist()], best).mean() > 0.95


def test_prices_that_move_to_another_range_are_soon_ranked_again(rng):
    def offer(low):
        return {"actions": [{"id": str(rng.random()), "features": {"price": low + 100 * rng.random()}} for _ in "ab"]}

    def is_cheaper(request, arm):
        return features_of(request, arm)["price"] == min(each["features"]["price"] for each in request["actions"])

    player = Player()
    player.play([offer(0) for _ in range(1500)], is_cheaper)
    assert player.play([offer(100) for _ in range(1500)], is_cheaper)[500:].mean() > 0.9


def test_a_number_that_grows_for_ever_needs_few_columns(rng):
    player = two_arms()
    player.right([{"time": 1.7e9 + 10.5 * n} for n in range(20_000)], lambda _: "a")
    assert player.learner.dimensions < 25


def test_a_feature_that_looked_like_an_id_can_turn_out_to_matter(rng):
    def best(context):
        return "ab"[context["city"] == "Oslo"]

    player = two_arms()
    player.right([{"city": str(rng.random())} for _ in range(1500)], best)
    cities = [{"city": "Oslo" if n % 2 else str(rng.random())} for n in range(1000)]
    assert player.right(cities, best)[500:].mean() > 0.95


@pytest.mark.parametrize("kind", [str, float])
def test_a_late_feature_gets_its_chance_beside_many_others(rng, kind):
    def request(late):
        context = {f"n{n}": rng.random() for n in range(4)} | {f"c{n}": str(rng.integers(20)) for n in range(2)}
        actions = [{"id": each, "features": {"kind": each}} for each in "01"]
        return {"context": context | {"late": late}, "actions": actions}

    player = Player()
    player.play([request(None) for _ in range(1500)], lambda *_: rng.random() < 0.5)
    later = [request(kind(rng.integers(2))) for _ in range(1500)]
    assert player.play(later, lambda r, arm: int(arm) == int(r["context"]["late"]))[-500:].mean() > 0.95


def test_the_data_decides_that_an_integer_is_an_id(rng):
    contexts = [{"placement": number} for number in rng.integers(100, 112, 1500).tolist()]
    assert two_arms().right(contexts, lambda c: "ab"[int(c["placement"]) % 2])[-500:].mean() > 0.97


def test_imported_integer_ids_are_learned(experiment, service, tmp_path, rng):
    rows = zip(rng.integers(2, size=2400), rng.integers(100, 112, 2400), strict=True)
    lines = "".join(f'{"ab"[arm]},{arm == place % 2:d},"{place}"\n' for arm, place in rows)
    (tmp_path / "past.csv").write_text("arm,reward,placement\n" + lines)
    command(
        "import", experiment.put(arms=["a", "b"], policy="linucb").name, tmp_path / "past.csv", "--url", service.url
    )
    decisions = experiment.choose_many({"context": {"placement": place}} for place in range(100, 112))
    assert [decision["arm"] for decision in decisions] == ["a", "b"] * 6


def test_more_categories_than_there_are_columns_are_all_learned(rng):
    contexts = [{"zip": f"z{number}"} for number in rng.integers(400, size=12_000)]
    assert two_arms().right(contexts, lambda c: "ab"[int(c["zip"][1:]) % 2])[-2000:].mean() > 0.95


def test_a_word_in_free_text_can_decide(rng):
    contexts = [{"title": f"Story {n}: {rng.choice(['Football', 'Budget'])} news"} for n in range(1000)]
    assert two_arms().right(contexts, lambda c: "ab"["Football" in c["title"]])[-500:].mean() > 0.97


def test_nested_features_and_vectors_are_used_named_and_logged_as_sent(experiment, service, rng):
    contexts = [
        {"org": {"tier": str(rng.choice(["gold", "free"]))}, "title": rng.random(3).tolist()} for _ in range(300)
    ]
    experiment.put(arms=["gold", "free"], policy="linucb")
    for start in range(0, 300, 20):
        decisions = experiment.choose_many({"context": context} for context in contexts[start : start + 20])
        experiment.reward_many(
            decisions, [d["arm"] == c["org"]["tier"] for d, c in zip(decisions, contexts[start:], strict=False)]
        )
    for tier in ("gold", "free"):
        body = {"context": {"targetingKey": tier, "org": {"tier": tier}, "title": [0.5] * 3}}
        assert service.http.post(f"/ofrep/v1/evaluate/flags/{experiment.name}", json=body).json()["variant"] == tier
    model = experiment.get("/model")
    assert {"(intercept)", "org.tier=gold", "org.tier=free", "title[2]"} <= set(model["features"])
    assert model["importance"][0]["feature"] == "org.tier"
    assert model["importance"][0]["share"] > 0.9
    assert experiment.get("/log?limit=1")["context"] == contexts[0]


def topics(rng, length, count=4):
    """Returns a function that draws an embedding near one of some topics."""
    centres = rng.normal(size=(count, length))
    return lambda topic: ((centres[topic] + rng.normal(size=length)) / (2 * length) ** 0.5).tolist()


@pytest.mark.parametrize("features", [None, {"vendor": "v", "price": 3}], ids=["bare", "named"])
def test_features_of_arms_do_no_harm_beside_a_long_context(rng, features):
    near, kinds = topics(rng, 384), rng.integers(4, size=800).tolist()
    player, expected = Player(arms=[{"id": str(n), "features": features} for n in range(4)]), iter(kinds)
    earned = player.play([{"context": near(kind)} for kind in kinds], lambda _, arm: int(arm) == next(expected))
    assert earned[-300:].mean() > 0.95


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.long
def test_the_dot_product_of_two_long_embeddings_ranks_items_that_are_never_seen_twice(rng, is_named):
    near, kinds = topics(rng, 1536, 40), rng.integers(40, size=400).tolist()

    def features(kind):
        return {"embedding": near(kind % 40), "language": "en"} if is_named else near(kind % 40)

    requests = [
        {"context": features(kind), "actions": [{"id": f"{n}-{k}", "features": features(kind + k)} for k in range(3)]}
        for n, kind in enumerate(kinds)
    ]
    player = Player()
    assert player.play(requests, lambda _, arm: arm.endswith("-0"))[-200:].mean() > 0.95
    assert player.learner.statistics().importance[0].feature == (
        "embedding · embedding" if is_named else "context · features"
    )


@pytest.mark.parametrize("trouble", ["another vector", "another scale"])
@pytest.mark.long
def test_a_dot_product_is_found_despite(rng, trouble):
    def request(number):
        context = {
            "taste": (rng.normal(size=32) * (1000 if trouble == "another scale" and number < 1200 else 1)).tolist()
        }
        names = ["text", "image"] if trouble == "another vector" else ["text"]
        features = [{name: rng.normal(size=32).tolist() for name in names} for _ in range(3)]
        return {"context": context, "actions": [{"id": f"{number}-{n}", "features": f} for n, f in enumerate(features)]}

    def is_best(request, arm):
        return (
            arm
            == max(request["actions"], key=lambda a: np.dot(a["features"]["text"], request["context"]["taste"]))["id"]
        )

    assert Player().play(list(map(request, range(2400))), is_best, batch=100)[-500:].mean() > 0.75


def test_an_item_depends_on_a_number_that_varies_little_beside_its_size(rng):
    requests = [offers("ab", 1, context={"latitude": 52 + rng.random() / 2})[0] for _ in range(2000)]
    assert Player().play(requests, lambda r, arm: arm == "ab"[r["context"]["latitude"] > 52.3])[-500:].mean() > 0.85


def test_a_catalogue_recovers_when_the_winner_of_each_context_changes(rng):
    player, requests = Player(), [offers("ab", 1, context={"mobile": bool(n % 2)})[0] for n in range(3000)]
    for winners in ("ab", "ba"):
        rates = {(winners[n], bool(n)): 0.7 for n in (0, 1)}
        earned = player.play(
            requests, lambda r, arm, rates=rates: rng.random() < rates.get((arm, r["context"]["mobile"]), 0.1), 50
        )
        assert earned[-1000:].mean() > 0.6


@pytest.mark.parametrize(
    "value_of",
    [lambda n: 1234567890123456780 + n, lambda n: [7, 100 + n, 3][: 2 + n % 3 // 2], lambda n: "so " * 99 + f"\nw{n}"],
    ids=["64 bits", "in a list", "late in a text"],
)
def test_ids_are_learned_however_they_come(rng, value_of):
    numbers = rng.integers(6, size=800).tolist()
    winners = iter(numbers)
    assert (
        two_arms().right([{"id": value_of(n)} for n in numbers], lambda _: "ab"[next(winners) % 2])[-300:].mean() > 0.95
    )


def test_an_embedding_of_the_context_chooses_among_bare_ids(rng):
    near, kinds = topics(rng, 4096), rng.integers(4, size=800).tolist()
    requests, expected = [offers("0123", 1, context={"text": near(kind)})[0] for kind in kinds], iter(kinds)
    assert Player().play(requests, lambda _, arm: int(arm) == next(expected))[-200:].mean() > 0.9


@pytest.mark.parametrize("context", [{"kind": "x"}, [1.0, 0.5]], ids=["named", "list"])
@pytest.mark.parametrize(
    "config", [{"policy": "linucb"}, {"policy": "thompson", "arms": ["a", "b"]}], ids=["actions", "arms"]
)
def test_a_context_may_first_come_after_requests_without_one(experiment, replica, config, context):
    fields = {} if "arms" in config else offers("ab", 1)[0]
    before = experiment.put(**config).choose_many([fields] * 100)
    after = experiment.on(replica).choose_many([fields | {"context": context}, fields] * 50)
    assert {each["status"] for each in experiment.reward_many(before + after, [1] * 200)} == {"applied"}
    assert experiment.get()["decisions"] == 200
    assert len(experiment.get("/model")["features"]) > 1
    assert experiment.get("/model") == experiment.on(replica).get("/model")
    assert experiment.get("/log?limit=1")["context"] is None


@pytest.mark.parametrize("as_actions", [False, True])
@pytest.mark.long
def test_after_a_swap_old_evidence_gives_way_without_a_half_life(rng, as_actions):
    def earned_after_swap():
        player, request = Player() if as_actions else two_arms(), offers("ab", 1)[0] if as_actions else {}
        requests = [request | {"context": {"mobile": bool(n % 2)}} for n in range(15_000)]
        player.play(requests, lambda _, arm: rng.random() < {"a": 0.06, "b": 0.03}[arm], batch=100)
        shown = []
        player.play(requests, lambda _, arm: shown.append(arm) or rng.random() < {"a": 0.03, "b": 0.06}[arm], batch=100)
        return 0.03 + 0.03 * shown.count("b") / len(shown)

    assert np.mean([earned_after_swap() for _ in range(3)]) > 0.048  # 0.037 if change goes unnoticed


@pytest.mark.parametrize(
    ("policy", "context"),
    [
        ("linucb", {"tags": list(map(str, range(200)))}),
        ({"name": "linucb", "alpha": 1}, {"tags": list(map(str, range(40)))}),
    ],
    ids=["default", "textbook"],
)
def test_a_feature_that_has_no_room_is_named(experiment, policy, context):
    experiment.put(policy=policy)
    for _ in range(4):
        experiment.choose_many(offers("ab", 30, context=context | {"country": "DE"}))
    (finding,) = experiment.get("/report")["health"]
    assert finding["code"] == "features_left_out"
    assert "“tags”" in finding["message"]
    assert "country" not in finding["message"]


def test_an_arm_that_is_added_and_dropped_at_once_leaves_no_trace(clocked):
    clocked.put(arms=["a", "b"]).choose(100)
    clocked.patch(add=["c"])
    clocked.patch(drop=["c"])
    assert clocked.model.new_arms == []
    clocked.patch(restore=["c"])
    assert clocked.model.new_arms == [2]


def test_items_that_are_no_longer_offered_make_room_and_a_snapshot_carries_on_alike(rng, monkeypatch):
    monkeypatch.setattr(sparse, "MAX_CELLS", 1023)
    player, sizes = Player(), []
    for day in range(6):
        player.play([offers([f"{day}-{n}"], 1)[0] for n in range(1000)], lambda *_: rng.random() < 0.1, batch=100)
        earned = player.play(offers([f"pays-{day}", f"never-{day}"], 200), lambda _, arm: arm.startswith("pays"))
        sizes.append(len(player.experiment.model.dump()["evidence.sparse.model.cells.keys"]))
        assert earned[100:].mean() > 0.9
    assert max(sizes) <= 1023

    twin = Player()
    twin.now, stored = player.now, snapshot.pack(player.experiment.model, None)
    twin.experiment = LocalExperiment(None, np.random.default_rng(1), snapshot.unpack("twin", stored)[0])
    player.experiment = LocalExperiment(None, np.random.default_rng(1), player.experiment.model)
    for each in (player, twin):
        each.play([offers([f"x{n}", "pays-5"], 1)[0] for n in range(1000)], lambda _, arm: arm[-1] == "5", batch=100)
    assert snapshot.pack(twin.experiment.model, None) == snapshot.pack(player.experiment.model, None)


def test_tastes_are_found_and_named():
    world, learner = catalogues.Tastes(0), catalogues.InMemory(0)
    assert catalogues.regret(learner, world, 15_000) < 0.8 * catalogues.regret(catalogues.Uniform(0), world, 15_000)
    names = [each.feature for each in learner.experiment.model.learner.statistics().importance]
    assert set(names[:2]) == {"category", "segment"}
