"""Which features an experiment's requests bring. Its first accepted request fixes that."""

from typing import Literal

from optimist.schema.fields import Features, Strict

Kind = int | Literal["named"] | None  # a list of that length, an object, or no features at all


class FeatureSchema(Strict):
    """The kinds of features that an experiment takes."""

    context: Kind
    action: Kind  # the features of whatever is chosen: a request's actions, or else the arms
    brings_actions: bool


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
