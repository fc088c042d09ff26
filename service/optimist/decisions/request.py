"""Checks a request against its experiment, and reduces it to what deciding needs."""

import numpy as np

from optimist.arrays import Bools
from optimist.errors import InvalidRequestError, not_an_arm
from optimist.experiments.definition import Definition
from optimist.features.schema import Shape, describe, kind_of
from optimist.models.actions import Ask, Menu
from optimist.models.model import Model
from optimist.schema.fields import Features
from optimist.schema.requests import ChooseRequest

# These fields of a request say nothing about which arm it should get.
_NO_BEARING = frozenset({"experiment", "unit", "request_id", "defer"})


def ask_for(model: Model, request: ChooseRequest) -> Ask:
    if model.usual_ask and _NO_BEARING.issuperset(request):
        return model.usual_ask
    if model.space:
        ask = _with_features(model, request)
    else:
        _check_plain(model, request)
        ask = Ask(model.menu, model.menu.playable, b"", request.get("explain", False))
    narrow(ask, request)
    return ask.pinned_to(model.pinned) if model.pinned else ask


def narrow(ask: Ask, request: ChooseRequest) -> None:
    """Apply `eligible`, and check `top`. A request's own actions may be any number."""
    if eligible := request.get("eligible"):
        ask.eligible = _among(ask.menu, eligible)
    if (top := request.get("top")) and top > len(ask.menu.ids) and not request.get("actions"):
        raise InvalidRequestError(f"top: there are only {len(ask.menu.ids)} arms to rank.")


def awaits_shape(model: Model) -> bool:
    """Whether the next request may fix which features the experiment has."""
    return not (model.started or model.space or model.config.policy.takes_features == "never")


def shaped_by(model: Model, request: ChooseRequest) -> Definition | None:
    """The definition with its shape fixed by `request`, or None if that fixes nothing."""
    if not awaits_shape(model):
        return None
    definition, actions = model.definition, request.get("actions")
    options = [action["features"] for action in actions[:1]] if actions else [arm.features for arm in model.config.arms]
    # A bulk evaluation reaches every experiment, including those that are meant for other callers.
    if not options or request.get("force") or ("is_flag" in request and request.get("defer")):
        return None
    context, action = kind_of(_context(definition, request)), kind_of(options[0])
    if context is None and action is None:
        return None
    shaped = definition.shaped(Shape(context=context, action=action, brings_actions=bool(actions)))
    ask_for(Model(shaped), request)  # a request that is refused must fix nothing
    return shaped


def _context(definition: Definition, request: ChooseRequest) -> Features | None:
    if "is_flag" in request:
        shape = definition.shape
        if not (shape.context if shape else definition.config.policy.takes_features == "always"):
            return None
    return request.get("context")


def _with_features(model: Model, request: ChooseRequest) -> Ask:
    assert model.space
    shape, menu = model.space.shape, model.menu
    context = request.get("context") if shape.context else _context(model.definition, request)
    kind = kind_of(context)
    if kind != shape.context and (kind, shape.context) != (None, "named"):
        raise InvalidRequestError(
            f"context: expected {describe(shape.context)}, as in this experiment's first request, "
            f"but got {describe(kind)}."
        )
    actions = request.get("actions")
    if (actions is not None) != shape.brings_actions:
        state = "needs them in every request" if shape.brings_actions else "chooses among its own arms"
        raise InvalidRequestError(f"actions: this experiment {state}, as its first request fixed.")
    if actions:
        menu = menu.of_actions(actions, model.space)
        if not menu.playable.any():
            raise InvalidRequestError("actions: all of them are paused.")
    return Ask(menu, menu.playable, model.space.context.pack(context), request.get("explain", False))


def _check_plain(model: Model, request: ChooseRequest) -> None:
    config = model.config
    if not config.arms:
        raise InvalidRequestError("actions: this experiment has no arms, so every request must bring them.")
    if config.policy.takes_features == "always":
        raise InvalidRequestError(f"context: policy {config.policy.name!r} needs a context, or actions.")
    if request.get("actions") or (request.get("context") is not None and "is_flag" not in request):
        field = "actions" if request.get("actions") else "context"
        way = 'create an experiment with "policy": "linucb"'
        if config.policy.takes_features == "optionally":
            way = "reset it: its first decision, which an OFREP prefetch can make too, had none"
        raise InvalidRequestError(
            f"{field}: this experiment runs {config.policy.name!r} without features. Leave {field} out, or {way}."
        )


def _among(menu: Menu, names: list[str]) -> Bools:
    """A paused or dropped arm may be listed, so that an operator's change cannot fail an app's requests."""
    eligible = np.zeros(len(menu.ids), bool)
    try:
        eligible[[menu.index[name] for name in names]] = True
    except KeyError as unknown:
        raise not_an_arm("eligible", unknown.args[0], menu.ids) from None
    eligible &= menu.playable
    if not eligible.any():
        raise InvalidRequestError("eligible: all of these arms are paused or dropped. List one that can be served.")
    return menu.playable if np.array_equal(eligible, menu.playable) else eligible
