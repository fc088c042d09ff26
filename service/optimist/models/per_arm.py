"""The learner for a context and a fixed set of arms."""

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.experiments.definition import Definition
from optimist.features.encoder import ContextEncoder
from optimist.features.named import NamedEncoder
from optimist.features.rows import Item
from optimist.models.actions import DecisionRequest
from optimist.models.learner import LAG_SHARE, SHORT_ROUND, Logged
from optimist.models.linear import LinearLearner
from optimist.stats.change import Change, changes

SCAN_DECISIONS = 200  # between two scans for a change, or more in a large model


class PerArmLearner(LinearLearner):
    """Regresses each arm's rewards on the context. A decision's payload is its packed context."""

    STORED = LinearLearner.STORED | {"unscanned": "_unscanned"}
    shares_regression = False
    encoder: ContextEncoder

    def __init__(self, definition: Definition) -> None:
        assert definition.features
        intercept = definition.config.policy.options.intercept
        super().__init__(definition, ContextEncoder(definition.features, intercept=intercept))
        self._unscanned = 0  # decisions

    def restart(self, at: float, slot: int) -> None:
        super().restart(at, slot)
        self.regression.scale(slot, 0.0)
        self._cohort_vectors[:, slot] = 0
        self._warm_up.clear(slot)

    def add_decisions(self, slots: Ints, payloads: list[bytes], weights: Floats | None, *, are_imported: bool) -> None:
        super().add_decisions(slots, payloads, weights, are_imported=are_imported)
        self._unscanned += len(payloads)
        if self._unscanned >= max(SCAN_DECISIONS, self.regression.b.size // 4):
            self._unscanned = 0
            if self.options.notices_change and not self._warm_up.is_running:
                self._notice_changes(self.evidence.timeline.times.item(-1))

    def scale_decisions(self, factors: Floats) -> None:
        super().scale_decisions(factors)
        self._warm_up.scale_decisions(factors)
        self._cohort_vectors *= factors[:, None]
        for slot in np.flatnonzero(factors != 1).tolist():
            self.regression.seen.scale(slot, factors[slot])

    def round_size(self, requests: list[DecisionRequest]) -> int:
        """Allow longer rounds to a model that may be that far behind anyway."""
        may_lag = self.options.may_lag and len(requests) > SHORT_ROUND
        return max(int(LAG_SHARE * self.evidence.decisions.sum()), SHORT_ROUND) if may_lag else SHORT_ROUND

    def describe(self, logged_slots: list[int], payloads: list[bytes]) -> Logged:
        return Logged([self.names[slot] for slot in logged_slots], list(map(self.encoder.context.unpack, payloads)))

    def _define_arms(self, at: float, definition: Definition) -> None:
        self._grow_regression()
        self.encoder.limit_columns_for(len(self.names))

    def _vectors(self, requests: list[DecisionRequest]) -> Floats:
        return self.encoder.of_contexts([request.context for request in requests])

    def _chosen_vectors(self, vectors: Floats, arms: list[int]) -> Floats:
        return vectors[: len(arms)]

    def _sample_errors(self, vectors: Floats, leverage: Floats, count: int, rng: np.random.Generator) -> Floats:
        return np.sqrt(self._calibration.noise * leverage) * rng.standard_normal((count, *leverage.shape))

    def _sparse_contexts(self, contexts: list[bytes]) -> list[list[Item]]:
        side = self.encoder.context
        return side.uncovered(contexts) if isinstance(side, NamedEncoder) else [[]] * len(contexts)

    def _sparse_sides(self, slots: Ints, payloads: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        return payloads, list(map(self.arms.rows.__getitem__, slots.tolist()))

    def _pending_rewards(self, shares: Floats, counts: Floats, arm_means: Floats, pooled_mean: float) -> Floats:
        return shares * arm_means

    def _notice_changes(self, now: float) -> None:
        """Scan the cohorts whose rewards are in. Those after the last reward wait, since the app may have stopped."""
        evidence, timeline = self.evidence, self.evidence.timeline
        settled = int(timeline.starts[1:].searchsorted(now - evidence.delays.quantile(0.95), "right"))
        if not len(rewarded := np.flatnonzero(timeline.rewarded[:settled].sum(axis=1))):
            return
        cohorts, theta = slice(rewarded[-1] + 1), self.theta(now)
        counts = np.multiply(*evidence.outcomes(now))[cohorts]
        predicted = np.vecdot(self._cohort_vectors[cohorts], theta) * counts / (timeline.decisions[cohorts] + 1e-100)
        rarity = evidence.scale.moments(float(counts.sum())).rarity
        for change in changes(counts, timeline.sums[cohorts], timeline.squares[cohorts], predicted, rarity):
            self._give_way(change, theta[change.slot], now)

    def _give_way(self, change: Change, theta: Floats, now: float) -> None:
        """Keep as much of an arm's evidence as has come since a change, with the same slopes and the new level."""
        evidence, regression, slot = self.evidence, self.regression, change.slot
        decisions, observed = evidence.decisions[slot], evidence.observed[slot]
        mean_vector = self._cohort_vectors[:, slot].sum(axis=0) / decisions
        evidence.drop_cohorts(slot, change.cohort)
        self._cohort_vectors[: change.cohort, slot] = 0
        self.restarted_at[slot] = evidence.timeline.starts[change.cohort]
        kept = evidence.decisions[slot] / decisions
        regression.scale(slot, kept)
        regression.b[slot] = regression.fitted.outer[slot] @ theta + change.residual * kept * observed * mean_vector
        regression.b[slot] -= np.broadcast_to(self._expected(now), regression.b.shape)[slot]
