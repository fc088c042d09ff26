"""Why a request got its arm."""

import math
from collections import Counter
from typing import NamedTuple

from optimist.arrays import Floats
from optimist.features.encoder import Space
from optimist.models.actions import Ask
from optimist.policies.base import Choices, Query
from optimist.schema.answers import Score

DRIVERS = 5


class Explanation(NamedTuple):
    scores: dict[str, Score]
    drivers: dict[str, float] | None


def explain(ask: Ask, choices: Choices, query: Query, space: Space | None) -> Explanation:
    """For the first request of a round."""
    scores: dict[str, Score] = {
        name: {"mean": mean, "bonus": bonus, "score": mean + bonus}
        if math.isfinite(bonus)
        else {"mean": mean, "bonus": None, "score": None}
        for name, eligible, mean, bonus in zip(
            ask.menu.ids, ask.eligible, choices.mean.tolist(), choices.bonus.tolist(), strict=False
        )
        if eligible
    }
    if not space or choices.theta is None or query.vectors is None:
        return Explanation(scores, None)
    terms = (choices.theta * query.vectors[0])[: len(ask.eligible)]  # [arms, d]
    return Explanation(scores, _drivers(terms[choices.arms[0]] - terms[ask.eligible].mean(axis=0), space))


def _drivers(leads: Floats, space: Space) -> dict[str, float]:
    """What each feature adds to the chosen arm's mean, beyond what it adds to the average eligible arm's."""
    effects: Counter[str] = Counter()
    for feature, lead in zip(space.owners(), leads.tolist(), strict=True):
        if feature and lead:
            effects[feature] += lead
    return dict(sorted(effects.items(), key=lambda effect: -abs(effect[1]))[:DRIVERS])
