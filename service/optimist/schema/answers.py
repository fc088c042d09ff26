"""What the service answers. These are plain dictionaries, which cost next to nothing to build."""

from typing import Any, Literal, NotRequired, TypedDict

from pydantic import with_config

from optimist.schema.fields import EXAMPLE_ID, examples

Reason = Literal["policy", "holdout", "sticky", "pinned", "forced", "fallback", "outside"]


class RankedArm(TypedDict):
    """One place in a ranking, with a decision of its own."""

    arm: str
    decision_id: str | None
    value: Any


class Score(TypedDict):
    """An arm's mean, its exploration bonus, and their sum.

    `bonus` and `score` are null where they are infinite, as for an arm that `ucb1` has yet to try.
    """

    mean: float
    bonus: float | None
    score: float | None


@with_config(
    examples(
        {
            "decision_id": EXAMPLE_ID,
            "arm": "b",
            "value": {"price": 19},
            "probability": 1.0,
            "reason": "policy",
        }
    )
)
class Decision(TypedDict):
    """The arm to show. `probability` is the true chance that this request got it.

    With `explain`, `drivers` names the features that did most to set this arm's mean apart from the others'.
    """

    decision_id: str | None
    arm: str
    value: Any
    probability: float
    reason: Reason
    ranking: NotRequired[list[RankedArm]]
    scores: NotRequired[dict[str, Score]]
    drivers: NotRequired[dict[str, float]]


@with_config(examples({"status": "applied"}))
class Outcome(TypedDict):
    """What became of a reward or an exposure.

    `applied`: counted now. `duplicate`: counted before. `ignored`: a different reward came first, or the unit
    was never exposed or is outside the experiment's `traffic`.
    """

    status: Literal["applied", "duplicate", "ignored"]
    message: NotRequired[str]


class ErrorDetail(TypedDict):
    """A stable code, and a message that names the cause and the fix."""

    code: str
    message: str


@with_config(examples({"error": {"code": "unknown_experiment", "message": "experiment: 'hero' does not exist."}}))
class Failure(TypedDict):
    """The body of every error."""

    error: ErrorDetail


class BatchResults[Result](TypedDict):
    """One result for each request, in order."""

    results: list[Result | Failure]
