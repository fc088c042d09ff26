"""Which features an experiment's requests bring. Its first accepted request fixes them, but a context may follow."""

from operator import not_
from typing import Literal, Self

from pydantic import Field

from optimist import limits
from optimist.schema.fields import Features, Strict

Kind = int | Literal["named"] | None  # a list of that length, an object, or no features at all

# A longer list is projected to fewer columns: where it stands alone, beside named features, or beside another list.
ALONE, BESIDE_NAMED, BESIDE_LIST = 256, 63, 15
# A few arms with named features learn a list of such a length better with a regression each.
PER_ARM_MOST_ARMS, PER_ARM_LENGTHS = 16, range(32, 513)
NAMED_ACTION_COLUMNS = 32  # that are kept free for the actions' named features, when a context comes late
MIN_DOT_LENGTH = 4  # every product of shorter vectors is soon learned by itself


class FeatureSchema(Strict):
    """The kinds of features that an experiment takes, and how its model makes room for them."""

    context: Kind
    action: Kind  # the features of whatever is chosen: a request's actions, or else the arms
    brings_actions: bool
    context_columns: int | None = Field(default=None, exclude_if=not_, description="If its list is projected.")
    action_columns: int | None = Field(default=None, exclude_if=not_)
    per_arm: bool = Field(
        default=False, exclude_if=not_, description="Each arm has a regression, despite its features."
    )
    has_dot_product: bool = Field(default=False, exclude_if=not_, description="Of two lists, beside their products.")
    context_came_late: bool = Field(default=False, exclude_if=not_)

    @property
    def is_shared(self) -> bool:
        """Whether one regression serves all arms."""
        return self.action is not None and not self.per_arm

    def fitted(self, arms: int) -> Self:
        """Return it with room made for long lists, in an experiment of that many arms."""
        context, action = (kind if isinstance(kind, int) else 0 for kind in (self.context, self.action))
        has_few_arms = not self.brings_actions and arms <= PER_ARM_MOST_ARMS
        if self.action == "named" and has_few_arms and context in PER_ARM_LENGTHS:
            return self.model_copy(update={"per_arm": True})
        if context and action:
            is_too_long, size = (context + 1) * (action + 1) > limits.DIMENSIONS, BESIDE_LIST
            size = max(size, limits.DIMENSIONS // 2 // (min(context, action) + 1) - 1 if context != action else 0)
        elif "named" in (self.context, self.action):
            is_too_long, size = context + action > 2 * BESIDE_NAMED + 1, BESIDE_NAMED
        else:
            is_too_long, size = context + action > limits.DIMENSIONS, ALONE
        lengths = {"context_columns": context, "action_columns": action}
        sizes = {name: size for name, length in lengths.items() if is_too_long and length > size}
        return self.model_copy(update={**sizes, "has_dot_product": context == action >= MIN_DOT_LENGTH})

    def with_context(self, context: Kind, action_columns: int) -> Self:
        """Return it with a first context, beside that many columns which the actions have by now."""
        room = max(limits.DIMENSIONS // max(action_columns, NAMED_ACTION_COLUMNS * (self.action == "named"), 1) - 1, 1)
        columns = room if isinstance(context, int) and context > room else None
        changes = {"context": context, "context_columns": columns, "context_came_late": True}
        return self.model_copy(update={**changes, "has_dot_product": bool(columns) and context == self.action})


def kind_of(features: Features | None) -> Kind:
    """Return the kind of a request's or an arm's features."""
    if features is None:
        return None
    return "named" if isinstance(features, dict) else len(features)


def describe(kind: Kind) -> str:
    """Return a kind in words, for an error message."""
    if isinstance(kind, int):
        return f"a list of {kind} number{'s' * (kind != 1)}"
    return "named features" if kind else "no features"
