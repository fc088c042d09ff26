"""Checks a request against its experiment, and reduces it to what deciding needs."""

from dataclasses import dataclass

from optimist.arrays import Bools
from optimist.errors import InvalidRequestError
from optimist.experiment.definition import Definition
from optimist.experiment.menu import Menu
from optimist.experiment.model import Model
from optimist.features.shape import Shape, describe, kind_of
from optimist.schema.answers import Reason
from optimist.schema.requests import ChooseRequest


@dataclass(slots=True)
class Ask:
    """One arm to be chosen."""

    menu: Menu
    eligible: Bools
    context: bytes
    explain: bool = False
    imposed: tuple[int, Reason] | None = None  # an arm that is served whatever the policy thinks, and why


def ask_for(model: Model, request: ChooseRequest) -> Ask:
    shape, space, menu = model.definition.shape, model.space, model.menu
    if not shape or not space:
        _check_plain(model, request)
        return Ask(menu, menu.playable, b"", request.explain)

    kind = kind_of(request.context)
    if kind != shape.context and (kind, shape.context) != (None, "named"):
        raise InvalidRequestError(
            f"context: expected {describe(shape.context)}, as in this experiment's first request, "
            f"but got {describe(kind)}."
        )
    if (request.actions is not None) != shape.brings_actions:
        state = "needs them in every request" if shape.brings_actions else "chooses among its own arms"
        raise InvalidRequestError(f"actions: this experiment {state}, as its first request fixed.")
    if request.actions:
        menu = menu.of_actions(request.actions, space)
        if not menu.playable.any():
            raise InvalidRequestError("actions: all of them are paused.")
    return Ask(menu, menu.playable, space.context.pack(request.context), request.explain)


def awaits_shape(model: Model) -> bool:
    """Whether the next request may fix which features the experiment has."""
    definition = model.definition
    return not (definition.shape or definition.config.policy.takes_features == "never" or model.tally.decisions.any())


def shaped_by(definition: Definition, request: ChooseRequest) -> Definition | None:
    """The definition with its shape fixed by `request`, or None if that involves no features."""
    options = request.actions or definition.config.arms
    if not options:
        return None
    shape = Shape(
        context=kind_of(request.context),
        action=kind_of(options[0].features),
        brings_actions=bool(request.actions),
    )
    if shape.context is None and shape.action is None:
        return None
    shaped = definition.shaped(shape)
    ask_for(Model(shaped), request)  # a request that is refused must fix nothing
    return shaped


def _check_plain(model: Model, request: ChooseRequest) -> None:
    config = model.definition.config
    if request.context is not None or request.actions:
        field = "actions" if request.actions else "context"
        if not config.arms:
            raise InvalidRequestError("actions: this experiment has no arms, so every request must bring them.")
        raise InvalidRequestError(
            f"{field}: this experiment runs {config.policy.name!r} without features. "
            f'Leave {field} out, or create an experiment with "policy": "linucb".'
        )
    if config.policy.takes_features == "always" or not config.arms:
        raise InvalidRequestError(f"context: policy {config.policy.name!r} needs a context, or actions.")
