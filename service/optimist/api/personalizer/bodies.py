"""Personalizer's requests and answers, and its features in this service's form."""

from contextlib import suppress
from typing import Annotated, Any, NotRequired, Required, TypedDict

from pydantic import ConfigDict, Field, ValidationError, with_config

from optimist import limits
from optimist.api.fastpath.actions import CACHE_BYTES, FAULTS, KnownAction, split_actions
from optimist.features.rows import RowCache
from optimist.schema.fields import Amount, Features, Text
from optimist.schema.requests import Action
from optimist.schema.validation import adapter, invalid

# Its SDKs send null for what is unset, and it passes over fields that it does not know.
_LENIENT = ConfigDict(allow_inf_nan=False)
Namespaces = Annotated[list[dict[str, Any]], Field(max_length=limits.NAMED_FEATURES)]
Ids = Annotated[list[Text], Field(max_length=limits.ACTIONS)]


@with_config(_LENIENT)
class RankableAction(TypedDict):
    """An action, with a list of objects of features."""

    id: Text
    features: NotRequired[Namespaces | None]


@with_config(_LENIENT)
class Slot(TypedDict, total=False):
    """A place on the page. Its `features` are not used: how often each place is seen is learned."""

    id: Required[Text]
    baselineAction: Text | None
    excludedActions: Ids | None


@with_config(_LENIENT)
class Event(TypedDict, total=False):
    """A request to rank, apart from its actions."""

    contextFeatures: Namespaces | None
    excludedActions: Ids | None
    eventId: Text | None
    deferActivation: bool | None
    slots: Annotated[list[Slot], Field(min_length=1, max_length=limits.TOP)]


class RankRequest(Event):
    """A request to rank actions or, with `slots`, to fill those."""

    actions: Annotated[list[RankableAction], Field(min_length=1, max_length=limits.ACTIONS)]


class RankedAction(TypedDict):
    """An action, with the chance that it had of being the first. Those after the first share the rest evenly."""

    id: str
    probability: float


class RankResponse(TypedDict):
    """The action to show, and all of them in order. Only the first is a decision."""

    eventId: str
    rewardActionId: str
    ranking: list[RankedAction]


class FilledSlot(TypedDict):
    """The action to show in a slot."""

    id: str
    rewardActionId: str


class MultiSlotResponse(TypedDict):
    """The action for each slot."""

    eventId: str
    slots: list[FilledSlot]


@with_config(_LENIENT)
class Reward(TypedDict):
    """An event's reward."""

    value: Amount


class SlotReward(Reward):
    """One slot's reward."""

    slotId: Text


class SlotRewards(TypedDict):
    """The rewards of some of an event's slots."""

    reward: Annotated[list[SlotReward], Field(min_length=1, max_length=limits.TOP)]


def named_features(namespaces: list[dict[str, Any]] | None, field: str) -> Features:
    """Return a list of objects as one object of valid named features."""
    try:
        features: Features = adapter(Features).validator.validate_python(_merged(namespaces or []), strict=True)
    except ValidationError as error:
        raise invalid([{**fault, "loc": (field, *fault["loc"])} for fault in error.errors()]) from None
    return features


def _merged(namespaces: list[dict[str, Any]]) -> dict[str, Any]:
    """Join objects. A name that starts with `_` is no feature, and one that recurs gets its object's number."""
    merged: dict[str, Any] = {}
    for number, namespace in enumerate(namespaces):
        for name, value in namespace.items():
            if not name.startswith("_"):
                objects = [value] if type(value) is dict else value
                is_nested = type(objects) is list and objects and all(type(each) is dict for each in objects)
                merged[f"{name}#{number}" if name in merged else name] = _merged(objects) if is_nested else value
    return merged


def _action(action: RankableAction) -> KnownAction:
    return KnownAction(Action(id=action["id"], features=named_features(action.get("features"), "actions.features")))


_known = RowCache(lambda json: _action(adapter(RankableAction).validator.validate_json(json)), CACHE_BYTES)


def parse_rank(body: bytes) -> tuple[Event, list[KnownAction]]:
    """Validate a request to rank. Its actions are returned as `/choose` takes them."""
    with suppress(*FAULTS):
        rest, actions = split_actions(body, _known)
        return adapter(Event).validator.validate_json(rest), actions
    request: RankRequest = adapter(RankRequest).validator.validate_json(body)
    return request, list(map(_action, request["actions"]))
