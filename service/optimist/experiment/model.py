"""An experiment's state as a pure fold over its log. The service and the simulator both run this one."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from optimist import limits
from optimist.arrays import Ints
from optimist.experiment.contextual import Contextual
from optimist.experiment.definition import Definition
from optimist.experiment.menu import Menu
from optimist.features.space import Space, action_ids
from optimist.stats.events import Decisions, Rewards
from optimist.stats.evidence import Evidence
from optimist.stats.tally import Tally
from optimist.stored import Stored

OTHER_ACTIONS = "(other)"
TRIAL_REWARDS = 30


class Model(Stored):
    STORED = ("tally", "evidence", "contextual", "_action_slots", "newcomers")

    def __init__(self, definition: Definition) -> None:
        self.tally = Tally()
        self.evidence = Evidence(definition.config.reward)
        self.contextual: Contextual | None = None
        self.space: Space | None = None
        self._action_slots: dict[str, int] = {}  # requests' actions, in order of first choice
        self.newcomers: list[int] = []  # arms that were added mid-run, and are still on trial
        self.define(0.0, definition)

    @classmethod
    def from_snapshot(cls, definition: Definition, arrays: Mapping[str, NDArray[Any]]) -> Self:
        model = cls(definition)
        model.restore(arrays)
        return model

    @property
    def brings_actions(self) -> bool:
        return bool(self.definition.shape and self.definition.shape.brings_actions)

    @property
    def names(self) -> list[str]:
        """The arm or action in each slot of the statistics."""
        return list(self._action_slots) if self.brings_actions else self.definition.slots

    def define(self, at: float, definition: Definition) -> None:
        self.definition, config = definition, definition.config
        if definition.shape and not self.space:  # the shape is fixed before the first decision
            self.tally, self.evidence = Tally(), Evidence(config.reward)
            self.space = Space(definition.shape, intercept=config.policy.has_intercept)
            self.contextual = Contextual(self.space, self.evidence, config.policy)
        self.evidence.reward = config.reward
        self.evidence.forgetting.set_half_life(at, config.half_life_s)
        self.evidence.advance(at)
        self.menu = Menu.of_arms(definition, self.space)
        if self.tally.decisions.any() and not self.brings_actions:
            self.newcomers += range(len(self.tally.decisions), len(definition.slots))
        self._grow()
        if self.space and self.contextual:
            self.space.make_room_for(len(definition.slots))
            self.contextual.define(at, config.policy, self.menu.features)

    def add_decisions(self, at: float, decisions: Decisions) -> None:
        if self.brings_actions:
            decisions.slots = self._slots_of(decisions.payloads)
        self.tally.add_decisions(decisions)
        self.evidence.advance(at)
        if self.contextual:
            self.contextual.add_decisions(at, decisions)
        else:
            self.evidence.add_decisions(at, decisions.slots, None)
        if self.newcomers:
            self._promote(at)

    def add_rewards(self, at: float, rewards: Rewards) -> None:
        if self.brings_actions:
            rewards.slots = self._slots_of(rewards.payloads)
        self.tally.add_rewards(rewards)
        self.evidence.advance(at)
        rewards = self.evidence.sizes.admit(rewards, damped=self.definition.config.policy.calibrates)
        if self.contextual:
            self.contextual.add_rewards(at, rewards)
        else:
            self.evidence.add_rewards(at, rewards, None)

    def _promote(self, at: float) -> None:
        """A new arm's trial ends when enough of its outcomes are known, or it has caught up with the others."""
        _, outcomes, pooled = self.evidence.beliefs(at)
        enough = min(TRIAL_REWARDS * pooled.rarity, np.delete(outcomes, self.newcomers).max())
        self.newcomers = [slot for slot in self.newcomers if outcomes[slot] < enough]

    def _slots_of(self, payloads: list[bytes]) -> Ints:
        """Action ids are unbounded, so only the first few get totals of their own."""
        slots = self._action_slots
        found = []
        for name in action_ids(payloads):
            has_own = name in slots or len(slots) < limits.COUNTED_ACTIONS
            found.append(slots.setdefault(name if has_own else OTHER_ACTIONS, len(slots)))
        if len(slots) > len(self.tally.decisions):
            self._grow()
        return np.array(found, np.intp)

    def _grow(self) -> None:
        self.tally.grow(len(self.names))
        self.evidence.grow(len(self.names))
