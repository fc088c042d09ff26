"""A choice that has ranks or labels, is deferred or explained, or finds an earlier decision under its key.

Under a unit or request id it is decided like any other, in case it turns out to be new. The script only
compares and sets that key; the rules are all here. A unit keeps its decision for the window, so a request id
beside it has nothing to add. A pin, a pause or `eligible` gets it another decision, and leaves its own arms alone.
"""

from collections.abc import Sequence

from optimist.engine.attachments import with_candidates, with_unit
from optimist.engine.prefetch import NewDecision
from optimist.engine.tasks import ChoiceTask
from optimist.models.actions import ActionSet, DecisionRequest
from optimist.schema.answers import Decision
from optimist.stats.events import DEFERRED, HAS_UNIT, NO_LABELS, Labels
from optimist.store.assignment import Assignment, ServedArm, Trial
from optimist.store.ids import Signer
from optimist.store.messages import Claim, Commit
from optimist.store.records import MICROSECONDS, flagged, flags_of, labelled, returning
from optimist.store.state import State

LEAST_MERIT = 0.1  # as a share of the average. A prediction near 0, or below, says little


def answer_for(signer: Signer, actions: ActionSet, served: ServedArm, at: int, offset: int) -> Decision:
    """Return the answer for a decision that is logged at that time and offset."""
    return {
        "decision_id": signer.decision_id(at, offset, served.size),
        "arm": served.arm,
        "value": actions.values.get(served.arm),
        "probability": served.probability,
        "reason": served.reason,
    }


def claim_for(
    signer: Signer,
    task: ChoiceTask,
    served: Sequence[ServedArm],
    records: bytes,
    trial: Trial | None = None,
    segment: str | None = None,
    slots: Sequence[str] = (),
) -> Claim:
    """Return new decisions as a claim on a task's key."""
    by_unit, previous = task.request.get("unit") is not None, task.request.get("previous_unit")
    if by_unit:
        records = flagged(records, HAS_UNIT)  # a trial follows the first rank
    assignment = Assignment.pack(served, flags_of(records), trial, segment, slots)
    previous_key = previous is not None and signer.digest(str(previous))
    return Claim(signer.digest(str(task.key)), by_unit, records, assignment, task.stored or False, previous_key)


