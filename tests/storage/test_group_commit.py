"""Traffic over many experiments shares script calls, and is folded in bulk."""

import numpy as np
import pytest

from optimist.decisions.batch import DecisionBatch
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.models.model import Model
from optimist.stats.events import DEFERRED
from optimist.store import frames, snapshot
from optimist.store.ids import Signer
from optimist.store.keys import keys_of
from optimist.store.records import pack_records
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


@pytest.mark.parametrize("settings", [{}, {"half_life_s": 5}], ids=["plain", "fading"])
def test_when_a_worker_flushes_or_reloads_makes_no_difference(settings):
    rng = np.random.default_rng(0)
    definition = Definition.first(Config.model_validate({"arms": ["a", "b", "c"], **settings}))
    lazy, eager = (State("e", Model(definition), Signer("e", b""), 0, 0) for _ in range(2))
    at, counted = 0, 0
    for _ in range(3000):
        at, size = at + int(rng.exponential(20_000)) + 1, int(rng.geometric(0.5))
        flags, halves = (DEFERRED * (rng.random(size) < 0.2)).tolist(), [0.5] * size
        decisions = DecisionBatch(rng.integers(3, size=size).tolist(), halves, halves, halves, [b""] * size, flags, {})
        records = b"".join(pack_records(decisions))
        counted += flags.count(0)
        for state in (lazy, eager):
            state.fold(at, frames.HEADER.pack(b"E", frames.HEADER.size + len(records), 0) + records)
        eager.flush()
        if rng.random() < 0.01:
            eager = State("e", snapshot.unpack("e", snapshot.pack(eager.model, None))[0], eager.signer, at, 0)
    lazy.flush()
    assert lazy.model.tally.decisions.sum() == counted
    for name, array in lazy.model.dump().items():
        np.testing.assert_allclose(array, eager.model.dump()[name], rtol=1e-12, err_msg=name)
