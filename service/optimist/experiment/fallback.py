"""Answers for which nothing is recorded: previews, and choices while Redis cannot be reached."""

import numpy as np

from optimist.errors import InvalidRequestError
from optimist.experiment.ask import Ask, ask_for, awaits_shape, shaped_by
from optimist.experiment.decide import Decider
from optimist.experiment.model import Model
from optimist.schema.answers import Decision, Reason
from optimist.schema.requests import ChooseRequest


def forced(model: Model, request: ChooseRequest) -> Decision:
    """A paused arm can be previewed too."""
    arms = [action.id for action in request.actions or ()] or list(model.menu.values)
    if request.force not in arms:
        raise InvalidRequestError(f"force: {request.force!r} is not one of the arms.")
    return _unrecorded(model, request, sorted(arms, key=lambda arm: arm != request.force), "forced")


def fallback(model: Model, request: ChooseRequest, now: float, rng: np.random.Generator) -> Decision:
    """The pinned arm, or else the one with the best mean: nothing can be learned now, so exploring is pointless.

    A unit gets the default arm. Its own is unknown, and that at least stays the same from one request to the next.
    """
    if request.force:
        return forced(model, request)
    if awaits_shape(model) and (shaped := shaped_by(model.definition, request)):
        model = Model(shaped)
    ask, config = ask_for(model, request), model.definition.config
    means = dict.fromkeys(ask.menu.ids, 0.0) if request.unit is not None else _means(model, ask, now, rng)
    arms = [arm for arm, eligible in zip(ask.menu.ids, ask.eligible.tolist(), strict=True) if eligible]
    arms.sort(key=lambda arm: (arm != config.pinned, -means[arm], arm != config.default_arm))
    return _unrecorded(model, request, arms, "fallback")


def _means(model: Model, ask: Ask, now: float, rng: np.random.Generator) -> dict[str, float]:
    if not model.space:
        return dict(zip(ask.menu.ids, model.evidence.beliefs(now).mean.tolist(), strict=True))
    ask.explain = True
    (pick,) = Decider(model, now, rng).decide([ask])
    assert pick.explanation
    return {arm: score["mean"] for arm, score in pick.explanation.scores.items()}


def _unrecorded(model: Model, request: ChooseRequest, arms: list[str], reason: Reason) -> Decision:
    values = model.menu.values
    decision: Decision = {
        "decision_id": None,
        "arm": arms[0],
        "value": values.get(arms[0]),
        "probability": 1.0,
        "reason": reason,
    }
    if request.top:
        decision["ranking"] = [
            {"arm": arm, "decision_id": None, "value": values.get(arm)} for arm in arms[: request.top]
        ]
    return decision
