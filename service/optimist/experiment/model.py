"""An experiment's state as a pure fold over its log. The service and the simulator both run this one."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from optimist import limits
from optimist.arrays import Floats, Ints
from optimist.experiment.definition import Definition
from optimist.experiment.menu import Menu
from optimist.features.space import Space, action_ids
from optimist.stats.events import Decisions, Rewards
from optimist.stats.evidence import Evidence
from optimist.stats.linear import Linear
from optimist.stats.stored import Arrays, Stored
from optimist.stats.tally import Tally

OTHER_ACTIONS = "(other)"


class Model(Stored):
    STORED = ("tally", "evidence")

    def __init__(self, definition: Definition) -> None:
        self.tally = Tally()
        self.evidence = Evidence(definition.config.reward, None)
        self.space: Space | None = None
        self._action_slots: dict[str, int] = {}  # requests' actions, in order of first choice
        self.define(definition)

    @property
    def brings_actions(self) -> bool:
        return bool(self.definition.shape and self.definition.shape.brings_actions)

    @property
    def names(self) -> list[str]:
        """The arm or action in each slot of the statistics."""
        return list(self._action_slots) if self.brings_actions else self.definition.slots

    def define(self, definition: Definition) -> None:
        self.definition = definition
        policy, reward = definition.config.policy, definition.config.reward
        self.evidence.reward = reward
        if self.evidence.linear:
            self.evidence.linear.set_penalty(policy.ridge_penalty)
        elif definition.shape:
            self.space = Space(definition.shape, intercept=policy.has_intercept)
            linear = Linear(
                shared=self.space.shared,
                dimensions=self.space.dimensions,
                penalty=policy.ridge_penalty,
                silence_is_zero=reward.missing == "zero",
            )
            self.tally, self.evidence = Tally(), Evidence(reward, linear)
        self.menu = Menu.of_arms(definition, self.space)
        self._grow()

    def add_decisions(self, at: float, decisions: Decisions) -> None:
        if self.brings_actions:
            decisions.slots = self._slots_of(decisions.payloads)
        self.tally.add_decisions(decisions)
        self.evidence.add_decisions(at, decisions.slots, self._vectors(decisions.payloads))

    def add_rewards(self, at: float, rewards: Rewards) -> None:
        if self.brings_actions:
            rewards.slots = self._slots_of(rewards.payloads)
        self.tally.add_rewards(rewards)
        self.evidence.add_rewards(at, rewards, self._vectors(rewards.payloads))

    def snapshot(self) -> Arrays:
        return self.dump() | {"actions": np.array([name.encode().hex() for name in self._action_slots], "S")}

    @classmethod
    def from_snapshot(cls, definition: Definition, arrays: Mapping[str, NDArray[Any]]) -> Self:
        model = cls(definition)
        model.restore(arrays)
        names = [bytes.fromhex(name.decode()).decode() for name in arrays["actions"]]
        model._action_slots = {name: slot for slot, name in enumerate(names)}
        return model

    def _vectors(self, payloads: list[bytes]) -> Floats | None:
        return self.space.of_payloads(payloads) if self.space else None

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
