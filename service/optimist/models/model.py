"""An experiment's state as a pure fold over its log. The service and the simulator both run this one."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from optimist import limits
from optimist.arrays import Floats, Ints
from optimist.experiments.definition import Definition
from optimist.features.encoder import Space, action_ids
from optimist.models.actions import Ask, Menu
from optimist.models.linear import Contextual
from optimist.policies.base import ROUND
from optimist.stats.events import Decisions, Past, Rewards
from optimist.stats.evidence import Evidence
from optimist.stats.history import History
from optimist.stats.tally import Tally
from optimist.stored import Stored

OTHER_ACTIONS = "(other)"
TRIAL_REWARDS = 30

# A quiet experiment gets its requests one by one. They are made and counted in bulk all the same, as a busy one's
# are, but only within this many seconds.
BULK_S = 1.0


def bulk_size(decisions: int) -> int:
    """How many may be taken together after that many decisions: a busy experiment's usual batch, or more up to 2%."""
    return min(max(decisions // 50, 64), ROUND)


class Model(Stored):
    STORED = ("tally", "history", "evidence", "contextual", "_action_slots", "newcomers", "started")

    def __init__(self, definition: Definition) -> None:
        self.tally = Tally()
        self.history = History()
        self.evidence = Evidence(definition.config.reward)
        self.contextual: Contextual | None = None
        self.space: Space | None = None
        self._action_slots: dict[str, int] = {}  # requests' actions, in order of first choice
        self.newcomers: list[int] = []  # arms that were added mid-run, and are still on trial
        self.started = False  # whether any decision was made or imported, even one that is deferred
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
            self.tally, self.history, self.evidence = Tally(), History(), Evidence(config.reward)
            self.space = Space(definition.shape, intercept=config.policy.has_intercept)
            self.contextual = Contextual(self.space, self.evidence, config.policy)
        # Every request reads these, and the fields of a pydantic model are slow to get at.
        self.config, self.pinned = config, config.pinned
        self.allows_bulk = config.policy.calibrates and not self.space  # a textbook policy follows its formula exactly
        self.evidence.reward = config.reward
        self.evidence.forgetting.set_half_life(at, config.half_life_s)
        self.evidence.advance(at)
        self.menu = Menu.of_arms(definition, self.space)
        self.usual_ask = None  # that of a request with no options, unless it would need features
        if config.arms and not self.space and config.policy.takes_features != "always":
            self.usual_ask = Ask(self.menu, self.menu.playable, b"").pinned_to(config.pinned)
        if self.tally.decisions.any() and not self.brings_actions:
            self.newcomers += range(len(self.tally.decisions), len(definition.slots))
        self._grow()
        if self.space and self.contextual:
            self.space.make_room_for(len(definition.slots))
            self.contextual.define(at, config.policy, self.menu.features)

    def add_decisions(self, at: float, decisions: Decisions) -> None:
        """As a cohort of their own."""
        self.open_cohort(at)
        self.join_cohort(decisions)
        if self.newcomers:
            self._promote(at)

    def open_cohort(self, at: float) -> None:
        self.started = True
        self.history.open_cohort(at)
        self.evidence.open_cohort(at)

    def newest_cohort(self) -> tuple[int, float]:
        """How many more decisions may join it, and until when. Only for a model that `allows_bulk`."""
        if not self.history.timeline.size:
            return 0, 0.0
        opened, size = self.history.newest_cohort()
        room = bulk_size(int(self.tally.decisions.sum()) - size) - size
        return room, min(opened + BULK_S, self.evidence.forgetting.steady_until())

    def join_cohort(self, decisions: Decisions) -> None:
        """Add to the newest. Without features, it makes no difference how many are added at a time."""
        if self.brings_actions:
            decisions.slots = self._slots_of(decisions.payloads)
        self.tally.add_decisions(decisions)
        self.history.add_decisions(decisions)
        self._learn_decisions(decisions.slots, decisions.payloads, None)

    def add_rewards(self, at: float, rewards: Rewards, flags: Ints) -> None:
        """`flags` are those of the decisions that are rewarded."""
        if self.brings_actions:
            rewards.slots = self._slots_of(rewards.payloads)
        self.tally.add_rewards(rewards)
        self.history.add_rewards(at, rewards, flags)
        self.evidence.advance(at)
        self._learn_rewards(at, self._admitted(rewards), None)

    def add_past(self, at: float, past: Past) -> None:
        """Imported results teach the policy and count in the totals. No report rests on them."""
        self.tally.add_past(past)
        self.started = True
        self.evidence.open_cohort(at)
        self._learn_decisions(past.slots, past.payloads, past.counts)
        if self.newcomers:
            self._promote(at)
        heard = ~np.isnan(past.values)
        if (single := heard & (past.counts == 1)).any():
            rewards = self._admitted(past.rewards(at, single))
            self._learn_rewards(at, rewards, np.ones(len(rewards.slots)))
        if (many := heard & ~single).any():  # a value that recurs is no outlier
            self.evidence.sizes.count(past.values[many], past.counts[many])
            self._learn_rewards(at, past.rewards(at, many), past.counts[many])

    def _admitted(self, rewards: Rewards) -> Rewards:
        return self.evidence.sizes.admit(rewards, damped=self.definition.config.policy.calibrates)

    def _learn_decisions(self, slots: Ints, payloads: list[bytes], past: Floats | None) -> None:
        if self.contextual:
            self.contextual.add_decisions(self.evidence.timeline.times.item(-1), slots, payloads, past)
        else:
            self.evidence.add_decisions(slots, None, past)

    def _learn_rewards(self, at: float, rewards: Rewards, past: Floats | None) -> None:
        if self.contextual:
            self.contextual.add_rewards(at, rewards, past)
        else:
            self.evidence.add_rewards(at, rewards, None, past)

    def _promote(self, at: float) -> None:
        """A new arm's trial ends when enough of its outcomes are known, or it has caught up with the others."""
        beliefs = self.evidence.beliefs(at)
        enough = min(TRIAL_REWARDS * beliefs.pooled.rarity, np.delete(beliefs.counts, self.newcomers).max())
        self.newcomers = [slot for slot in self.newcomers if beliefs.counts[slot] < enough]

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
        self.history.grow(len(self.names))
        self.evidence.grow(len(self.names))
