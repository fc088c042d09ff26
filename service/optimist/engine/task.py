"""A request on its way through a lane."""

import asyncio
from dataclasses import dataclass
from typing import Any

from optimist.errors import OptimistError
from optimist.schema.answers import Decision, Outcome

# An error is a result like any other here, since one failed request in a batch must spoil no other.
Result = Decision | Outcome | OptimistError


@dataclass(slots=True)
class Task:
    request: Any
    future: "asyncio.Future[Any]"
    chooses: bool  # whether the request is to choose, or else to reward or expose
    held: bytes = b""  # the memo under its key, once that turned out to be of no use as it is
    found: Decision | None = None  # its answer, once all that remains is to expose a deferred decision

    def finish(self, result: Result) -> None:
        if not self.future.done():  # it may have had a fallback, or its caller may have been cancelled
            self.future.set_result(result)
