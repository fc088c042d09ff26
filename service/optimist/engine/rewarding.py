"""The rewards of one batch: checked before the commit, and answered after it."""

from optimist.engine.task import Result, Task
from optimist.errors import InvalidRequestError, OptimistError, UnknownDecisionError, WindowClosedError
from optimist.schema.answers import Outcome
from optimist.schema.requests import RewardRequest
from optimist.store.messages import Receipt, Report, Verdict
from optimist.store.store import Loaded

_OUTCOMES: dict[Verdict, Outcome] = {
    b"applied": {"status": "applied"},
    b"duplicate": {"status": "duplicate"},
    b"ignored": {
        "status": "ignored",
        "message": 'A different reward came first. To count several, set reward.combine to "sum".',
    },
}


class Rewarding:
    def __init__(self, state: Loaded, tasks: list[Task]) -> None:
        self._signer, self._spec = state.signer, state.model.definition.config.reward
        self._bounds = self._spec.bounds
        self._refused: list[tuple[Task, OptimistError]] = []
        self._sent: list[Task] = []
        self.reports: list[Report] = []
        for task in tasks:
            try:
                self.reports.append(self._report(task.request))
                self._sent.append(task)
            except OptimistError as error:
                self._refused.append((task, error))

    def settle(self, receipt: Receipt) -> None:
        for task, error in self._refused:
            task.finish(error)
        for task, verdict in zip(self._sent, receipt.verdicts, strict=True):
            task.finish(_OUTCOMES.get(verdict) or self._refusal(verdict))

    def _report(self, request: RewardRequest) -> Report:
        position, value = self._signer.position(request.decision_id), float(request.reward)
        if not self._bounds[0] <= value <= self._bounds[1]:
            raise InvalidRequestError(f"reward: {value:g} is outside {self._range()}")
        return position, False, value, False

    def _refusal(self, verdict: Verdict) -> Result:
        if verdict == b"late":
            return WindowClosedError(
                f"This decision's reward window has closed. It is {self._spec.window_s:g} s; "
                "raise reward.window_s if rewards take longer."
            )
        if verdict == b"out_of_range":
            return InvalidRequestError(f"reward: this decision's sum would be outside {self._range()}")
        return UnknownDecisionError()

    def _range(self) -> str:
        low, high = ("null" if end is None else f"{end:g}" for end in self._spec.range)
        return f"the experiment's range, [{low}, {high}]. Widen reward.range if it is real."
