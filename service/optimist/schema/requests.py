"""What apps send to the decision routes."""

from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, Self, TypedDict

from pydantic import AfterValidator, Field, model_validator, with_config

from optimist import limits
from optimist.schema.fields import EXAMPLE_ID, MEMBER, Amount, Features, Name, Segment, Strict, Text, Time, examples

# A caller's own id. A number means the same as its digits.
Key = Annotated[Annotated[Text, MEMBER] | Annotated[int, MEMBER], Field(union_mode="left_to_right")]


# These are plain dictionaries, since a model takes longer to build than the decision that it asks for.
@with_config(Strict.model_config)
class Action(TypedDict):
    """One candidate that a request brings."""

    id: Text
    features: NotRequired[Features | None]


Actions = Annotated[list[Action], Field(min_length=1, max_length=limits.ACTIONS, fail_fast=True)]
_Arms = Annotated[list[Text], Field(min_length=1, max_length=limits.ARMS, fail_fast=True)]
_Ranks = Annotated[int, Field(ge=1, le=limits.TOP)]


def _means(description: str) -> Any:
    return Field(description=description)


@with_config(
    Strict.model_config
    | examples(
        {"experiment": "hero"},
        {"experiment": "hero", "unit": "user-42", "eligible": ["a", "b"]},
        {"experiment": "offers", "context": {"country": "DE", "cart": 74.5}},
    )
)
class ChooseRequest(TypedDict, total=False):
    """A request for an arm."""

    experiment: Required[Name]
    context: Annotated[
        Features | None,
        _means("A list of numbers, used as given, or named numbers, texts, booleans, lists and objects."),
    ]
    actions: Annotated[Actions | None, _means("This request's decision set, scored by one shared model.")]
    request_id: Annotated[
        Key | None, _means("A repeat within the reward window returns the same decision, counted once.")
    ]
    explain: Annotated[bool, _means("Adds every arm's score, as it stood before this choice.")]
    unit: Annotated[
        Key | None, _means("A user or session. It keeps its arm while it is active, and its decision for the window.")
    ]
    previous_unit: Annotated[
        Key | None, _means("The id that it had before logging in. If `unit` has no arm yet, both become one unit.")
    ]
    eligible: Annotated[_Arms | None, _means("The arms that are allowed this time.")]
    top: Annotated[_Ranks | None, _means("Adds a `ranking` of this many arms, each with a decision of its own.")]
    defer: Annotated[bool, _means("The decision counts only after `/expose`.")]
    force: Annotated[Text | None, _means("Serves this arm, for a preview. Nothing is counted.")]
    segment: Annotated[Segment | None, _means("A label for reports only, such as `mobile`. A unit keeps its first.")]


class BroadcastRequest(ChooseRequest):
    """A request from a caller that sends the same context to every experiment, as an OpenFeature SDK does."""

    context_is_optional: Literal[True]  # an experiment that does without a context ignores it
    leaves_schema_open: bool  # it goes to experiments that are meant for other callers too, so it fixes no schema


class PageRequest(ChooseRequest, total=False):
    """A request from a translation of another service's API, with what that needs beyond `/choose`."""

    slots: list[tuple[str, list[str]]]  # for each rank, its name and the actions that it may not have
    orders_rest: bool  # the answer's `scores` are to list every action's mean


class ExposeRequest(Strict):
    """Names a decision: by its id, or by its experiment and its unit or request id."""

    model_config = examples({"decision_id": EXAMPLE_ID}, {"experiment": "hero", "unit": "user-42"})

    decision_id: Text | None = None
    experiment: Name | None = None
    unit: Key | None = None
    request_id: Key | None = None

    @model_validator(mode="after")
    def _names_one_decision(self) -> Self:
        if self.unit is None and self.request_id is None:
            if self.decision_id is None:
                raise ValueError("decision_id: send it, or else experiment and unit. A null one needs no reward.")
        elif self.decision_id is not None or self.experiment is None or None not in (self.unit, self.request_id):
            field = "request_id" if self.unit is None else "unit"
            raise ValueError(f"{field}: send it with experiment, and with no other id of the decision.")
        return self


class RewardRequest(ExposeRequest):
    """Rewards a decision: by its id, or by its experiment and its unit or request id."""

    model_config = examples({"decision_id": EXAMPLE_ID, "reward": 1}, {"experiment": "hero", "unit": "user-42"})

    reward: Annotated[Amount, MEMBER] | Annotated[bool, MEMBER] = Field(
        default=1, union_mode="left_to_right", description="`true` and `false` mean 1 and 0."
    )
    reward_id: Key | None = Field(default=None, description="Makes one of several rewards safe to repeat.")
    metric: Text | None = Field(default=None, description="A declared metric, which this is a value of.")
    time: Time | None = Field(default=None, description="When it happened, if that was not just now.")


class EventReward(RewardRequest):
    """A reward that is ignored, as one by unit is, while its decision is deferred."""


class Unusable(NamedTuple):
    """An item of a batch that is not a valid request."""

    content: Any


Anything = Annotated[Any, AfterValidator(Unusable), MEMBER]


class BatchRequest[Item](Strict):
    """Several requests at once."""

    requests: list[Annotated[Item | Anything, Field(union_mode="left_to_right")]] = Field(
        max_length=limits.BATCH_REQUESTS,
        description="An item that is not a valid request gets an error as its result, and spoils no other.",
    )
