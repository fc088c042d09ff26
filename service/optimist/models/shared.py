"""The learner for arms or actions that have features of their own."""

import numpy as np

from optimist import limits
from optimist.arrays import Floats, Ints
from optimist.errors import InvalidRequestError
from optimist.experiments.definition import Definition
from optimist.features.encoder import action_ids, shared_payload
from optimist.features.schema import describe, kind_of
from optimist.models.actions import ActionSet, DecisionRequest
from optimist.models.learner import SHORT_ROUND, Logged
from optimist.models.linear import LinearLearner
from optimist.schema.requests import Action
from optimist.schema.statistics import LinearStatistics

OTHER_ACTIONS = "(other)"
ROUND_CELLS = 2**20  # the vectors of a round hold about this many numbers


class SharedLearner(LinearLearner):
    """Fits one regression for all arms, on every product of the context with an arm's features."""

    STORED = LinearLearner.STORED | {"action_slots": "_action_slots"}
    shares_regression = True

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._action_slots: dict[str, int] = {}  # of the requests' actions, in order of first choice

    @property
    def names(self) -> list[str]:
        return list(self._action_slots) if self._definition.brings_actions else self.arms.ids

    def slots_of(self, logged_slots: Ints, payloads: list[bytes]) -> Ints:
        """Return each decision's slot. Action ids are unbounded, so only the first few get one of their own."""
        if not self._definition.brings_actions:
            return logged_slots
        slots, found = self._action_slots, []
        for name in action_ids(payloads):
            has_own = name in slots or len(slots) < limits.COUNTED_ACTIONS
            found.append(slots.setdefault(name if has_own else OTHER_ACTIONS, len(slots)))
        if len(slots) > len(self.evidence.decisions):
            self.grow()
        return np.array(found, np.intp)

    def restart(self, at: float, slot: int) -> None:
        """Keep the regression, which is about features that arms share. The arm gets a new `_identity` in it."""

    def round_size(self, requests: list[DecisionRequest]) -> int:
        arms = max(len(request.eligible) for request in requests)
        return min(SHORT_ROUND, 1 + ROUND_CELLS // (self.dimensions * arms))

    def payloads(self, requests: list[DecisionRequest], arms: list[int]) -> list[bytes]:
        return [
            shared_payload(request.actions.ids[arm], request.context, request.actions.features[arm])
            for request, arm in zip(requests, arms, strict=True)
        ]

    def describe(self, logged_slots: list[int], payloads: list[bytes]) -> Logged:
        contexts, _ = self.encoder.sides(payloads)
        return Logged(action_ids(payloads), list(map(self.encoder.context.unpack, contexts)))

    def statistics(self) -> LinearStatistics:
        return LinearStatistics(shared=self._ridges()[0], features=self._column_names())

    def _define_arms(self, definition: Definition) -> None:
        if not definition.brings_actions:
            arms = {arm.id: arm for arm in definition.config.arms}
            stand_in = definition.config.arms[0]  # a dropped arm is never eligible, so any features can hold its place
            in_slots = (arms.get(name, stand_in) for name in self.arms.ids)
            self.arms.features = [
                self.encoder.action.pack(arm.features, _identity(arm.id, definition)) for arm in in_slots
            ]

    def _action_set(self, actions: list[Action]) -> ActionSet:
        action_set = self.arms.of_ids([action["id"] for action in actions])
        features = [action["features"] for action in actions]
        kinds, expected = list(map(kind_of, features)), self.encoder.schema.action
        if kinds.count(expected) < len(kinds):
            place = next(place for place, kind in enumerate(kinds) if kind != expected)
            raise InvalidRequestError(
                f"actions[{place}].features: expected {describe(expected)}, but got {describe(kinds[place])}."
            )
        if not action_set.playable.any():
            raise InvalidRequestError("actions: all of them are paused.")
        action_set.features = list(map(self.encoder.action.pack, features, action_set.ids))
        return action_set

    def _vectors(self, requests: list[DecisionRequest]) -> Floats:
        contexts = [request.context for request in requests]
        return self.encoder.of_sets(contexts, [request.actions.features for request in requests])

    def _chosen_vectors(self, vectors: Floats, arms: list[int]) -> Floats:
        return vectors[np.arange(len(arms)), arms]

    def _sample(self, vectors: Floats, mean: Floats, leverage: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Draw the means. One θ scores all actions, so their errors are correlated."""
        errors = self.regression.seen.inverse_root() @ rng.standard_normal((vectors.shape[-1], count))
        scale = (self._calibration.noise / self._calibration.response_rate) ** 0.5
        sample: Floats = mean + np.moveaxis(vectors @ errors, -1, 0) * scale
        return sample

    def _pending_rewards(self, shares: Floats, counts: Floats, arm_means: Floats, pooled_mean: float) -> Floats:
        pending = (shares * counts).sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1e-100)
        rewards: Floats = pooled_mean * pending
        return rewards


def _identity(arm: str, definition: Definition) -> str:
    """Return the feature that stands for an arm itself. It changes with the arm's value."""
    version = definition.value_versions.get(arm)
    return f"{arm} (version {version})" if version else arm
