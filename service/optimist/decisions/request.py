"""Checks a request against its experiment, and reduces it to what deciding needs."""

from collections.abc import Iterable

import numpy as np

from optimist.arrays import Bools
from optimist.errors import InvalidRequestError, not_an_arm
from optimist.experiments.definition import Definition
from optimist.features.schema import FeatureSchema, Kind, kind_of
from optimist.models.actions import ActionSet, DecisionRequest
from optimist.models.model import Model, learner_for
from optimist.schema.fields import Features
from optimist.schema.requests import ChooseRequest

# These fields of a request say nothing about which arm it should get.
_BARE_FIELDS = frozenset({"experiment", "unit", "request_id", "defer", "segment"})


def decision_request(model: Model, request: ChooseRequest) -> DecisionRequest:
    """Validate a request, or raise `InvalidRequestError`."""
    if model.bare_request and _BARE_FIELDS.issuperset(request):
        return model.bare_request
    checked = model.learner.request(_context(model, request), request.get("actions"))
    checked.explain, checked.scores = (
        request.get("explain", False),
        [] if request.get("top") or "orders_rest" in request else None,
    )
    restrict(checked, request)
    return checked.imposing(model.pinned, "pinned") if model.pinned else checked


def restrict(checked: DecisionRequest, request: ChooseRequest) -> None:
    """Apply `eligible`, and check `top` and `previous_unit`. A request's own actions may be any number."""
    if request.get("previous_unit") is not None and request.get("unit") is None:
        raise InvalidRequestError("previous_unit: send it beside `unit`, which is the id that the visitor has now.")
    if eligible := request.get("eligible"):
        checked.eligible = _among(checked.actions, eligible)
        checked.is_restricted |= not np.array_equal(checked.eligible, checked.actions.playable)
    if (top := request.get("top")) and top > len(checked.actions.ids) and not request.get("actions"):
        raise InvalidRequestError(f"top: there are only {len(checked.actions.ids)} arms to rank.")


def awaits_schema(model: Model) -> bool:
    """Say whether the next request may fix which features the experiment has."""
    return not (model.started or model.has_features) and model.config.policy.works_with_features


def may_fix_schema(model: Model, requests: Iterable[ChooseRequest]) -> bool:
    """Say whether any of these requests may fix the experiment's features, or bring its first context."""
    return model.lacks_context and (awaits_schema(model) or any(_context(model, each) is not None for each in requests))


def with_schema_of(model: Model, request: ChooseRequest) -> Definition | None:
    """Return the definition with its feature schema fixed by a request, or None if the request fixes nothing."""
    if not may_fix_schema(model, [request]) or request.get("force") or request.get("leaves_schema_open"):
        return None
    if not (schema := _schema_for(model, request)):
        return None
    fixed = model.definition.with_schema(schema)
    # A request that is refused must fix nothing.
    restrict(learner_for(fixed).request(_context(model, request), request.get("actions")), request)
    return fixed


def _schema_for(model: Model, request: ChooseRequest) -> FeatureSchema | None:
    context, actions, arms = kind_of(_context(model, request)), request.get("actions"), model.config.arms
    if schema := model.definition.features:
        return schema.with_context(context, model.learner.dimensions)
    if actions and not model.started:
        action: Kind = kind_of(actions[0].get("features")) or "named"
    elif arms and not actions:
        action = kind_of(arms[0].features)
    else:
        return None
    if context is None and action is None:
        return None
    schema = FeatureSchema(
        context=context, action=action, brings_actions=bool(actions), context_came_late=model.started
    )
    return schema.fitted(len(arms)) if model.config.policy.options.has_sparse_model else schema


def _context(model: Model, request: ChooseRequest) -> Features | None:
    """Return the request's context, unless it is optional and the experiment does without one."""
    if "context_is_optional" in request:
        schema = model.definition.features
        if not schema.context if schema else model.config.policy.works_without_features:
            return None
    return request.get("context")


def _among(actions: ActionSet, names: list[str]) -> Bools:
    """Mark the named arms. Paused or dropped ones are passed over, so that an edit cannot fail an app's requests."""
    eligible = np.zeros(len(actions.ids), bool)
    try:
        eligible[[actions.index[name] for name in names]] = True
    except KeyError as unknown:
        raise not_an_arm("eligible", unknown.args[0], actions.ids) from None
    eligible &= actions.playable
    if not eligible.any():
        raise InvalidRequestError("eligible: all of these arms are paused or dropped. List one that can be served.")
    return eligible
