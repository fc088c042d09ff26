"""A request on its way through a lane."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from optimist.errors import OptimistError
from optimist.schema.answers import Decision, Outcome

logger = logging.getLogger(__name__)

# An error is a result like any other here, since one failed request in a batch must spoil no other.
Result = Decision | Outcome | OptimistError

# Takes a result. A future would cost a tenth of a request, and a turn of the event loop.
Deliver = Callable[[Any], object]


@dataclass(slots=True)
class Task:
    request: Any
    chooses: bool  # whether the request is to choose, or else to reward or expose
    deliver: Deliver
    arrived: float  # on the monotonic clock
    result: Result | None = None
    held: bytes = b""  # the memo under its key, once that turned out to be of no use as it is
    found: Decision | None = None  # its answer, once all that remains is to expose a deferred decision
    rounds: int = 0  # the trips to Redis that did not settle it

    def finish(self, result: Result) -> None:
        if self.result is None:  # it may have had a fallback
            self.result = result
            try:
                self.deliver(result)
            except Exception:
                logger.exception("A result could not be delivered.")


def together(requests: list[Any], chooses: bool, deliver: Callable[[list[Any]], object]) -> list[Task]:
    """Tasks whose results are delivered as one list, in order, once all are in."""
    missing, now = len(requests), monotonic()
    tasks: list[Task] = []

    def count(_: Result) -> None:
        nonlocal missing, tasks
        missing -= 1
        if not missing:
            results, tasks = [task.result for task in tasks], []  # the tasks refer to this function
            deliver(results)

    tasks = [Task(request, chooses, count, now) for request in requests]
    if not tasks:
        deliver([])
    return tasks
