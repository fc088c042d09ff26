"""Makes decisions ready for the log and, where requests are all alike, makes them ahead.

Traffic that is spread over many experiments comes in batches of one, and scoring costs as much for one request as
for dozens. So more decisions are made than were asked for, and kept for the requests that follow, as if those had
come in the same batch. They are discarded as soon as the model changes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from optimist.decisions.decider import Decider
from optimist.decisions.explanation import Explanation
from optimist.models.actions import DecisionRequest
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
        self._request: DecisionRequest | None = None  # what they answer
        self._folded = 0  # the position of the model that made them
        self._expires = 0.0
        self._ahead = 0  # follows how many are used

    def decider_for(self, state: State, now: float, requests: list[DecisionRequest]) -> Decide:
        """Return a function that decides on these requests: from prefetched decisions, if they are few and bare."""
        bare = state.model.bare_request
        if bare and requests.count(bare) == len(requests) <= MAX_PREFETCHED_BATCH:
            return partial(self._take, state, now)
        model = state.exact().model if any(request.explain for request in requests) else state.model
        return partial(_decide, Decider(model, now, self._rng))

    def _take(self, state: State, now: float, requests: list[DecisionRequest]) -> PackedDecisions:
        model, count, bare = state.model, len(requests), requests[0]
        is_fresh = self._request is bare and self._folded == state.folded and now < self._expires
        if not is_fresh or len(self._served) < count:
            allowance = model.allowance(now)
            used = max(self._ahead - len(self._served), 0)
            self._ahead = min(self._ahead // 2 + used + 4, allowance.decisions)
            decider = Decider(model, now, self._rng, is_prefetch=bool(self._ahead))
            self._served, self._records, _ = _decide(decider, [bare] * (count + self._ahead))
            self._request, self._folded, self._expires = bare, state.folded, allowance.until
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
