"""What a unit or a request id makes of a choice. The script only compares and sets; the rules are all here."""

from optimist.engine.task import Task
from optimist.experiment.ask import Ask
from optimist.store.frames import MICROSECONDS
from optimist.store.memo import Memo, Served
from optimist.store.messages import Claim
from optimist.store.store import Loaded


class Keyed:
    """A unit keeps its decision for the window, so a request id beside it has nothing to add."""

    def __init__(self, state: Loaded, now: float) -> None:
        config = state.model.definition.config
        self._signer = state.signer
        self._window_opens = (now - config.reward.window_s) * MICROSECONDS
        self._sticks_since = (now - config.sticky_s) * MICROSECONDS

    def claim(self, task: Task, served: list[Served], records: bytes) -> Claim:
        request = task.request
        key = self._signer.digest(str(request.request_id if request.unit is None else request.unit))
        assigned = None
        if task.held and (memo := self._assignment(task)) and memo.served[0][0] == served[0][0]:
            assigned = memo.assigned
        return key, request.unit is not None, task.held, records, Memo.note(served, request.defer, assigned)

    def keeping_arm(self, task: Task, ask: Ask) -> Ask:
        """Give a unit that needs a new decision the first of its old arms that can still be served."""
        if not ask.imposed and (memo := self._assignment(task)):
            places = (place for arm, *_ in memo.served if (place := ask.place_of(arm)) is not None)
            if (place := next(places, None)) is not None:
                ask.imposed = place, "sticky"
        return ask

    def reusable(self, task: Task, ask: Ask, ranks: int, stored: bytes, closed: int) -> Memo | None:
        """The earlier decision that a claim lost to, if it answers this request too."""
        memo = Memo.parse(stored)
        if memo.at <= max(self._window_opens, closed):
            return None
        if task.request.unit is None:
            return memo
        places = [ask.place_of(arm) for arm, *_ in memo.served[:ranks]]
        pinned = ask.imposed[0] if ask.imposed and ask.imposed[1] == "pinned" else None
        if len(places) < ranks or None in places or pinned not in (None, places[0]):
            return None
        memo.served = [
            (arm, 1.0, "sticky" if pinned is None else "pinned", size) for arm, _, _, size in memo.served[:ranks]
        ]
        return memo

    def _assignment(self, task: Task) -> Memo | None:
        memo = Memo.parse(task.held)
        return memo if task.request.unit is not None and memo.assigned > self._sticks_since else None
