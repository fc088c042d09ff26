"""A batch of rewards and exposures, from request to answer."""

from optimist.engine.tasks import RewardTask, Work
from optimist.errors import InvalidRequestError, OptimistError, UnknownDecisionError, WindowClosedError
from optimist.schema.answers import Outcome
from optimist.schema.requests import ExposeRequest, RewardRequest
from optimist.schema.reward import RewardSpec
from optimist.store.ids import Signer
from optimist.store.messages import Commit, Feedback, RewardRules, RewardStatus
from optimist.store.state import State

_OUTCOMES: dict[RewardStatus, Outcome] = {
    b"applied": {"status": "applied"},
    b"duplicate": {"status": "duplicate"},
    b"ignored": {
        "status": "ignored",
        "message": 'A different reward came first. To count several, set reward.combine to "sum".',
    },
    b"unexposed": {
        "status": "ignored",
        "message": "The unit's latest decision was deferred and never exposed. If it was shown, call /expose first.",
    },
}


def reward(state: State, tasks: list[RewardTask], commit: Commit) -> Work:
    """Validate rewards and exposures, have Redis log those that count, and answer with the status of each.

    Even a refusal waits for the receipt, because it may rest on a definition that has since changed.
    """
    spec, first = state.model.config.reward, len(commit.feedback)
    low, high = spec.bounds
    commit.rules = rules = RewardRules(combine=spec.combine, low=low, high=high)
    sent, refused = [], []
    for task in tasks:
        try:
            commit.feedback.append(_feedback(state.signer, spec, rules, task.request))
            sent.append(task)
        except OptimistError as error:
            refused.append((task, error))
    receipt = yield
    for task, refusal in refused:
        task.finish(refusal)
    for task, status in zip(sent, receipt.statuses[first:], strict=True):
        task.finish(_OUTCOMES.get(status) or _refusal(spec, task.request, status))


def _feedback(signer: Signer, spec: RewardSpec, rules: RewardRules, request: ExposeRequest) -> Feedback:
    feedback: Feedback
    if request.decision_id:
        feedback = {"position": signer.position(request.decision_id)}
    else:
        feedback = {"unit": signer.digest(str(request.unit))}
    if type(request) is RewardRequest:
        feedback["value"] = value = float(request.reward)
        if not rules["low"] <= value <= rules["high"]:
            raise InvalidRequestError(f"reward: {value:g} is outside {_range(spec)}")
        # Only the first reward counts under `first`, so a decision's own id is enough to recognise a repeat.
        if request.reward_id is not None and ("unit" in feedback or rules["combine"] != "first"):
            feedback["reward_id"] = signer.digest(str(request.reward_id))
    return feedback


def _refusal(spec: RewardSpec, request: ExposeRequest, status: RewardStatus) -> OptimistError:
    if status == b"late":
        return WindowClosedError(
            f"This decision's reward window has closed. It is {spec.window_s:g} s; "
            "raise reward.window_s if rewards take longer."
        )
    if status == b"out_of_range":
        return InvalidRequestError(f"reward: this decision's sum would be outside {_range(spec)}")
    if request.unit is not None:
        return UnknownDecisionError("unit: it has no decision in this experiment. Send it to /choose first.")
    return UnknownDecisionError()


def _range(spec: RewardSpec) -> str:
    low, high = ("null" if end is None else f"{end:g}" for end in spec.range)
    return f"the experiment's range, [{low}, {high}]. Widen reward.range if it is real."
