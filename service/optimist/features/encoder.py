"""The vectors of one linear experiment: for a regression per arm, or for one that all arms share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from itertools import chain, product
from typing import NamedTuple

import msgpack
import numpy as np

from optimist import limits
from optimist.arrays import Floats
from optimist.features.listed import ListEncoder
from optimist.features.named import NamedEncoder
from optimist.features.schema import MIN_DOT_LENGTH, FeatureSchema, Kind
from optimist.features.vocabulary import SCALAR_COLUMNS, Column
from optimist.stored import Stored

SideEncoder = ListEncoder | NamedEncoder

PER_ARM_COLUMNS = 767  # of named features, vectors included
MAX_DOTS = 9


class Dimension(NamedTuple):
    """One dimension of a regression."""

    key: Hashable  # stays the same when others are added or dropped
    name: str
    features: tuple[str, str]  # of the context and of the action. The intercept has neither


_INTERCEPT = Dimension(None, "", ("", ""))


class FeatureEncoder(Stored, ABC):
    """Turns the packed features of contexts and actions into a regression's vectors.

    A decision's payload is what the log keeps of its features.
    """

    def __init__(self, schema: FeatureSchema, context: SideEncoder, action: SideEncoder, *, intercept: bool) -> None:
        self.schema, self.context, self.action = schema, context, action
        self.named = [side for side in (context, action) if isinstance(side, NamedEncoder)]
        self.intercept = intercept or bool(self.named)  # named numbers are centred
        self.has_lists = any(isinstance(side, ListEncoder) and side.size for side in (context, action))

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of a vector."""

    @property
    def layout(self) -> object:
        """Something that is quick to compare, and differs whenever the dimensions do."""
        return self.context.columns, self.action.columns, self.size

    @abstractmethod
    def dimensions(self) -> list[Dimension]:
        """Describe each dimension of a vector."""

    @abstractmethod
    def of_payloads(self, payloads: list[bytes], decided_at: Floats) -> Floats:
        """Return the vector that each logged decision was made on, as [decisions, d]."""

    @abstractmethod
    def observe(self, payloads: list[bytes], at: float) -> None:
        """Let the features of logged decisions earn columns."""

    @abstractmethod
    def refit(self, payloads: list[bytes], arms: list[bytes]) -> None:
        """Choose the named columns anew, from past decisions and the packed features of the declared arms."""


