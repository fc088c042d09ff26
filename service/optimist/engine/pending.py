"""A choice that has a key or ranks, or is deferred or explained, while it waits for its commit.

Under a unit or request id it is decided like any other, in case that it turns out to be new. The script only
compares and sets that key; the rules are all here. A unit keeps its decision for the window, so a request id
beside it has nothing to add.
"""

from optimist.decisions.explanation import Explanation
from optimist.engine.tasks import ChoiceTask
from optimist.models.actions import DecisionRequest
from optimist.schema.answers import Decision
from optimist.store.assignment import Assignment, ServedArm
from optimist.store.frames import MICROSECONDS, deferred
from optimist.store.messages import Claim
from optimist.store.state import State


def answer_for(state: State, served: ServedArm, at: int, offset: int) -> Decision:
    """Return the answer for a decision that is logged at that time and offset."""
    return {
        "decision_id": state.signer.decision_id(at, offset, served.size),
        "arm": served.arm,
        "value": state.model.learner.arms.values.get(served.arm),
        "probability": served.probability,
        "reason": served.reason,
    }


class PendingChoice:
    """Collects one request's decisions, a rank at a time, and turns them into its claim and its answer."""

    def __init__(self, state: State, task: ChoiceTask, checked: DecisionRequest, now: float) -> None:
        self._state, self._task, self._request, self._checked, self._now = state, task, task.request, checked, now
        unit = self._request.get("unit")
        self.key = self._request.get("request_id") if unit is None else unit
        self.records = b""
        self.explanation: Explanation | None = None
        self._served: list[ServedArm] = []  # one for each rank
        self._remaining = checked  # with the arms that are left for the next rank
        self._assignment: Assignment | None = None  # of a unit that needs a new decision
        if task.stored and unit is not None:
            assignment = Assignment.parse(task.stored)
            if assignment.assigned > (now - state.model.config.sticky_s) * MICROSECONDS:
                self._assignment = assignment

    def next_request(self) -> DecisionRequest:
        """Return the request for the next rank. A unit gets the first of its old arms that can still be served."""
        request = self._remaining
        for served in self._assignment.served if self._assignment else ():
            if not request.imposed:
                request = request.imposing(served.arm, "sticky")
        return request

    def add_rank(self, served: ServedArm, record: bytes) -> bool:
        """Add the decision for a rank, and say whether the request wants another."""
        request = self._request
        self._served.append(served)
        self.records += deferred(record) if request.get("defer") else record
        if len(self._served) >= (request.get("top") or 1):
            return False
        self._remaining = self._remaining.without(served.arm)
        return bool(self._remaining.eligible.any())

    def claim(self) -> Claim:
        """Return its decisions as a claim on its key."""
        request, earlier = self._request, self._assignment
        assigned = earlier.assigned if earlier and earlier.served[0].arm == self._served[0].arm else None
        claim: Claim = {
            "key": self._state.signer.digest(str(self.key)),
            "by_unit": request.get("unit") is not None,
            "records": self.records,
            "assignment": Assignment.pack(self._served, request.get("defer", False), assigned),
        }
        if self._task.stored:
            claim["expected"] = self._task.stored
        return claim

    def answer(self, at: int, offset: int) -> None:
        """Answer with its own decisions, which were logged at that time and offset."""
        self._task.finish(self._answer_with(self._served, at, offset))

    def answer_from(self, stored: bytes, closed: int) -> None:
        """Answer with the earlier decisions that its key holds, or else ready the task for another attempt."""
        task, earlier = self._task, Assignment.parse(stored)
        served = self._reusable(earlier, closed)
        if not served:
            task.stored = stored
        elif earlier.deferred and not self._request.get("defer"):
            task.unexposed = self._answer_with(served, earlier.at, earlier.offset)
        else:
            task.finish(self._answer_with(served, earlier.at, earlier.offset))

    def _reusable(self, earlier: Assignment, closed: int) -> list[ServedArm] | None:
        """Return the earlier decisions, if they answer this request too."""
        if earlier.at <= max((self._now - self._state.model.config.reward.window_s) * MICROSECONDS, closed):
            return None
        if self._request.get("unit") is None:
            return earlier.served
        checked, ranks = self._checked, earlier.served[: len(self._served)]
        places = [checked.place_of(rank.arm) for rank in ranks]
        pinned = checked.imposed[0] if checked.imposed else None
        if len(ranks) < len(self._served) or None in places or pinned not in (None, places[0]):
            return None
        return [ServedArm(rank.arm, 1.0, "sticky" if pinned is None else "pinned", rank.size) for rank in ranks]

    def _answer_with(self, served: list[ServedArm], at: int, offset: int) -> Decision:
        decision = answer_for(self._state, served[0], at, offset)
        if top := self._request.get("top"):
            ranking = decision["ranking"] = []
            for rank in served[:top]:
                own = answer_for(self._state, rank, at, offset)
                ranking.append({"arm": rank.arm, "decision_id": own["decision_id"], "value": own["value"]})
                offset += rank.size
        if self.explanation:
            decision["scores"], drivers = self.explanation
            if drivers is not None and self._served[0].arm == decision["arm"]:
                decision["drivers"] = drivers
        return decision
