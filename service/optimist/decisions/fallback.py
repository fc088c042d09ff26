"""Answers for which nothing is recorded: previews, and choices while Redis cannot be reached."""

from dataclasses import replace

import numpy as np

from optimist.decisions.decider import Decider
from optimist.decisions.request import ask_for, narrow, shaped_by
from optimist.errors import not_an_arm
from optimist.models.actions import Ask
from optimist.models.model import Model
from optimist.schema.answers import Decision, Reason
from optimist.schema.requests import ChooseRequest


def forced(model: Model, request: ChooseRequest) -> Decision:
    """A paused arm can be previewed too, and features play no part."""
    wanted, menu = request.get("force"), model.menu
    if actions := request.get("actions"):
        menu = menu.of_ids([action["id"] for action in actions])
    arms = menu.ids if actions else list(menu.values)
    if wanted not in arms:
        raise not_an_arm("force", wanted, arms)
    narrow(ask := Ask(menu, menu.playable, b""), request)
    return _unrecorded(model, request, [wanted, *(arm for arm in ask.eligible_ids() if arm != wanted)], "forced")


def fallback(model: Model, request: ChooseRequest, now: float, rng: np.random.Generator) -> Decision:
    """The pinned arm, or else the one with the best mean: nothing can be learned now, so exploring is pointless.

    A unit gets the default arm. Its own is unknown, and that at least stays the same from one request to the next.
    """
    if request.get("force"):
        return forced(model, request)
    if shaped := shaped_by(model, request):
        model = Model(shaped)
    ask, config = ask_for(model, request), model.config
    means = dict.fromkeys(ask.menu.ids, 0.0) if request.get("unit") is not None else _means(model, ask, now, rng)
    arms = ask.eligible_ids()
    arms.sort(key=lambda arm: (arm != config.pinned, -means[arm], arm != config.default_arm))
    return _unrecorded(model, request, arms, "fallback")


def _means(model: Model, ask: Ask, now: float, rng: np.random.Generator) -> dict[str, float]:
    if not model.space:
        return dict(zip(ask.menu.ids, model.evidence.beliefs(now).mean.tolist(), strict=True))
    picks = Decider(model, now, rng).decide([replace(ask, explain=True)])
    return {arm: score["mean"] for arm, score in picks.explanations[0].scores.items()}


def _unrecorded(model: Model, request: ChooseRequest, arms: list[str], reason: Reason) -> Decision:
    values = model.menu.values
    decision: Decision = {
        "decision_id": None,
        "arm": arms[0],
        "value": values.get(arms[0]),
        "probability": 1.0,
        "reason": reason,
    }
    if top := request.get("top"):
        decision["ranking"] = [{"arm": arm, "decision_id": None, "value": values.get(arm)} for arm in arms[:top]]
    return decision
