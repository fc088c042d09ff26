"""The learner for a context and arms without features."""

import numpy as np

from optimist.arrays import Floats
from optimist.experiments.definition import Definition
from optimist.models.actions import DecisionRequest
from optimist.models.learner import Logged
from optimist.models.linear import LinearLearner
from optimist.schema.statistics import LinearStatistics


class PerArmLearner(LinearLearner):
    """Regresses each arm's rewards on the context. A decision's payload is its packed context."""

    shares_regression = False

    def restart(self, at: float, slot: int) -> None:
        super().restart(at, slot)
        self.regression.clear(slot)
        self._cohort_vectors[:, slot] = 0
        self._warm_up.clear(slot)

    def describe(self, logged_slots: list[int], payloads: list[bytes]) -> Logged:
        return Logged([self.names[slot] for slot in logged_slots], list(map(self.encoder.context.unpack, payloads)))

    def statistics(self) -> LinearStatistics:
        return LinearStatistics(arms=dict(zip(self.names, self._ridges(), strict=True)), features=self._column_names())

    def _define_arms(self, definition: Definition) -> None:
        self._grow_regression()
        self.encoder.limit_columns_for(len(self.names))

    def _vectors(self, requests: list[DecisionRequest]) -> Floats:
        return self.encoder.of_contexts([request.context for request in requests])

    def _chosen_vectors(self, vectors: Floats, arms: list[int]) -> Floats:
        return vectors[: len(arms)]

    def _sample(self, vectors: Floats, mean: Floats, leverage: Floats, count: int, rng: np.random.Generator) -> Floats:
        return mean + np.sqrt(self._calibration.noise * leverage) * rng.standard_normal((count, *mean.shape))

    def _pending_rewards(self, shares: Floats, counts: Floats, arm_means: Floats, pooled_mean: float) -> Floats:
        return shares * arm_means
