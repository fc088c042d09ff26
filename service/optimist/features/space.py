"""The vectors of one linear experiment.

A model per arm sees the context. A shared model sees every product of (1, context) with an action's features:
the context alone would add the same amount to every score, and so could not change a choice.

A decision's payload is what the log keeps of its features. Per arm it is the packed context.
In a shared model it is the MessagePack array [action id, packed context, packed action features].
"""

import msgpack
import numpy as np

from optimist.arrays import Floats
from optimist.features.listed import ListEncoder
from optimist.features.shape import Shape


class Space:
    def __init__(self, shape: Shape, *, intercept: bool) -> None:
        self.shared = shape.action is not None
        self.context = ListEncoder(shape.context or 0)
        self.action = ListEncoder(shape.action or 0)
        self._intercept = intercept

    @property
    def dimensions(self) -> int:
        if self.shared:
            return (1 + self.context.size) * (self._intercept + self.action.size)
        return self._intercept + self.context.size

    def of_contexts(self, contexts: list[bytes]) -> Floats:
        """[requests, d] for a model per arm."""
        return _led_by_one(self.context.encode(contexts), self._intercept)

    def of_sets(self, contexts: list[bytes], sets: list[list[bytes]]) -> Floats:
        """[requests, actions, d] for a shared model. Shorter decision sets are padded with zeros."""
        actions = np.zeros((len(sets), max(map(len, sets)), self._intercept + self.action.size))
        for row, packed in enumerate(sets):
            if row and packed is sets[row - 1]:
                actions[row] = actions[row - 1]
            else:
                actions[row, : len(packed)] = _led_by_one(self.action.encode(packed), self._intercept)
        context = _led_by_one(self.context.encode(contexts), True)
        products: Floats = context[:, None, :, None] * actions[:, :, None, :]
        return products.reshape(*actions.shape[:2], -1)

    def of_payloads(self, payloads: list[bytes]) -> Floats:
        """[decisions, d]: the vector that each decision was made on."""
        if not self.shared:
            return self.of_contexts(payloads)
        _, contexts, actions = zip(*map(msgpack.unpackb, payloads), strict=True)
        return self.of_sets(list(contexts), [[action] for action in actions])[:, 0]


def shared_payload(action_id: str, context: bytes, action: bytes) -> bytes:
    payload: bytes = msgpack.packb((action_id, context, action))
    return payload


def action_ids(payloads: list[bytes]) -> list[str]:
    return [msgpack.unpackb(payload)[0] for payload in payloads]


def _led_by_one(vectors: Floats, wanted: bool) -> Floats:
    return np.concatenate([np.ones((len(vectors), 1)), vectors], axis=1) if wanted else vectors
