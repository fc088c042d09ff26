"""What apps send on the hot path."""

from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import Field, model_validator

from optimist import limits
from optimist.schema.fields import EXAMPLE_ID, MEMBER, Amount, Features, Name, Strict, Text, examples

# A caller's own id. A number means the same as its digits.
Key = Annotated[Annotated[Text, MEMBER] | Annotated[int, MEMBER], Field(union_mode="left_to_right")]


class Action(Strict):
    id: Text
    features: Features


class ChooseRequest(Strict):
    model_config = examples(
        {"experiment": "hero"},
        {"experiment": "hero", "unit": "user-42", "eligible": ["a", "b"]},
        {"experiment": "offers", "context": {"country": "DE", "cart": 74.5}},
    )

    experiment: Name
    context: Features | None = Field(
        default=None,
        description="A list of numbers, used as given, or named numbers, strings, booleans and string lists.",
    )
    actions: Annotated[list[Action], Field(min_length=1, max_length=limits.ACTIONS, fail_fast=True)] | None = Field(
        default=None, description="This request's decision set, scored by one shared model."
    )
    request_id: Key | None = Field(
        default=None, description="A repeat within the reward window returns the same decision, counted once."
    )
    explain: bool = Field(default=False, description="Adds every arm's score, as it stood before this choice.")
    unit: Key | None = Field(
        default=None, description="A user or session. It keeps its arm for `sticky_s`, and its decision for the window."
    )
    eligible: Annotated[list[Text], Field(min_length=1, max_length=limits.ARMS, fail_fast=True)] | None = Field(
        default=None, description="The arms that are allowed this time."
    )
    top: Annotated[int, Field(ge=1, le=limits.TOP)] | None = Field(
        default=None, description="Adds a `ranking` of this many arms, each with a decision of its own."
    )
    defer: bool = Field(default=False, description="The decision counts only after `/expose`, or a reward.")
    force: Text | None = Field(default=None, description="Serves this arm, for a preview. Nothing is counted.")


class FlagRequest(ChooseRequest):
    """From OpenFeature, which sends the same context to every flag: it is used only where one is needed."""


class ExposeRequest(Strict):
    """Names a decision: by its id, or as a unit's latest in an experiment."""

    model_config = examples({"decision_id": EXAMPLE_ID}, {"experiment": "hero", "unit": "user-42"})

    decision_id: Text | None = None
    experiment: Name | None = None
    unit: Key | None = None

    @model_validator(mode="after")
    def _names_one_decision(self) -> Self:
        if self.unit is None:
            if self.decision_id is None:
                raise ValueError("decision_id: send it, or else experiment and unit. A null one needs no reward.")
        elif self.decision_id is not None or self.experiment is None:
            raise ValueError("unit: send it with experiment, and without decision_id.")
        return self


class RewardRequest(ExposeRequest):
    """Rewards a decision: by its id, or as a unit's latest in an experiment."""

    model_config = examples({"decision_id": EXAMPLE_ID, "reward": 1}, {"experiment": "hero", "unit": "user-42"})

    reward: Annotated[Amount, MEMBER] | Annotated[bool, MEMBER] = Field(
        default=1, union_mode="left_to_right", description="`true` and `false` mean 1 and 0."
    )
    reward_id: Key | None = Field(default=None, description="Makes one of several rewards safe to repeat.")


Item = TypeVar("Item", bound=Strict)
Anything = Annotated[Any, MEMBER]  # a bare `Any` would swallow the union that it is part of


class BatchRequest(Strict, Generic[Item]):
    requests: list[Annotated[Item | Anything, Field(union_mode="left_to_right")]] = Field(
        max_length=limits.BATCH_REQUESTS,
        description="An item that is not a valid request gets an error as its result, and spoils no other.",
    )
