"""A batch of rewards and exposures, from request to answer."""

from optimist.decisions.traffic import is_outside
from optimist.engine.tasks import Answer, Result, RewardTask
from optimist.errors import (
    EarlyRewardError,
    InvalidRequestError,
    OptimistError,
    UnknownDecisionError,
    WindowClosedError,
)
from optimist.models.model import Model
from optimist.schema.answers import Outcome
from optimist.schema.requests import EventReward, ExposeRequest, RewardRequest
from optimist.schema.reward import OutcomeSpec
from optimist.store.messages import Commit, Feedback, Receipt, RewardRules, RewardStatus
from optimist.store.records import MICROSECONDS
from optimist.store.state import State

MAX_SKEW_S = 60  # between the caller's clock and Redis's

_OUTCOMES: dict[RewardStatus, Outcome] = {
    b"applied": {"status": "applied"},
    b"duplicate": {"status": "duplicate"},
    b"ignored": {
        "status": "ignored",
        "message": 'A different reward came first. To count several, set reward.combine to "sum".',
    },
    b"unexposed": {
        "status": "ignored",
        "message": "The decision was deferred and never exposed. If it was shown, call /expose first.",
    },
}
_OUTSIDE: Outcome = {"status": "ignored", "message": "It is outside the experiment's share of the traffic."}


def reward(state: State, tasks: list[RewardTask], commit: Commit, now: float) -> Answer:
    """Validate rewards and exposures, and add them to a commit. Returns what answers them with their statuses.

    Even a refusal waits for the receipt, because it may rest on a definition that has since changed.
    """
    feedback, sent, refused = [], [], []
    for task in tasks:
        try:
            feedback.append(_feedback(state, task.request, now))
            sent.append(task)
        except OptimistError as error:
            refused.append((task, error))
    commit.rules, first = _rules(state.model.config.reward), commit.add_feedback(feedback)

    def answer(receipt: Receipt) -> None:
        for task, refusal in refused:
            task.finish(refusal)
        for place, task in enumerate(sent, first):
            status = receipt.statuses[place]
            task.finish(_OUTCOMES.get(status) or _refusal(state.model, task.request, status))

    return answer


def _rules(spec: OutcomeSpec) -> RewardRules:
    low, high = spec.bounds
    return {"combine": spec.combine, "low": low, "high": high}


def _feedback(state: State, request: ExposeRequest, now: float) -> Feedback:
    feedback: Feedback
    signer = state.signer
    if request.decision_id:
        feedback = {"position": signer.position(request.decision_id)}
    elif request.unit is not None:
        feedback = {"unit": signer.digest(str(request.unit))}
    else:
        feedback = {"request": signer.digest(str(request.request_id))}
    if not isinstance(request, RewardRequest):
        return feedback
    if request.unit is not None or request.metric or type(request) is EventReward:
        feedback["needs_exposure"] = True
    feedback["value"] = value = float(request.reward)
    spec = state.model.config.spec_of(request.metric, value)
    if metric := request.metric:
        feedback["metric"], feedback["rules"] = state.model.metric_numbers[metric], _rules(spec)
    if request.time:
        if request.time.timestamp() > now + MAX_SKEW_S:
            raise InvalidRequestError("time: it is in the future. Without a time zone it is read as UTC.")
        feedback["time"] = round(min(request.time.timestamp(), now) * MICROSECONDS)
    # Only the first reward counts under `first`, so a decision's own id is enough to recognise a repeat.
    if request.reward_id is not None and ("unit" in feedback or spec.combine != "first"):
        feedback["reward_id"] = signer.digest(f"\0{metric}\0{request.reward_id}" if metric else str(request.reward_id))
    return feedback


def _refusal(model: Model, request: ExposeRequest, status: RewardStatus) -> Result:
    if status == b"late":
        remedy = "raise reward.window_s if rewards take longer, or send `time` if it happened earlier"
        if getattr(request, "time", None):
            remedy = "`time` must lie within it, and the reward must be sent within retention_s of the decision"
        window_s = model.config.reward.window_s
        return WindowClosedError(f"This decision's reward window has closed. It is {window_s:g} s; {remedy}.")
    if status == b"early":
        return EarlyRewardError("time: it is before the decision. Without a time zone it is read as UTC.")
    if status == b"out_of_range":
        metric = getattr(request, "metric", None)
        return InvalidRequestError(
            f"reward: this decision's sum would be outside {model.config.range_in_words(metric)}"
        )
    if request.decision_id:
        return UnknownDecisionError()
    if is_outside(
        model, {"experiment": request.experiment or "", "unit": request.unit, "request_id": request.request_id}
    ):
        return _OUTSIDE
    if request.unit is None:
        return UnknownDecisionError(
            "request_id: no retained decision has it. One that has a unit goes by that instead."
        )
    return UnknownDecisionError("unit: it has no decision in this experiment. Send it to /choose first.")
