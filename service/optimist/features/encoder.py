"""The vectors of one linear experiment.

A model per arm sees the context. A shared model sees every product of (1, context) with an action's features:
the context alone would add the same amount to every score, and so could not change a choice.

A decision's payload is what the log keeps of its features. Per arm it is the packed context.
In a shared model it is the MessagePack array [action id, packed context, packed action features].
"""

import math

import msgpack
import numpy as np

from optimist import limits
from optimist.arrays import Floats, Ints
from optimist.features.listed import ListEncoder
from optimist.features.named import NamedEncoder
from optimist.features.schema import FeatureSchema, Kind
from optimist.stored import Stored

SideEncoder = ListEncoder | NamedEncoder

NAMED_COLUMNS = 255


class FeatureEncoder(Stored):
    """Turns the packed features of contexts and actions into a regression's vectors."""

    STORED = {"context": "context", "action": "action"}

    def __init__(self, schema: FeatureSchema, *, intercept: bool) -> None:
        self.schema = schema
        self.shared = schema.action is not None
        self.intercept = intercept or "named" in (schema.context, schema.action)  # named numbers are centred
        context_limit, action_limit = _column_limits(schema)
        self.context = _encoder(schema.context, context_limit, "context")
        self.action = _encoder(schema.action, action_limit, "features")
        self.named = [encoder for encoder in (self.context, self.action) if isinstance(encoder, NamedEncoder)]
        self.has_lists = isinstance(schema.context, int) or isinstance(schema.action, int)

    @property
    def layout(self) -> tuple[int, int]:
        """A vector is a grid of this shape, flattened."""
        if self.shared:
            return 1 + self.context.size, self.intercept + self.action.size
        return self.intercept + self.context.size, 1

    @property
    def dimensions(self) -> int:
        """The length of a vector."""
        return math.prod(self.layout)

    def limit_columns_for(self, arms: int) -> None:
        """Limit the named columns, so that a regression for each of that many arms stays within bounds."""
        if not self.shared and isinstance(self.context, NamedEncoder):
            self.context.vocabulary.max_columns = min(NAMED_COLUMNS, math.isqrt(limits.MODEL_CELLS // arms) - 1)

    def places_of(self, earlier: tuple[int, int]) -> Ints:
        """Return where the dimensions of an earlier, smaller layout are now."""
        return np.arange(self.dimensions).reshape(self.layout)[: earlier[0], : earlier[1]].ravel()

    def column_features(self) -> list[str]:
        """Return the feature that each dimension comes from. That of the intercept is empty."""
        constant = [""] * self.intercept
        if not self.shared:
            return constant + self.context.column_features
        pairs = ((c, a) for c in ["", *self.context.column_features] for a in constant + self.action.column_features)
        return [" × ".join(filter(None, pair)) for pair in pairs]

    def of_contexts(self, contexts: list[bytes], as_of: Floats | None = None) -> Floats:
        """Encode contexts for a regression per arm, as [requests, d]."""
        return _with_constant(self.context.encode(contexts, as_of), self.intercept)

    def of_sets(self, contexts: list[bytes], sets: list[list[bytes]]) -> Floats:
        """Encode action sets for a shared regression, as [requests, actions, d]. Short ones are padded with 0."""
        actions = np.zeros((len(sets), max(map(len, sets)), self.layout[1]))
        for row, packed in enumerate(sets):
            if row and packed is sets[row - 1]:
                actions[row] = actions[row - 1]
            else:
                actions[row, : len(packed)] = _with_constant(self.action.encode(packed), self.intercept)
        return _products(self.context.encode(contexts), actions)

    def of_payloads(self, payloads: list[bytes], decided_at: Floats) -> Floats:
        """Return the vector that each logged decision was made on, as [decisions, d]."""
        if not self.shared:
            return self.of_contexts(payloads, decided_at)
        contexts, actions = self.sides(payloads)
        chosen = _with_constant(self.action.encode(actions, decided_at), self.intercept)
        return _products(self.context.encode(contexts, decided_at), chosen[:, None])[:, 0]

    def sides(self, payloads: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """Return the packed contexts, and the packed features of the chosen actions."""
        if not self.shared or not payloads:
            return payloads, [b""] * len(payloads)
        _, contexts, actions = zip(*map(msgpack.unpackb, payloads), strict=True)
        return list(contexts), list(actions)

    def observe(self, payloads: list[bytes], at: float) -> None:
        """Let the named features of logged decisions earn columns."""
        contexts, actions = self.sides(payloads)
        if isinstance(self.context, NamedEncoder):
            self.context.observe(contexts, at)
        self.observe_actions(actions, at)

    def observe_actions(self, actions: list[bytes], at: float) -> None:
        """Let the named features of actions earn columns."""
        if isinstance(self.action, NamedEncoder):
            self.action.observe(actions, at)

    def refit(self, payloads: list[bytes], arms: list[bytes]) -> None:
        """Choose the named columns anew, from past decisions and the packed features of the declared arms."""
        contexts, actions = self.sides(payloads)
        if isinstance(self.context, NamedEncoder):
            self.context.refit(contexts, [])
        if isinstance(self.action, NamedEncoder):
            self.action.refit([] if arms else actions, arms)


def shared_payload(action_id: str, context: bytes, action: bytes) -> bytes:
    """Return what the log keeps of a decision under a shared regression."""
    payload: bytes = msgpack.packb((action_id, context, action))
    return payload


def action_ids(payloads: list[bytes]) -> list[str]:
    """Return the action's id from each of those payloads."""
    return [msgpack.unpackb(payload)[0] for payload in payloads]


def _column_limits(schema: FeatureSchema) -> tuple[int, int]:
    """Return the most columns that named features of the context, and of an action, may come to have."""
    if schema.action is None:
        return NAMED_COLUMNS, 0

    def beside(other: Kind) -> int:
        columns = math.isqrt(limits.DIMENSIONS) if other == "named" else 1 + (other or 0)
        return max(2, min(NAMED_COLUMNS, limits.DIMENSIONS // int(columns) - 1))

    return beside(schema.action), beside(schema.context)


def _encoder(kind: Kind, max_columns: int, field: str) -> SideEncoder:
    if kind == "named":
        return NamedEncoder(max_columns, field, of_actions=field != "context")
    return ListEncoder(kind or 0, field)


def _products(contexts: Floats, actions: Floats) -> Floats:
    products: Floats = _with_constant(contexts, True)[:, None, :, None] * actions[:, :, None, :]
    return products.reshape(*actions.shape[:2], -1)


def _with_constant(vectors: Floats, wanted: bool) -> Floats:
    return np.concatenate([np.ones((len(vectors), 1)), vectors], axis=1) if wanted else vectors
