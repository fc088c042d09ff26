"""The rewards and exposures of one batch: checked before the commit, and answered after it."""

from optimist.engine.tasks import Result, Task
from optimist.errors import InvalidRequestError, OptimistError, UnknownDecisionError, WindowClosedError
from optimist.schema.answers import Decision, Outcome
from optimist.schema.requests import ExposeRequest, RewardRequest
from optimist.store.messages import Feedback, Receipt, Rules, Verdict
from optimist.store.state import State

_OUTCOMES: dict[Verdict, Outcome] = {
    b"applied": {"status": "applied"},
    b"duplicate": {"status": "duplicate"},
    b"ignored": {
        "status": "ignored",
        "message": 'A different reward came first. To count several, set reward.combine to "sum".',
    },
}


class Rewarding:
    def __init__(self, state: State, tasks: list[Task]) -> None:
        self._signer, self._spec = state.signer, state.model.config.reward
        self._bounds = self._spec.bounds
        self.rules: Rules = (self._spec.combine, *self._bounds)
        self._refused: list[tuple[Task, OptimistError]] = []
        self._sent: list[Task] = []  # one for each piece of feedback
        self.feedback: list[Feedback] = []
        for task in tasks:
            try:
                feedback = self._exposures(task.found) if task.found else [self._feedback(task.request)]
            except OptimistError as error:
                self._refused.append((task, error))
            else:
                self.feedback += feedback
                self._sent += [task] * len(feedback)

    def settle(self, receipt: Receipt) -> None:
        for task, error in self._refused:
            task.finish(task.found or error)
        for task, verdict in zip(self._sent, receipt.verdicts, strict=True):
            task.finish(task.found or _OUTCOMES.get(verdict) or self._refusal(task.request, verdict))

    def _exposures(self, decision: Decision) -> list[Feedback]:
        ids = [rank["decision_id"] for rank in decision.get("ranking") or [decision]]
        return [(self._signer.position(decision_id or ""), False, False, False) for decision_id in ids]

    def _feedback(self, request: ExposeRequest) -> Feedback:
        by_unit = request.decision_id is None
        key = (
            self._signer.position(request.decision_id)
            if request.decision_id
            else self._signer.digest(str(request.unit))
        )
        if type(request) is not RewardRequest:
            return key, by_unit, False, False
        value = float(request.reward)
        if not self._bounds[0] <= value <= self._bounds[1]:
            raise InvalidRequestError(f"reward: {value:g} is outside {self._range()}")
        # Only the first reward counts under `first`, so a decision's own id is enough to recognise a repeat.
        needs_id = request.reward_id is not None and (by_unit or self._spec.combine != "first")
        return key, by_unit, value, needs_id and self._signer.digest(str(request.reward_id))

    def _refusal(self, request: ExposeRequest, verdict: Verdict) -> Result:
        if verdict == b"late":
            return WindowClosedError(
                f"This decision's reward window has closed. It is {self._spec.window_s:g} s; "
                "raise reward.window_s if rewards take longer."
            )
        if verdict == b"out_of_range":
            return InvalidRequestError(f"reward: this decision's sum would be outside {self._range()}")
        if request.unit is not None:
            return UnknownDecisionError("unit: it has no decision in this experiment. Send it to /choose first.")
        return UnknownDecisionError()

    def _range(self) -> str:
        low, high = ("null" if end is None else f"{end:g}" for end in self._spec.range)
        return f"the experiment's range, [{low}, {high}]. Widen reward.range if it is real."
