"""Makes decisions ready for the log, and reuses the work of one batch for the next while the model stands still.

Traffic that is spread over many experiments comes in batches of one, and scoring costs as much for one request as
for dozens. So a model's estimates are kept, and where requests are all alike, more decisions are made than were
asked for. The requests that follow get those, as if they had come in the same batch.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from optimist.decisions.decider import Decider
from optimist.decisions.explanation import Explanation
from optimist.models.actions import DecisionRequest
from optimist.stats.events import REASON_BITS, REASONS
from optimist.store.assignment import ServedArm
from optimist.store.records import pack_records
from optimist.store.state import State

MAX_PREFETCHED_BATCH = 15  # a larger batch is always scored afresh


class NewDecision(ServedArm):
    """A decision that is ready to be logged and answered."""

    record: bytes
    explanation: Explanation | None = None

    def replace_record(self, record: bytes) -> None:
        """Give it a record of any size."""
        self.record, self.size = record, len(record)


Decide = Callable[[list[DecisionRequest]], list[NewDecision]]


class Prefetcher:
    """Holds one experiment's decider, and the decisions that it has made ahead, until the model changes."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._decider: Decider | None = None
        self._folded = 0  # the position of its model
        self._expires, self._most_ahead = 0.0, 0
        self._ready: list[NewDecision] = []  # for bare requests
        self._ahead = 0  # how many were last made ahead. It follows how many are used
        self._used = 0

    def decider_for(self, state: State, now: float, requests: list[DecisionRequest]) -> Decide:
        """Return a function that decides on these requests, and on any further ranks of theirs."""
        model, decider = state.model, self._decider
        if not (decider and decider.model is model and self._folded == state.folded and now < self._expires):
            decider = self._decider = Decider(model, now, self._rng)
            self._folded, self._ready, self._most_ahead = state.folded, [], state.allowance.decisions
            self._expires = model.lags_until(now, are_few=True) if self._most_ahead else now
        if (bare := model.bare_request) and requests.count(bare) == len(requests) <= MAX_PREFETCHED_BATCH:
            return self._take
        for request in requests:
            if request.explain:
                return partial(_decide, Decider(state.exact().model, now, self._rng))
        if not self._most_ahead:
            self._decider = None  # it serves no further batch, and may come to hold a copy of a large model
        decider.forget_pending()
        return partial(_decide, decider)

    def _take(self, requests: list[DecisionRequest]) -> list[NewDecision]:
        count = len(requests)
        if len(self._ready) < count:
            assert self._decider
            self._ahead, self._used = min(self._ahead // 2 + self._used + 4, self._most_ahead), 0
            self._decider.forget_pending()
            self._ready = _decide(self._decider, requests + requests[:1] * self._ahead, bool(self._ahead))
        taken = self._ready[:count]
        del self._ready[:count]
        self._used += count
        return taken


def _decide(decider: Decider, requests: list[DecisionRequest], is_prefetch: bool = False) -> list[NewDecision]:
    batch = decider.decide(requests, is_prefetch=is_prefetch)
    decisions = [
        NewDecision(request.actions.ids[arm], probability, REASONS[flags & REASON_BITS], len(record), record)
        for request, arm, probability, flags, record in zip(  # noqa: B905
            requests, batch.arms, batch.probabilities, batch.flags, pack_records(batch)
        )
    ]
    for row in batch.explanations:
        decisions[row].explanation = batch.explanations[row]
    return decisions
