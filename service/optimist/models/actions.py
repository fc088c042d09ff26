"""A request as learners see it: the set of actions to choose from, and what limits the choice."""

from itertools import compress
from typing import Any, Self

import numpy as np
from msgspec import Struct, structs

from optimist.arrays import Bools
from optimist.errors import InvalidRequestError
from optimist.experiments.config import Arm
from optimist.experiments.definition import Definition
from optimist.features.rows import pack_row
from optimist.schema.answers import Reason


class ActionSet(Struct):
    """What a request chooses from: the experiment's arms, or the actions that the request brings."""

    ids: list[str]
    index: dict[str, int]
    playable: Bools  # neither paused nor dropped
    values: dict[str, Any]
    features: list[bytes]  # packed, if the learner uses them
    rows: list[bytes]  # each one's id and named features, packed, for a sparse model

    @classmethod
    def of_arms(cls, definition: Definition) -> Self:
        """Return every arm that the experiment has ever had, each in its slot."""
        arms, ids = {arm.id: arm for arm in definition.config.arms}, definition.slots
        return cls(
            ids=ids,
            index={name: slot for slot, name in enumerate(ids)},
            playable=np.array([name in arms and not arms[name].paused for name in ids], bool),
            values={arm.id: arm.value for arm in arms.values()},
            features=[],
            rows=[_row(arms.get(name), identity(name, definition)) for name in ids] if definition.features else [],
        )

    def of_ids(self, ids: list[str]) -> ActionSet:
        """Return a request's own actions. One that is also an arm of this set has that arm's value and pause."""
        index = dict(zip(ids, range(len(ids)), strict=True))
        if len(index) < len(ids):
            repeated = next(name for place, name in enumerate(ids) if index[name] != place)
            raise InvalidRequestError(f"actions: {repeated!r} is listed more than once.")
        playable = np.ones(len(ids), bool)
        for name in self.values.keys() & index.keys():
            playable[index[name]] = self.playable[self.index[name]]
        return ActionSet(ids, index, playable, self.values, [], [])


def identity(arm: str, definition: Definition) -> str:
    """Return the feature that stands for an arm itself. It changes with the arm's value."""
    version = definition.value_versions.get(arm)
    return f"{arm} (version {version})" if version else arm


def _row(arm: Arm | None, own_feature: str) -> bytes:
    return pack_row(arm.features if arm and isinstance(arm.features, dict) else None, own_feature)


class DecisionRequest(Struct, eq=False):
    """A validated request for one arm. Requests that are alike may share one."""

    actions: ActionSet
    eligible: Bools
    context: bytes  # packed
    is_restricted: bool = False  # it has other arms to choose from than all that the experiment is serving
    explain: bool = False
    imposed: tuple[int, Reason] | None = None  # an arm that is served whatever the policy thinks, and why
    # For a ranking: where a learner may keep its scores of the first rank, to use for the others.
    scores: list[Any] | None = None

    def eligible_ids(self) -> list[str]:
        """List the arms that it may get."""
        return list(compress(self.actions.ids, self.eligible.tolist()))

    def place_of(self, arm: str | None) -> int | None:
        """Return an arm's index among the actions, or None unless it is eligible."""
        place = self.actions.index.get(arm or "")
        return place if place is not None and self.eligible[place] else None

    def without(self, arm: str) -> DecisionRequest:
        """Return the request for the next rank, once that arm has been served."""
        eligible = self.eligible.copy()
        eligible[self.actions.index[arm]] = False
        return DecisionRequest(self.actions, eligible, self.context, is_restricted=True, scores=self.scores)

    def imposing(self, arm: str | None, reason: Reason) -> DecisionRequest:
        """Return the request with that arm imposed on it, or unchanged if the arm is not eligible."""
        place = self.place_of(arm)
        return self if place is None else structs.replace(self, imposed=(place, reason))
