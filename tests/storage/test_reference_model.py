"""Whatever happens, and in whatever order, the stored totals equal those of a model simple enough to trust."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.harness.caller import Caller
from tests.harness.proxy import LossyProxy
from tests.harness.servers import Service

ARMS = list("abcd")
replicas, arms = st.integers(0, 1), st.sampled_from(ARMS)


@dataclass
class Known:
    arm: str
    counted: bool
    total: float | None = None
    reward_ids: set = field(default_factory=set)


class Machine(RuleBasedStateMachine):
    ids = Bundle("ids")

    def __init__(self, world):
        super().__init__()
        self.world, self.known, self.by_key = world, {}, {}
        name = f"model-{next(world.numbers)}"
        self.callers = [Caller(service.http, name) for service in world.services]

    @initialize(combine=st.sampled_from(["first", "sum", "max"]), contextual=st.booleans())
    def create(self, combine, contextual):
        self.combine, self.fields, self.active = combine, {"context": {"x": 1.5}} if contextual else {}, set(ARMS)
        policy = "linucb" if contextual else "ucb"
        self.callers[0].put(arms=ARMS, policy=policy, reward={"range": [0, None], "combine": combine})

    @rule(
        target=ids,
        on=replicas,
        defer=st.booleans(),
        key=st.none() | st.tuples(st.sampled_from(["unit", "request_id"]), st.integers(0, 2)),
    )
    def choose(self, on, defer, key):
        decision = self.callers[on].choose(defer=defer, **self.fields, **dict([key] if key else []))
        earlier, decision_id = self.by_key.get(key), decision["decision_id"]
        if key and earlier and (key[0] == "request_id" or self.known[earlier].arm in self.active):
            assert decision_id == earlier
        else:
            assert decision_id not in self.known
            assert decision["arm"] in self.active
        self.known.setdefault(decision_id, Known(decision["arm"], counted=False)).counted |= not defer
        self.by_key[key] = decision_id
        return decision_id

    @rule(on=replicas, decision_id=ids)
    def expose(self, on, decision_id):
        known = self.known[decision_id]
        status = self.callers[on].http.post("/expose", json={"decision_id": decision_id}).json()["status"]
        assert status == ("duplicate" if known.counted else "applied")
        known.counted = True

    @rule(on=replicas, decision_id=ids, reward_id=st.integers(0, 3), times=st.integers(1, 2))
    def reward(self, on, decision_id, reward_id, times):
        known, value = self.known[decision_id], 2.0 * reward_id
        for _ in range(times):
            status = self.callers[on].reward({"decision_id": decision_id}, value, reward_id=reward_id)
            if reward_id in known.reward_ids:
                assert status == "duplicate"
            elif self.combine == "first" and known.total is not None:
                assert status == "ignored"
            else:
                assert status == "applied"
                known.total = (sum if self.combine == "sum" else max)([known.total or 0, value])
                known.counted = True
                known.reward_ids.add(reward_id)

    @rule(on=replicas, arm=arms, way=st.sampled_from(["pause", "drop"]))
    def toggle(self, on, arm, way):
        if arm not in self.active:
            self.callers[on].patch(restore=[arm], resume=[arm])
        elif len(self.active) > 1:
            self.callers[on].patch(**{way: [arm]})
        self.active = (self.active ^ {arm}) or self.active

    @rule()
    def lose_a_reply(self):
        self.world.proxy.lose(1)

    @rule(what=st.sampled_from(["scripts", "redis", "service"]))
    def restart(self, what):
        world = self.world
        if what == "scripts":
            world.redis.client.script_flush()
        elif next(world.restarts) % {"redis": 3, "service": 10}[what] == 0:  # each takes a while
            server = world.redis if what == "redis" else world.services[1]
            server.kill()
            server.start()

    @invariant()
    def totals_agree(self):
        expected = {arm: Counter() for arm in ARMS}
        for known in self.known.values():
            expected[known.arm].update(
                decisions=known.counted, rewards=known.total is not None, reward_sum=known.total or 0
            )
        for caller in self.callers:
            for arm, stored in caller.get()["arms"].items():
                assert all(stored[name] == expected[arm][name] for name in ("decisions", "rewards", "reward_sum"))


@pytest.fixture
def world(own_redis):
    with (
        LossyProxy(own_redis.port) as proxy,
        Service(redis_url=proxy.url) as first,
        Service(redis_url=own_redis.url) as second,
    ):
        yield SimpleNamespace(
            redis=own_redis,
            proxy=proxy,
            services=[first, second],
            numbers=itertools.count(),
            restarts=itertools.count(),
        )


@pytest.mark.long
def test_the_totals_always_equal_the_reference_models(world):
    limits = settings(max_examples=20, stateful_step_count=40, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Machine(world), settings=limits)
    assert world.proxy.lost
