"""Checks a request against its experiment, and reduces it to what deciding needs."""

from dataclasses import dataclass

import numpy as np

from optimist.arrays import Bools
from optimist.errors import InvalidRequestError
from optimist.experiment.definition import Definition
from optimist.experiment.menu import Menu
from optimist.experiment.model import Model
from optimist.features.shape import Shape, describe, kind_of
from optimist.schema.answers import Reason
from optimist.schema.fields import Features
from optimist.schema.requests import ChooseRequest, FlagRequest


@dataclass(slots=True)
class Ask:
    """One arm to be chosen."""

    menu: Menu
    eligible: Bools
    context: bytes
    explain: bool = False
    imposed: tuple[int, Reason] | None = None  # an arm that is served whatever the policy thinks, and why

    def place_of(self, arm: str | None) -> int | None:
        """Where an arm is in the menu, if it is eligible."""
        place = self.menu.index.get(arm or "")
        return place if place is not None and self.eligible[place] else None

    def without(self, place: int) -> "Ask":
        """For the next rank."""
        eligible = self.eligible.copy()
        eligible[place] = False
        return Ask(self.menu, eligible, self.context)


def ask_for(model: Model, request: ChooseRequest) -> Ask:
    if model.space:
        ask = _with_features(model, request)
    else:
        if request.context is not None or request.actions or model.needs_features:
            _check_plain(model, request)
        ask = Ask(model.menu, model.menu.playable, b"", request.explain)
    if request.eligible:
        ask.eligible = _among(ask.menu, request.eligible)
    if request.top and request.top > len(ask.menu.ids):
        raise InvalidRequestError(f"top: there are only {len(ask.menu.ids)} arms to rank.")
    if model.pinned and (place := ask.place_of(model.pinned)) is not None:
        ask.imposed = place, "pinned"
    return ask


def awaits_shape(model: Model) -> bool:
    """Whether the next request may fix which features the experiment has."""
    definition = model.definition
    return not (definition.shape or definition.config.policy.takes_features == "never" or model.started)


def shaped_by(definition: Definition, request: ChooseRequest) -> Definition | None:
    """The definition with its shape fixed by `request`, or None if that fixes nothing."""
    options = request.actions or definition.config.arms
    # A bulk evaluation reaches every experiment, including those that are meant for other callers.
    if not options or request.force or (isinstance(request, FlagRequest) and request.defer):
        return None
    context, action = kind_of(_context(definition, request)), kind_of(options[0].features)
    if context is None and action is None:
        return None
    shaped = definition.shaped(Shape(context=context, action=action, brings_actions=bool(request.actions)))
    ask_for(Model(shaped), request)  # a request that is refused must fix nothing
    return shaped


def _context(definition: Definition, request: ChooseRequest) -> Features | None:
    if type(request) is FlagRequest:
        shape = definition.shape
        if not (shape.context if shape else definition.config.policy.takes_features == "always"):
            return None
    return request.context


def _with_features(model: Model, request: ChooseRequest) -> Ask:
    assert model.space
    shape, menu = model.space.shape, model.menu
    context = request.context if shape.context else _context(model.definition, request)
    kind = kind_of(context)
    if kind != shape.context and (kind, shape.context) != (None, "named"):
        raise InvalidRequestError(
            f"context: expected {describe(shape.context)}, as in this experiment's first request, "
            f"but got {describe(kind)}."
        )
    if (request.actions is not None) != shape.brings_actions:
        state = "needs them in every request" if shape.brings_actions else "chooses among its own arms"
        raise InvalidRequestError(f"actions: this experiment {state}, as its first request fixed.")
    if request.actions:
        menu = menu.of_actions(request.actions, model.space)
        if not menu.playable.any():
            raise InvalidRequestError("actions: all of them are paused.")
    return Ask(menu, menu.playable, model.space.context.pack(context), request.explain)


def _check_plain(model: Model, request: ChooseRequest) -> None:
    config = model.definition.config
    if not config.arms:
        raise InvalidRequestError("actions: this experiment has no arms, so every request must bring them.")
    if config.policy.takes_features == "always":
        raise InvalidRequestError(f"context: policy {config.policy.name!r} needs a context, or actions.")
    if request.actions or (request.context is not None and type(request) is not FlagRequest):
        field = "actions" if request.actions else "context"
        raise InvalidRequestError(
            f"{field}: this experiment runs {config.policy.name!r} without features. "
            f'Leave {field} out, or create an experiment with "policy": "linucb".'
        )


def _among(menu: Menu, names: list[str]) -> Bools:
    """A paused or dropped arm may be listed, so that an operator's change cannot fail an app's requests."""
    eligible = np.zeros(len(menu.ids), bool)
    try:
        eligible[[menu.index[name] for name in names]] = True
    except KeyError as unknown:
        raise InvalidRequestError(f"eligible: {unknown} is not one of the arms.") from None
    eligible &= menu.playable
    if not eligible.any():
        raise InvalidRequestError("eligible: all of these arms are paused or dropped. List one that can be served.")
    return menu.playable if np.array_equal(eligible, menu.playable) else eligible
