"""Whatever units do across windows, overrides and logins, their arms and trials equal those of a simple model."""

from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from optimist.errors import UnknownDecisionError, WindowClosedError
from optimist.stats.history import Kind
from tests.harness.clocked import DAY, ClockedExperiment

ARMS = list("abc")
STICKY_S = 100 * DAY
arms, units = st.sampled_from(ARMS), st.sampled_from(["w", "x", "y", "z"])


@dataclass
class Trial:
    arm: str
    total: float = 0.0


@dataclass
class Person:
    own_arm: str | None = None
    trial: Trial | None = None
    decision_id: str = ""
    decided_at: float = 0.0
    reward_ids: set = field(default_factory=set)


class Machine(RuleBasedStateMachine):
    def __init__(self, redis):
        super().__init__()
        self.experiment = ClockedExperiment(redis.url, "reference-units").__enter__()
        self.experiment.put(
            arms=ARMS, policy="uniform", reward={"range": [None, None], "combine": "sum"}, sticky_s=STICKY_S
        )
        self.people, self.trials, self.active, self.pinned = {}, [], set(ARMS), None

    def teardown(self):
        self.experiment.__exit__()

    @rule(unit=units, previous=st.none() | units, only=st.none() | arms)
    def visit(self, unit, previous, only):
        allowed = self.active & {only} or self.active
        fields = {"unit": unit, "eligible": sorted(allowed), "previous_unit": previous}
        (decision,) = self.experiment.choose([{name: value for name, value in fields.items() if value}])
        if unit not in self.people:
            self.people[unit] = self.people.setdefault(previous or unit, Person())
        person, arm, is_pinned = self.people[unit], decision["arm"], self.pinned in allowed
        assert arm in ({self.pinned} if is_pinned else allowed & {person.own_arm} or allowed)
        if not person.trial or not (person.own_arm or is_pinned):
            person.own_arm, person.trial = None if is_pinned else arm, Trial(arm)
            self.trials.append(person.trial)
        if decision["decision_id"] != person.decision_id:
            person.decision_id, person.decided_at = decision["decision_id"], self.experiment.now

    @rule(unit=units, order=st.integers(0, 3), value=st.sampled_from([29.0, -29.0, 5.0]))
    def reward(self, unit, order, value):
        (answer,) = self.experiment.reward([{"unit": unit, "reward": value, "reward_id": order}])
        person = self.people.get(unit)
        if not person:
            assert isinstance(answer, UnknownDecisionError)
        elif order in person.reward_ids:
            assert answer["status"] == "duplicate"
        elif self.experiment.now > person.decided_at + DAY:
            assert isinstance(answer, WindowClosedError)
        else:
            assert answer["status"] == "applied"
            person.reward_ids.add(order)
            person.trial.total += value

    @rule(days=st.sampled_from([0.4, 1.1]))
    def wait(self, days):
        self.experiment.wait(days * DAY)

    @rule(is_long=st.sampled_from([False, False, False, True]))
    def stay_away(self, is_long):
        if is_long:
            self.experiment.wait(STICKY_S + 2 * DAY)
            self.people.clear()

    @rule(arm=arms)
    def pin_or_unpin(self, arm):
        self.pinned = None if self.pinned or arm not in self.active else arm
        self.experiment.patch(pinned=self.pinned)

    @rule(arm=arms)
    def pause_or_resume(self, arm):
        if arm != self.pinned and self.active != {arm}:
            self.experiment.patch(**{"pause" if arm in self.active else "resume": [arm]})
            self.active ^= {arm}

    @invariant()
    def units_have_their_own_arms(self):
        for unit, person in self.people.items():
            if person.own_arm:
                assert self.experiment.arm_of(unit) == person.own_arm

    @invariant()
    def trials_agree(self):
        cells = self.experiment.model.history.arms(*Kind)
        for slot, arm in enumerate(ARMS):
            totals = [trial.total for trial in self.trials if trial.arm == arm]
            stored = [part[:, slot].sum() for part in (cells.trials, cells.sums, cells.squares)]
            assert stored == pytest.approx([len(totals), sum(totals), sum(total**2 for total in totals)])


def test_arms_and_trials_always_equal_the_reference_models(clocked_redis):
    limits = settings(max_examples=25, stateful_step_count=50, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Machine(clocked_redis), settings=limits)
