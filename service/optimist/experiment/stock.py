"""Decisions made ahead, for requests that are all alike.

Traffic that is spread over many experiments comes in batches of one, and looking at the evidence costs as much
for one request as for a round. So the rest of a round is kept for the requests that follow, as if they had come
in the same batch. Any reward or edit discards it.
"""

import numpy as np

from optimist.experiment.ask import Ask
from optimist.experiment.decide import Decider, Pick
from optimist.experiment.model import Model
from optimist.policies.base import ROUND

SHELF_LIFE_S = 1.0
MOST_SHARE = 0.01  # of the decisions so far


class Stock:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._picks: list[Pick] = []
        self._made_on: tuple[object, float] | None = None  # the menu, which every edit replaces, and the last reward
        self._expires = 0.0
        self._ahead = 0  # grows for as long as the stock is used up

    def take(self, model: Model, now: float, asks: list[Ask]) -> list[Pick] | None:
        """Picks for a small batch of plain requests, or None for any other."""
        # A textbook policy has to follow its formula at every step.
        alike = not model.space and 0 < len(asks) < ROUND // 4 and model.definition.config.policy.calibrates
        if not alike or any(ask.eligible is not model.menu.playable or ask.imposed or ask.explain for ask in asks):
            self._picks = []
            return None
        made_on = self._made_on
        if (
            not made_on
            or made_on[0] is not model.menu
            or made_on[1] != model.history.last_reward_at
            or now > self._expires
        ):
            self._picks, self._ahead = [], self._ahead // 2
        elif len(self._picks) < len(asks):
            self._ahead = min(2 * self._ahead + 1, ROUND - len(asks), int(MOST_SHARE * model.tally.decisions.sum()))
        if len(self._picks) < len(asks):
            self._picks = Decider(model, now, self.rng).decide([asks[0]] * (len(asks) + self._ahead))
            self._made_on, self._expires = (model.menu, model.history.last_reward_at), now + SHELF_LIFE_S
        taken, self._picks = self._picks[: len(asks)], self._picks[len(asks) :]
        return taken
