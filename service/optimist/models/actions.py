"""What a request chooses from: the experiment's arms, or the actions that it brings."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from optimist.arrays import Bools
from optimist.errors import InvalidRequestError
from optimist.experiments.definition import Definition
from optimist.features.encoder import Space
from optimist.features.schema import describe, kind_of
from optimist.schema.answers import Reason
from optimist.schema.requests import Action


@dataclass(slots=True)
class Menu:
    ids: list[str]
    index: dict[str, int]
    playable: Bools  # neither paused nor dropped
    features: list[bytes]  # packed, for a shared model
    values: dict[str, Any]

    @classmethod
    def of_arms(cls, definition: Definition, space: Space | None) -> Self:
        """Every arm that there ever was, each in its slot."""
        arms = {arm.id: arm for arm in definition.config.arms}
        ids = definition.slots
        features = []
        if space and space.shared and definition.shape and not definition.shape.brings_actions:
            # A dropped arm is never eligible, so any features can hold its place.
            stand_in = definition.config.arms[0]
            features = [space.action.pack(arm.features, arm.id) for arm in (arms.get(name, stand_in) for name in ids)]
        return cls(
            ids=ids,
            index={name: slot for slot, name in enumerate(ids)},
            playable=np.array([name in arms and not arms[name].paused for name in ids], bool),
            features=features,
            values={arm.id: arm.value for arm in arms.values()},
        )

    def of_ids(self, ids: list[str]) -> "Menu":
        """A request's decision set. An action that is also a declared arm has that arm's value and pause."""
        index = dict(zip(ids, range(len(ids)), strict=True))
        if len(index) < len(ids):
            repeated = next(name for place, name in enumerate(ids) if index[name] != place)
            raise InvalidRequestError(f"actions: {repeated!r} is listed more than once.")
        playable = np.ones(len(ids), bool)
        for name in self.values.keys() & index.keys():
            playable[index[name]] = self.playable[self.index[name]]
        return Menu(ids, index, playable, [], self.values)

    def of_actions(self, actions: list[Action], space: Space) -> "Menu":
        """The same, with their features."""
        menu, raw = self.of_ids([action["id"] for action in actions]), [action["features"] for action in actions]
        kinds, expected = list(map(kind_of, raw)), space.shape.action
        if kinds.count(expected) < len(kinds):
            place = next(place for place, kind in enumerate(kinds) if kind != expected)
            raise InvalidRequestError(
                f"actions[{place}].features: expected {describe(expected)}, but got {describe(kinds[place])}."
            )
        menu.features = list(map(space.action.pack, raw, menu.ids))
        return menu


@dataclass(slots=True, eq=False)
class Ask:
    """One arm to be chosen from a menu. Requests that are alike may share one."""

    menu: Menu
    eligible: Bools
    context: bytes
    explain: bool = False
    imposed: tuple[int, Reason] | None = None  # an arm that is served whatever the policy thinks, and why

    def eligible_ids(self) -> list[str]:
        return list(compress(self.menu.ids, self.eligible.tolist()))

    def place_of(self, arm: str | None) -> int | None:
        """Where an arm is in the menu, if it is eligible."""
        place = self.menu.index.get(arm or "")
        return place if place is not None and self.eligible[place] else None

    def without(self, arm: str) -> "Ask":
        """For the next rank."""
        eligible = self.eligible.copy()
        eligible[self.menu.index[arm]] = False
        return Ask(self.menu, eligible, self.context)

    def pinned_to(self, arm: str | None) -> "Ask":
        place = self.place_of(arm)
        return self if place is None else replace(self, imposed=(place, "pinned"))
