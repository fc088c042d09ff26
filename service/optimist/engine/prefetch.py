"""Makes decisions ready for the log and, where requests are all alike, makes them ahead.

Traffic that is spread over many experiments comes in batches of one, and scoring costs as much for one request as
for dozens. So more decisions are made than were asked for, and kept for the requests that follow, as if those had
come in the same batch. Any reward or edit discards them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from optimist.decisions.decider import Decider
from optimist.decisions.explanation import Explanation
from optimist.models.actions import DecisionRequest
from optimist.models.model import BULK_S, bulk_size
from optimist.stats.events import REASON_BITS, REASONS
from optimist.store.assignment import ServedArm
from optimist.store.records import pack_records
from optimist.store.state import State

MAX_PREFETCHED_BATCH = 15  # a larger batch is always scored afresh


class PackedDecisions(NamedTuple):
    """Decisions that are ready to be logged and answered."""

    served: list[ServedArm]
    records: list[bytes]
    explanations: dict[int, Explanation]  # by row


Decide = Callable[[list[DecisionRequest]], PackedDecisions]


class Prefetcher:
    """Holds the decisions that one experiment's queue has made ahead."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._served: list[ServedArm] = []
        self._records: list[bytes] = []
        self._request: DecisionRequest | None = None  # what they answer. Every edit replaces it
        self._last_reward_at = 0.0
        self._expires = 0.0
        self._ahead = 0  # grows for as long as they are all used

    def decider_for(self, state: State, now: float, requests: list[DecisionRequest]) -> Decide:
        """Return a function that decides on these requests: from prefetched decisions, if they are few and bare."""
        bare = state.model.bare_request
        if bare and state.model.allows_bulk and requests.count(bare) == len(requests) <= MAX_PREFETCHED_BATCH:
            return partial(self._take, state, now)
        self._request = None
        state.flush()
        return partial(_decide, Decider(state.model, now, self._rng))

    def _take(self, state: State, now: float, requests: list[DecisionRequest]) -> PackedDecisions:
        model, count, bare = state.model, len(requests), requests[0]
        is_fresh = (
            self._request is bare and self._last_reward_at == model.history.last_reward_at and now < self._expires
        )
        if not is_fresh or len(self._served) < count:
            state.flush()
            most = max(bulk_size(int(model.tally.decisions.sum())) - count, 0)
            self._ahead = min(2 * self._ahead + 1 if is_fresh else self._ahead // 2, most)
            decider = Decider(model, now, self._rng, is_prefetch=True)
            self._served, self._records, _ = _decide(decider, [bare] * (count + self._ahead))
            self._request, self._last_reward_at, self._expires = bare, model.history.last_reward_at, now + BULK_S
        taken = PackedDecisions(self._served[:count], self._records[:count], {})
        del self._served[:count], self._records[:count]
        return taken


def _decide(decider: Decider, requests: list[DecisionRequest]) -> PackedDecisions:
    batch = decider.decide(requests)
    records = pack_records(batch)
    served = [
        ServedArm(request.actions.ids[arm], probability, REASONS[flags & REASON_BITS], len(record))
        for request, arm, probability, flags, record in zip(
            requests, batch.arms, batch.probabilities, batch.flags, records, strict=True
        )
    ]
    return PackedDecisions(served, records, batch.explanations)