class ContextEncoder(FeatureEncoder):
    """For a regression per arm, which sees the context. A payload is the packed context."""

    STORED = {"context": "context"}

    def __init__(self, schema: FeatureSchema, *, intercept: bool) -> None:
        context = _side(schema.context, schema.context_columns, PER_ARM_COLUMNS, "context")
        super().__init__(schema, context, ListEncoder(0, None, "features"), intercept=intercept)

    @property
    def size(self) -> int:
        return self.intercept + self.context.size

    def limit_columns_for(self, arms: int) -> None:
        """Limit the named columns, so that a regression for each of that many arms stays within bounds."""
        for side in self.named:
            side.vocabulary.max_columns = min(PER_ARM_COLUMNS, math.isqrt(limits.MODEL_CELLS // arms) - 1)

    def dimensions(self) -> list[Dimension]:
        return [_INTERCEPT] * self.intercept + _of(self.context)

    def of_contexts(self, contexts: list[bytes], as_of: Floats | None = None) -> Floats:
        """Encode contexts, as [requests, d]."""
        return _with_constant(self.context.encode(contexts, as_of), self.intercept)

    def of_payloads(self, payloads: list[bytes], decided_at: Floats) -> Floats:
        return self.of_contexts(payloads, decided_at)

    def observe(self, payloads: list[bytes], at: float) -> None:
        for side in self.named:
            side.observe(payloads, at)

    def refit(self, payloads: list[bytes], arms: list[bytes]) -> None:
        for side in self.named:
            side.refit(payloads, [])


class ProductEncoder(FeatureEncoder):
    """For a shared regression, which sees every product of (1, context) with an action's features.

    The context alone would add the same amount to every score, and so could not change a choice.
    A payload is the MessagePack array [action id, packed context, packed action features].
    """

    STORED = {"context": "context", "action": "action"}

    def __init__(self, schema: FeatureSchema, *, intercept: bool) -> None:
        context = _side(schema.context, schema.context_columns, SCALAR_COLUMNS, "context")
        action = _side(schema.action, schema.action_columns, SCALAR_COLUMNS, "features")
        super().__init__(schema, context, action, intercept=intercept)
        self._has_sparse_model = False

    @property
    def size(self) -> int:
        return (1 + self.context.size) * (self.intercept + self.action.size) + len(self._dots())

    def with_schema(self, schema: FeatureSchema) -> ProductEncoder:
        """Return an encoder that takes a first context, and keeps the actions' columns."""
        encoder = ProductEncoder(schema, intercept=self.intercept)
        encoder.action.restore(self.action.dump())
        return encoder

    def configure(self, *, has_sparse_model: bool) -> None:
        """Say whether there is a sparse model. A catalogue's categories then get columns only beside vectors."""
        self._has_sparse_model = has_sparse_model
        if isinstance(self.action, NamedEncoder):
            self.action.marks_novelty = not has_sparse_model

    def dimensions(self) -> list[Dimension]:
        products = [
            Dimension((c.key, a.key), " × ".join(filter(None, [c.name, a.name])), (c.features[0], a.features[0]))
            for c in [_INTERCEPT, *_of(self.context)]
            for a in [_INTERCEPT] * self.intercept + _of(self.action)
        ]
        names = {(own, theirs): f"{own.feature} · {theirs.feature}" for own, theirs in self._dots()}
        return products + [Dimension(("dot", pair), name, ("", name)) for pair, name in names.items()]

    def of_sets(self, contexts: list[bytes], sets: list[list[bytes]]) -> Floats:
        """Encode action sets, as [requests, actions, d]. Short ones are padded with any action."""
        places = {packed: place for place, packed in enumerate(dict.fromkeys(chain.from_iterable(sets)))}
        longest = max(map(len, sets))
        rows = np.array([[*map(places.__getitem__, each), *[0] * (longest - len(each))] for each in sets])
        return self._products(contexts, list(places), rows, None)

    def of_payloads(self, payloads: list[bytes], decided_at: Floats) -> Floats:
        _, contexts, actions = split_payloads(payloads)
        return self._products(contexts, actions, np.arange(len(actions))[:, None], decided_at)[:, 0]

    def observe(self, payloads: list[bytes], at: float) -> None:
        if self.named:
            _, contexts, actions = split_payloads(payloads)
            if isinstance(self.context, NamedEncoder):
                self._share_room()
                self.context.observe(contexts, at)
            self.observe_actions(actions, at)

    def observe_actions(self, actions: list[bytes], at: float) -> None:
        """Let the named features of actions earn columns."""
        if isinstance(self.action, NamedEncoder) and actions:
            self._share_room()
            self.action.observe(actions, at)

    def refit(self, payloads: list[bytes], arms: list[bytes]) -> None:
        _, contexts, actions = split_payloads(payloads)
        samples = [(self.action, [] if arms else actions, arms), (self.context, contexts, [])]
        for side, sample, declared in [*samples, samples[0]]:  # each side's columns depend on the other's vectors
            if isinstance(side, NamedEncoder):
                self._share_room()
                side.refit(sample, declared)

    def _share_room(self) -> None:
        """Limit each named side, so that the products stay within bounds."""
        is_catalogue = self._has_sparse_model and self.schema.brings_actions
        for side, other in ((self.context, self.action), (self.action, self.context)):
            if isinstance(side, NamedEncoder):
                beside = 1 + max(other.size, math.isqrt(limits.DIMENSIONS) - 1 if other in self.named else 0)
                room = max(2, min(SCALAR_COLUMNS, limits.DIMENSIONS // beside - 1))
                side.vocabulary.max_columns = room - (side is self.action)
                side.vocabulary.takes_categories = bool(other.vector_columns) or not is_catalogue

    def _dots(self) -> list[tuple[Column, Column]]:
        """Return the vectors of the context and of the action whose dot products are the last dimensions."""
        if not (self.named or self.schema.has_dot_product):
            return []
        pairs = product(self.context.vector_columns, self.action.vector_columns)
        return [(own, theirs) for own, theirs in pairs if own.length == theirs.length >= MIN_DOT_LENGTH][:MAX_DOTS]

    def _products(self, contexts: list[bytes], actions: list[bytes], rows: np.ndarray, as_of: Floats | None) -> Floats:
        """Multiply each context with those of the actions that its row lists."""
        left = _with_constant(self.context.encode(contexts, as_of), True)
        right = _with_constant(self.action.encode(actions, as_of), self.intercept)[rows]
        products: Floats = (left[:, None, :, None] * right[:, :, None, :]).reshape(*rows.shape, -1)
        dots = []
        for own, theirs in self._dots():
            dot = np.matvec(self.action.whole(actions, theirs)[rows], self.context.whole(contexts, own))
            dots.append(dot if as_of is None else dot * (as_of[:, None] >= max(own.added_at, theirs.added_at)))
        return np.dstack([products, *dots]) if dots else products


def encoder_for(schema: FeatureSchema, *, intercept: bool) -> FeatureEncoder:
    """Return a new encoder of the kind that suits a schema."""
    return (ProductEncoder if schema.is_shared else ContextEncoder)(schema, intercept=intercept)


def shared_payload(action_id: str, context: bytes, action: bytes) -> bytes:
    """Return what the log keeps of a decision under a shared regression."""
    payload: bytes = msgpack.packb((action_id, context, action))
    return payload


def split_payloads(payloads: list[bytes]) -> tuple[list[str], list[bytes], list[bytes]]:
    """Return the action ids, the packed contexts and the packed action features of such payloads."""
    parts = list(map(msgpack.unpackb, payloads))
    return [part[0] for part in parts], [part[1] for part in parts], [part[2] for part in parts]


def _side(kind: Kind, projected_size: int | None, max_columns: int, field: str) -> SideEncoder:
    if kind == "named":
        return NamedEncoder(max_columns, of_actions=field != "context")
    return ListEncoder(kind or 0, projected_size, field)


def _of(side: SideEncoder) -> list[Dimension]:
    pairs = zip(side.columns, side.column_features, strict=True)
    return [Dimension(column, column.name, (feature, "")) for column, feature in pairs]


def _with_constant(vectors: Floats, wanted: bool) -> Floats:
    if not wanted:
        return vectors
    longer = np.empty((len(vectors), 1 + vectors.shape[1]))
    longer[:, 0], longer[:, 1:] = 1.0, vectors
    return longer
