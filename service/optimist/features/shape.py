"""Which features an experiment's requests bring. Its first accepted request fixes that."""

from optimist.schema.fields import Features, Strict

Kind = int | None  # the length of a list, or no features at all


class Shape(Strict):
    context: Kind
    action: Kind  # the features of whatever is chosen: a request's actions, or else the arms
    brings_actions: bool


def kind_of(features: Features | None) -> Kind:
    return None if features is None else len(features)


def describe(kind: Kind) -> str:
    return "no features" if kind is None else f"a list of {kind} number{'s' * (kind != 1)}"
