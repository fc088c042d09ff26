"""What apps send on the hot path."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field

from optimist import limits
from optimist.schema.fields import MEMBER, Amount, Features, Name, Strict, Text, examples


class Action(Strict):
    id: Text
    features: Features


class ChooseRequest(Strict):
    model_config = examples({"experiment": "hero"}, {"experiment": "offers", "context": [0.2, 1, 0]})

    experiment: Name
    context: Features | None = Field(default=None, description="What is known about this request.")
    actions: Annotated[list[Action], Field(min_length=1, max_length=limits.ACTIONS, fail_fast=True)] | None = Field(
        default=None, description="This request's decision set, scored by one shared model."
    )
    request_id: Text | None = Field(
        default=None, description="A repeat within the reward window returns the same decision, counted once."
    )
    explain: bool = Field(default=False, description="Adds every arm's score, as it stood before this choice.")


class RewardRequest(Strict):
    model_config = examples({"decision_id": "hero.00064756a1b2c3d40000000500000011c0ffee00c0ffee00c0", "reward": 1})

    decision_id: Text
    experiment: Name | None = None
    reward: Annotated[Amount, MEMBER] | Annotated[bool, MEMBER] = Field(
        default=1, union_mode="left_to_right", description="`true` and `false` mean 1 and 0."
    )


Item = TypeVar("Item", bound=Strict)
Anything = Annotated[Any, MEMBER]  # a bare `Any` would swallow the union that it is part of


class BatchRequest(Strict, Generic[Item]):
    requests: list[Annotated[Item | Anything, Field(union_mode="left_to_right")]] = Field(
        max_length=limits.BATCH_REQUESTS,
        description="An item that is not a valid request gets an error as its result, and spoils no other.",
    )