class DetailedChoice:
    """Collects one request's decisions, a rank at a time, and turns them into its claim and its answer."""

    def __init__(self, state: State, task: ChoiceTask, checked: DecisionRequest, commit: Commit, now: float) -> None:
        self._state, self.task, self._request, self._checked, self._now = state, task, task.request, checked, now
        self.records, self._commit = b"", commit
        self._slots: list[tuple[str, list[str]]] = self._request.get("slots") or []  # type: ignore[assignment]
        self._served: list[NewDecision] = []  # one for each rank
        self._remaining = checked  # with the arms that are left for the next rank
        self._trial: Trial | None = None  # of a unit that has been here before
        self._preferred: list[str] = []
        if task.stored and self._request.get("unit") is not None:
            self._recall(Assignment.parse(task.stored))

    def next_request(self) -> DecisionRequest:
        """Return the request for the next rank."""
        request = self._remaining
        for arm in self._slots[len(self._served)][1] if self._slots else ():
            if (fewer := request.without(arm)).eligible.any():
                request = fewer
        return _sticky(request, self._preferred) if self._preferred else request

    def add_rank(self, decision: NewDecision) -> bool:
        """Add the decision for a rank, and say whether the request wants another."""
        request, record = self._request, decision.record
        if (labels := self._labels(decision.arm, record)) is not NO_LABELS:
            record = labelled(record, labels)
        if self._trial and not self._served:
            record = self._in_trial(self._trial, decision.arm, record)
        decision.replace_record(flagged(record, DEFERRED) if request.get("defer") else record)
        self._served.append(decision)
        self.records += decision.record
        if len(self._served) >= (request.get("top") or 1):
            return False
        self._remaining = self._remaining.without(decision.arm)
        return bool(self._remaining.eligible.any())

    def claim(self) -> Claim:
        """Return its decisions as a claim on its key."""
        trial, slots = self._trial, [name for name, _ in self._slots]
        if trial and trial.arms and trial.arms == [rank.arm for rank in self._served[: len(trial.arms)]]:
            trial.arms = [rank.arm for rank in self._served]  # a longer ranking adds to its own arms
        return claim_for(self._state.signer, self.task, self._served, self.records, trial, self._segment, slots)

    def answer(self, at: int, offset: int) -> None:
        """Answer with its own decisions, which were logged at that time and offset."""
        self.task.finish(self._answer_with(self._served, at, offset))

    def answer_from(self, stored: bytes, closed: int) -> None:
        """Answer with the earlier decisions that its key holds, or else ready the task for another attempt."""
        task, earlier = self.task, Assignment.parse(stored)
        served = self._reusable(earlier, closed)
        if not served:
            task.stored = stored
        elif earlier.flags & DEFERRED and not self._request.get("defer"):
            task.unexposed = self._answer_with(served, earlier.at, earlier.offset)
        else:
            task.finish(self._answer_with(served, earlier.at, earlier.offset))

    @property
    def _segment(self) -> str | None:
        return self._trial.segment if self._trial else self._request.get("segment")

    def _labels(self, arm: str, record: bytes) -> Labels:
        """Return what the next rank's record needs beyond its decision."""
        model, request, labels = self._state.model, self._request, NO_LABELS
        if request.get("top"):
            labels = Labels(len(self._served) + 1, self._merit(arm), self._segment)
        elif segment := self._segment:
            labels = Labels(segment=segment)
        if model.logs_units and (unit := request.get("unit")) is not None:
            labels = with_unit(labels, str(unit), self._state.signer.digest(str(unit)), self._commit)
        if model.logs_candidates and not self._served:
            labels = with_candidates(labels, self.next_request(), record, self._commit) or labels
        return labels

    def _merit(self, arm: str) -> float:
        """Return what an action is expected to earn, or 0 if that is the same for every request."""
        if (means := self._state.model.learner.merits(self._checked)) is None:
            return 0.0
        return max(means.item(self._checked.actions.index[arm]), LEAST_MERIT * float(abs(means).mean()))

    def _reusable(self, earlier: Assignment, closed: int) -> list[ServedArm] | None:
        """Return the earlier decisions, if they answer this request too."""
        if earlier.at <= max((self._now - self._state.model.config.reward.window_s) * MICROSECONDS, closed):
            return None
        if self._request.get("unit") is None:
            return earlier.served
        request, preferred = self._checked, _preferred(earlier)
        ranks: list[ServedArm] = []
        for rank in earlier.served[: (wanted := len(self._served) or 1)]:
            request = _sticky(request.without(ranks[-1].arm) if ranks else request, preferred)
            if not request.imposed or request.actions.ids[request.imposed[0]] != rank.arm:
                return None
            ranks.append(ServedArm(rank.arm, 1.0, request.imposed[1], rank.size))
        return ranks if len(ranks) == wanted else None

    def _recall(self, earlier: Assignment) -> None:
        """Take up the arms and the trial of a unit that needs a new decision."""
        model, checked = self._state.model, self._checked
        if earlier.has_expired(self._now, model.config):
            return
        self._preferred, trial = _preferred(earlier), earlier.trial(model.learner.arms.index)
        # A unit starts afresh if it has only seen a pin that is over, or if its own action is no longer offered.
        if trial.arms[0] in checked.actions.index if trial.arms else checked.imposed:
            self._trial = trial

    def _in_trial(self, trial: Trial, arm: str, record: bytes) -> bytes:
        """Return a record as part of the unit's trial, and note if that shows it another arm than its own."""
        switches = bool(trial.arms) and arm != trial.arms[0] and not trial.has_switched
        trial.has_switched |= switches and not self._request.get("defer")  # a deferred one may never be shown
        return returning(record, trial.start, switches=switches)

    def _answer_with(self, served: Sequence[ServedArm], at: int, offset: int) -> Decision:
        decision = answer_for(self._state.signer, self._checked.actions, served[0], at, offset)
        if top := self._request.get("top"):
            ranking = decision["ranking"] = []
            for rank in served[:top]:
                own = answer_for(self._state.signer, self._checked.actions, rank, at, offset)
                ranking.append({"arm": rank.arm, "decision_id": own["decision_id"], "value": own["value"]})
                offset += rank.size
        if "orders_rest" in self._request and (means := self._state.model.learner.merits(self._checked)) is not None:
            named = zip(self._checked.actions.ids, means.tolist(), strict=True)
            decision["scores"] = {name: {"mean": mean, "bonus": None, "score": None} for name, mean in named}
        if self._served and (explanation := self._served[0].explanation):
            decision["scores"], drivers = explanation
            if drivers is not None and self._served[0].arm == decision["arm"]:
                decision["drivers"] = drivers
        return decision


def _preferred(assignment: Assignment) -> list[str]:
    """List the arms that a unit should get if it can: its own, and then any that stood in for them last."""
    own = assignment.own_arms
    return own and own + [rank.arm for rank in assignment.served]


def _sticky(request: DecisionRequest, preferred: list[str]) -> DecisionRequest:
    """Impose the first of a unit's preferred arms that is eligible, unless there is a pin."""
    for arm in preferred:
        if request.imposed:
            break
        request = request.imposing(arm, "sticky")
    return request
