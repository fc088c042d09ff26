"""Makes decisions ready for the log and, where requests are all alike, makes them ahead.

Traffic that is spread over many experiments comes in batches of one, and looking at the evidence costs as much
for one request as for dozens. So more are made than were asked for, and kept for the requests that follow, as if
they had come in the same batch. Any reward or edit discards them.
"""

import numpy as np

from optimist.decisions.decider import Decider
from optimist.decisions.explanation import Explanation
from optimist.models.actions import Ask
from optimist.models.model import BULK_S, bulk_size
from optimist.stats.events import REASON_BITS, REASONS
from optimist.store.assignment import Served
from optimist.store.frames import pack_records
from optimist.store.state import State

LARGEST_BATCH = 15  # that is served from stock

# For each request its arm and its record, and for some an explanation.
Made = tuple[list[Served], list[bytes], dict[int, Explanation]]


def make(decider: Decider, asks: list[Ask]) -> Made:
    picks = decider.decide(asks)
    records = pack_records(picks)
    served = [
        (ask.menu.ids[arm], probability, REASONS[flags & REASON_BITS], len(record))
        for ask, arm, probability, flags, record in zip(
            asks, picks.arms, picks.probabilities, picks.flags, records, strict=True
        )
    ]
    return served, records, picks.explanations


class Stock:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._served: list[Served] = []
        self._records: list[bytes] = []
        self._ask: Ask | None = None  # what they answer. Every edit replaces it
        self._last_reward_at = 0.0
        self._expires = 0.0
        self._ahead = 0  # grows for as long as the stock is used up

    def decider(self, state: State, now: float, *, in_bulk: bool = False) -> Decider:
        state.settle()
        return Decider(state.model, now, self.rng, in_bulk=in_bulk)

    def take(self, state: State, now: float, asks: list[Ask]) -> Made | None:
        """Decisions for a small batch of usual requests, or None for any other."""
        model, count = state.model, len(asks)
        usual = model.usual_ask
        if not (usual and model.allows_bulk) or count > LARGEST_BATCH or asks.count(usual) < count:
            self._ask = None
            return None
        is_fresh = self._ask is usual and self._last_reward_at == model.history.last_reward_at and now < self._expires
        if not is_fresh or len(self._served) < count:
            decider = self.decider(state, now, in_bulk=True)
            most = max(bulk_size(int(model.tally.decisions.sum())) - count, 0)
            self._ahead = min(2 * self._ahead + 1 if is_fresh else self._ahead // 2, most)
            self._served, self._records, _ = make(decider, [usual] * (count + self._ahead))
            self._ask, self._last_reward_at, self._expires = usual, model.history.last_reward_at, now + BULK_S
        taken: Made = self._served[:count], self._records[:count], {}
        del self._served[:count], self._records[:count]
        return taken
