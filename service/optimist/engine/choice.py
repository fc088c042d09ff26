"""A request with a key or ranks, or one that is deferred or explained.

Under a unit or request id it is scored like any other, in case that it turns out to be new. The script only
compares and sets that key; the rules are all here. A unit keeps its decision for the window, so a request id
beside it has nothing to add.
"""

from dataclasses import replace

from optimist.decisions.explanation import Explanation
from optimist.engine.tasks import Task
from optimist.models.actions import Ask, Menu
from optimist.schema.answers import Decision
from optimist.store.assignment import Memo, Served
from optimist.store.frames import MICROSECONDS, deferred
from optimist.store.ids import Signer
from optimist.store.messages import Claim
from optimist.store.state import State


def decision_of(signer: Signer, menu: Menu, served: Served, at: int, offset: int) -> Decision:
    arm, probability, reason, size = served
    return {
        "decision_id": signer.decision_id(at, offset, size),
        "arm": arm,
        "value": menu.values.get(arm),
        "probability": probability,
        "reason": reason,
    }


class Choice:
    def __init__(self, state: State, task: Task, ask: Ask, now: float) -> None:
        self._state, self.task, self._request, self._ask, self._now = state, task, task.request, ask, now
        unit = self._request.get("unit")
        self.key: str | int | None = self._request.get("request_id") if unit is None else unit
        self.records = b""
        self.explanation: Explanation | None = None
        self._served: list[Served] = []  # one for each rank
        self._rest: Ask | None = ask  # the arms that are left for the next rank
        self._assignment: Memo | None = None  # of a unit that needs a new decision
        if task.held and unit is not None:
            memo = Memo.parse(task.held)
            if memo.assigned > (now - state.model.config.sticky_s) * MICROSECONDS:
                self._assignment = memo

    def next_ask(self) -> Ask:
        """A unit gets the first of its old arms that can still be served."""
        ask = self._rest
        assert ask
        if self._assignment and not ask.imposed:
            for arm, *_ in self._assignment.served:
                if (place := ask.place_of(arm)) is not None:
                    return replace(ask, imposed=(place, "sticky"))
        return ask

    def add_rank(self, served: Served, record: bytes) -> bool:
        """Each rank is a decision of its own, among the arms that are left. Returns whether it wants another."""
        request = self._request
        self._served.append(served)
        self.records += deferred(record) if request.get("defer") else record
        if not self._rest or len(self._served) >= (request.get("top") or 1):
            return False
        self._rest = self._rest.without(served[0])
        return bool(self._rest.eligible.any())

    def claim(self) -> Claim:
        request, earlier = self._request, self._assignment
        assigned = earlier.assigned if earlier and earlier.served[0][0] == self._served[0][0] else None
        note = Memo.note(self._served, request.get("defer", False), assigned)
        return (
            self._state.signer.digest(str(self.key)),
            request.get("unit") is not None,
            self.task.held,
            self.records,
            note,
        )

    def recorded(self, at: int, offset: int) -> None:
        self.task.finish(self._answer(self._served, at, offset))

    def lost_to(self, held: bytes, closed: int) -> None:
        """Its key holds an earlier decision. Answer with that, or leave the task ready for another round."""
        task, memo = self.task, Memo.parse(held)
        served = self._reusable(memo, closed)
        if not served:
            task.held = held
        elif memo.deferred and not self._request.get("defer"):
            task.found = self._answer(served, memo.at, memo.offset)
        else:
            task.finish(self._answer(served, memo.at, memo.offset))

    def _reusable(self, memo: Memo, closed: int) -> list[Served] | None:
        """The arms of an earlier decision, if they answer this request too."""
        if memo.at <= max((self._now - self._state.model.config.reward.window_s) * MICROSECONDS, closed):
            return None
        if self._request.get("unit") is None:
            return memo.served
        ask, ranks = self._ask, memo.served[: len(self._served)]
        places = [ask.place_of(arm) for arm, *_ in ranks]
        pinned = ask.imposed[0] if ask.imposed else None
        if len(ranks) < len(self._served) or None in places or pinned not in (None, places[0]):
            return None
        return [(arm, 1.0, "sticky" if pinned is None else "pinned", size) for arm, _, _, size in ranks]

    def _answer(self, served: list[Served], at: int, offset: int) -> Decision:
        signer, menu = self._state.signer, self._ask.menu
        decision = decision_of(signer, menu, served[0], at, offset)
        if top := self._request.get("top"):
            ranking = decision["ranking"] = []
            for arm, _, _, size in served[:top]:
                decision_id = signer.decision_id(at, offset, size)
                ranking.append({"arm": arm, "decision_id": decision_id, "value": menu.values.get(arm)})
                offset += size
        if self.explanation:
            decision["scores"], drivers = self.explanation
            if drivers is not None and self._served[0][0] == decision["arm"]:
                decision["drivers"] = drivers
        return decision
