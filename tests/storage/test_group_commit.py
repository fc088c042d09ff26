"""Traffic over many experiments shares script calls, and is folded in bulk."""

import time
import tracemalloc

import numpy as np
import pytest

from optimist.decisions.batch import DecisionBatch
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.features.schema import FeatureSchema
from optimist.models.model import Model
from optimist.stats.events import DEFERRED
from optimist.store import frames, snapshot
from optimist.store.fold import fold
from optimist.store.ids import Signer
from optimist.store.keys import keys_of
from optimist.store.records import flagged, pack_records
from optimist.store.state import State
from tests.harness.caller import Caller
from tests.harness.helpers import at_once
from tests.harness.servers import Service


def choose_each(service, names, **fields):
    requests = [{"experiment": name, **fields} for name in names]
    return service.http.post("/choose/batch", json={"requests": requests}).json()["results"]


def test_experiments_that_share_commits_keep_their_own_totals(new_experiment, service, replica):
    callers = [new_experiment().put(arms=[f"{n}-a", f"{n}-b"]) for n in range(12)]
    names = [caller.name for caller in callers]
    for caller in callers:
        caller.choose_many(500)

    def visit(number):
        server = (service, replica)[number % 2]
        decisions = choose_each(server, names, **({"unit": number} if number % 3 else {}))
        assert [decision["arm"].split("-")[0] for decision in decisions] == list(map(str, range(12)))
        if number % 10 == 0:
            rewards = [{"decision_id": d["decision_id"], "reward": n / 16} for n, d in enumerate(decisions)]
            results = server.http.post("/reward/batch", json={"requests": rewards}).json()["results"]
            assert results == [{"status": "applied"}] * 12

    at_once(visit, range(100), 8)
    for n, caller in enumerate(callers):
        summary = caller.get()
        assert summary["decisions"] == 600
        assert sum(arm["reward_sum"] for arm in summary["arms"].values()) == 10 * n / 16
        assert caller.on(replica).get("/trend") == caller.get("/trend")


@pytest.mark.parametrize("damage", [("SET", "log", "junk"), ("HSET", "meta", "head", "x"), ("DEL", "meta")], ids=str)
def test_damage_to_one_in_a_group_neither_loses_nor_doubles_the_others(own_redis, damage):
    with Service(redis_url=own_redis.url) as service:
        callers = [Caller(service.http, f"e{n}").put(arms=["a"]) for n in range(9)]
        names = [caller.name for caller in callers]
        for _ in range(20):
            choose_each(service, names)
        for name in names[1::2]:
            own_redis.client.execute_command(damage[0], f"optimist:{{{name}}}:{damage[1]}", *damage[2:])
        for _ in range(3):
            assert ["error" in result for result in choose_each(service, names)] == [n % 2 == 1 for n in range(9)]
        assert [caller.get()["decisions"] for caller in callers[::2]] == [23] * 5


def test_a_group_commit_that_fails_midway_counts_nothing_twice(own_redis):
    with Service(redis_url=own_redis.url) as service:
        callers = [Caller(service.http, f"e{n}").put(arms=["a"]) for n in range(6)]
        names = [caller.name for caller in callers]
        choose_each(service, names)
        for name in names[1:]:
            own_redis.client.set(keys_of(name).units_due, "junk")
        assert ["error" in result for result in choose_each(service, names, unit="u")] == [False] + [True] * 5
        assert [caller.get()["decisions"] for caller in callers] == [2] + [1] * 5


@pytest.mark.parametrize(
    "settings",
    [{}, {"half_life_s": 5}, {"policy": "linucb"}, {"policy": "ucb1"}],
    ids=["plain", "fading", "linear", "textbook"],
)
def test_when_a_worker_reads_or_reloads_makes_no_difference(settings):
    rng, is_linear = np.random.default_rng(0), settings.get("policy") == "linucb"
    definition = Definition.first(Config.model_validate({"arms": ["a", "b", "c"], **settings}))
    if is_linear:
        definition = definition.with_schema(FeatureSchema(context=1, action=None, brings_actions=False))
    quiet, busy = (State("e", Model(definition), Signer("e", b""), 0, 0) for _ in range(2))
    log, at, counted, rewards, lags = [], 0, 0, [], []
    for _ in range(1500):
        at, size = at + int(rng.exponential(rng.choice([20_000] * 50 + [10**6]))) + 1, int(rng.geometric(0.5))
        flags, halves = (DEFERRED * (rng.random(size) < 0.2)).tolist(), [0.5] * size
        payloads = [rng.random(int(is_linear)).tobytes() for _ in flags]
        records = pack_records(DecisionBatch(rng.integers(3, size=size).tolist(), *[halves] * 3, payloads, flags, {}))
        log.append((at, frames.pack_events(records, rewards)))
        counted, rewards = counted + flags.count(0), [(records[0], at, 1.0)] * (not flags[0] and rng.random() < 0.3)
        for state in (quiet, busy):
            state.fold(*log[-1])
        folded = quiet.model.tally.decisions.sum()
        lags.append(counted - folded)
        assert lags[-1] <= max(0.02 * folded, 2 * folded**0.5)
        waited = at - min([each for each, _ in log[-300:] if each > quiet.folded], default=at)
        assert waited < (10**7 if lags[-1] <= 0.02 * folded else 10**6)
        if rng.random() < 0.05:
            busy.pass_time(at)
            assert busy.exact().model.tally.decisions.sum() == counted
        if rng.random() < 0.01:
            busy = State("e", snapshot.unpack("e", snapshot.pack(busy.model, None))[0], busy.signer, busy.folded, 0)
            for entry in [entry for entry in log if entry[0] > busy.position]:
                busy.fold(*entry)
    assert snapshot.pack(quiet.exact().model, None) == snapshot.pack(busy.exact().model, None)
    assert any(lags) == (settings.get("policy") != "ucb1")


