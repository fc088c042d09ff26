"""Why a request got its arm."""

import math
from typing import NamedTuple

from optimist.models.actions import DecisionRequest
from optimist.models.learner import Learner
from optimist.policies.base import Selection
from optimist.schema.answers import Score

DRIVERS = 5


class Explanation(NamedTuple):
    """Each eligible arm's score, and the features that did most for the chosen one."""

    scores: dict[str, Score]
    drivers: dict[str, float] | None


def explain(learner: Learner, request: DecisionRequest, selection: Selection, now: float) -> Explanation:
    """Explain the arm of the first request of a round."""
    columns = request.actions.ids, request.eligible, selection.mean.tolist(), selection.bonus.tolist()
    scores = {name: _score(mean, bonus) for name, eligible, mean, bonus in zip(*columns, strict=False) if eligible}
    drivers = learner.drivers(request, selection.arms[0], now)
    if drivers:
        drivers = dict(sorted(drivers.items(), key=lambda driver: -abs(driver[1]))[:DRIVERS])
    return Explanation(scores, drivers)


def _score(mean: float, bonus: float) -> Score:
    if math.isfinite(bonus):
        return {"mean": mean, "bonus": bonus, "score": mean + bonus}
    return {"mean": mean, "bonus": None, "score": None}
