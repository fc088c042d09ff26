"""Requests on their way through an experiment's queue."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from msgspec import Struct

from optimist.errors import OptimistError
from optimist.schema.answers import Decision, Outcome
from optimist.schema.requests import ChooseRequest, ExposeRequest
from optimist.store.messages import Receipt

logger = logging.getLogger(__name__)


# An error is a result like any other here, since one failed request in a batch must spoil no other.
Result = Decision | Outcome | OptimistError

# Takes a result. A future would cost a tenth of a request, and a turn of the event loop.
Deliver = Callable[[Any], object]

# Answers a batch, given Redis's receipt for it.
Answer = Callable[[Receipt], None]


@dataclass(slots=True)
class Caller:
    """Whoever is waiting for an answer."""

    has_left: bool = False


NEVER_LEAVES = Caller()


class Task[Request](Struct):
    """A request, and where to send its result."""

    request: Request
    deliver: Deliver
    arrived: float  # on the monotonic clock
    caller: Caller
    result: Result | None = None
    attempts: int = 0  # the commits that did not finish it

    def finish(self, result: Result) -> None:
        """Deliver the result, unless the task has had one already, such as a fallback."""
        if self.result is None:
            self.result = result
            try:
                self.deliver(result)
            except Exception:
                logger.exception("A result could not be delivered.")


class ChoiceTask(Task[ChooseRequest]):
    """A request to choose. Its last two fields carry what one attempt found out to the next."""

    key: str | int | None = None  # its unit or else its request id, once it is in a batch
    stored: bytes = b""  # the assignment under its key, which does not answer it as it is
    unexposed: Decision | None = None  # its answer, which was deferred and has yet to be exposed


class RewardTask(Task[ExposeRequest]):
    """A request to reward or expose a decision."""


def together[AnyTask: (ChoiceTask, RewardTask)](
    kind: type[AnyTask], requests: list[Any], deliver: Deliver, caller: Caller
) -> list[AnyTask]:
    """Make tasks whose results are delivered as one list, in order, once all are in."""
    missing, now = len(requests), monotonic()
    tasks: list[AnyTask] = []

    def count(_: Result) -> None:
        nonlocal missing, tasks
        missing -= 1
        if not missing:
            results, tasks = [task.result for task in tasks], []  # the tasks refer to this function
            deliver(results)

    tasks = [kind(request, count, now, caller) for request in requests]
    if not tasks:
        deliver([])
    return tasks