@pytest.mark.parametrize("policy", ["ucb", "linucb"])
def test_an_explanation_has_the_latest_reward_though_it_waits_to_be_folded(clocked, policy):
    fields = {"context": [1]} if policy == "linucb" else {}
    decisions = clocked.put(arms=["a"], policy=policy).choose([fields] * 2000)
    *earlier, last = [{"decision_id": decision["decision_id"]} for decision in decisions[::2]]
    clocked.reward(earlier)
    means = []
    for rewards in ([], [last]):
        clocked.reward(rewards)
        means.append(clocked.choose([fields | {"explain": True, "defer": True}])[0]["scores"]["a"]["mean"])
    assert means[1] - means[0] == pytest.approx(1 / 2000, rel=0.2)


def test_frames_do_not_wait_on_once_traffic_stops(clocked):
    clocked.put(arms=["a"]).choose(1000)
    clocked.wait(11)
    clocked.choose(30)
    assert clocked.deciding_model.tally.decisions.sum() < 1030
    time.sleep(1.05)
    clocked.survey()
    assert clocked.deciding_model.tally.decisions.sum() == 1030


@pytest.mark.parametrize(("window_s", "lag_s"), [(86_400, 10), (500, 5), (10, 1)])
def test_events_wait_longer_than_a_second_only_while_they_are_few(window_s, lag_s):
    definition = Definition.first(Config.model_validate({"arms": ["a"], "reward": {"window_s": window_s}}))
    state = State("e", Model(definition), Signer("e", b""), 0, 0)
    (record,) = pack_records(DecisionBatch([0], [1.0], [0.0], [0.0], [b""], [0], {}))

    def folded_after(seconds, decisions):
        state.fold(round(seconds * 1e6), frames.pack_events([record] * decisions))
        return state.model.tally.decisions.sum()

    assert folded_after(100, 1000) == folded_after(200, 1) == folded_after(199.9 + lag_s, 1) == 1000
    assert folded_after(200 + lag_s, 1) == 1002
    assert folded_after(201.5 + lag_s, 30) == 1003  # a burst does not join a cohort that is over a second old


def test_a_decider_that_is_kept_between_batches_sees_each_fold(clocked):
    request = [{"context": [1.0]}]
    clocked.put(arms=["a", "b"], policy="linucb")
    for arm in "ab":
        for _ in range(20):
            clocked.choose(request)
        decisions = clocked.choose([request[0] | {"eligible": [arm]}] * 200)
        if arm == "b":
            clocked.reward([{"decision_id": decision["decision_id"]} for decision in decisions])
    assert {clocked.choose(request)[0]["arm"] for _ in range(10)} == {"b"}


@pytest.mark.parametrize("cohorts", [0, 5, 7, 25, 100])
def test_a_model_takes_room_for_cohorts_as_they_open_and_reloads_at_any_age(cohorts):
    schema = FeatureSchema(context=32, action=None, brings_actions=False)
    config = Config.model_validate({"arms": list("abcdefghij"), "policy": {"name": "linucb", "alpha": 1}})
    tracemalloc.start()
    model = Model(Definition.first(config).with_schema(schema))
    assert tracemalloc.get_traced_memory()[0] < 400_000  # with all 96 rows it takes 650,000
    tracemalloc.stop()

    (record,) = pack_records(DecisionBatch([0], [1.0], [0.0], [0.0], [bytes(256)], [0], {}))
    for at in range(cohorts):
        fold(model, at + 1, frames.pack_events([flagged(record, DEFERRED)]))  # rows of zeros, which are not stored
    reloaded = snapshot.unpack("e", snapshot.pack(model, None))[0]
    for each in (model, reloaded):
        fold(each, 1000, frames.pack_events([record], [(record, cohorts, 1.0)]))
    assert snapshot.pack(model, None) == snapshot.pack(reloaded, None)
