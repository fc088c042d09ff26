"""What the learners that fit a ridge regression have in common."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from itertools import compress, repeat
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from optimist.arrays import Bools, Floats, Ints, padded, rearranged, summed_by
from optimist.errors import InvalidRequestError
from optimist.experiments.definition import Definition
from optimist.features.encoder import FeatureEncoder
from optimist.features.rows import Item
from optimist.features.schema import describe, kind_of
from optimist.features.vocabulary import steps_of
from optimist.models import importance
from optimist.models.actions import ActionSet, DecisionRequest
from optimist.models.learner import Learner
from optimist.models.long_tail import Adjustment, LongTail, Rows
from optimist.models.warm_up import WarmUp
from optimist.policies.base import ContextualPolicy, Predictions, Round, Selection
from optimist.policies.selection import contextual_selection
from optimist.schema.fields import Features
from optimist.schema.requests import Action
from optimist.schema.statistics import LinearStatistics, Ridge
from optimist.stats.calibration import Calibration, Columns, FitInputs
from optimist.stats.events import Rewards
from optimist.stats.regression import Regression
from optimist.stats.timeline import CAPACITY, FIRST_ROOM, merge_rows

# Penalties are fitted again once the rewards or the decisions have grown by these shares. After a column is added, it
# is at the latest after this many decisions, and then whenever those since have doubled.
REWARD_GROWTH, DECISION_GROWTH, NEW_COLUMN_DECISIONS = 0.1, 0.3, 500
FEWEST_DECISIONS = 8  # that bring a new fit about without any reward
SMALL_NUMBERS = 2**17
SLOW_STEPS = 2**24  # of a refit, which is cubic in the dimensions
LEFT_OUT_ROWS, LEFT_OUT_S = 50, 86_400  # a feature is reported as left out from this many rows, and for this long


class LinearLearner(Learner):
    """Keeps a regression in step with its features and its policy, as decisions and rewards come in.

    Unless the policy is a textbook's, a sparse model multiplies its predictions, for all that it has no columns for.
    """

    STORED = Learner.STORED | {
        "linear": "regression",
        "calibration": "_calibration",
        "features": "encoder",
        "cohort_vectors": "_cohort_vectors",
        "warm_up": "_warm_up",
        "uncalibrated": "_uncalibrated",
        "since_new_column": "_since_new_column",
        "sparse": "_long_tail",
    }
    TRIMMED = ("cohort_vectors",)
    shares_regression: ClassVar[bool]  # among all arms
    _cohort_vectors: Floats  # Σ x over the decisions, as [cohorts, blocks, d]

    def __init__(self, definition: Definition, encoder: FeatureEncoder) -> None:
        super().__init__(definition, corrects_drift=False)
        self.encoder = encoder
        self._long_tail = LongTail(self.evidence, scores_items=self.shares_regression)
        self._warm_up = WarmUp(is_needed=bool(encoder.named))
        self._uncalibrated = np.zeros(2)  # decisions and rewards since the last calibration
        self._since_new_column = np.inf  # decisions
        self._frozen_theta: Floats | None = None  # set in a view
        self._start_regression()

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._cohort_vectors = self.evidence.timeline.with_room(self._cohort_vectors)
        self._read_layout()

    # Learning from the log

    def define(self, at: float, definition: Definition) -> None:
        super().define(at, definition)
        assert isinstance(definition.config.policy, ContextualPolicy)
        self._policy = definition.config.policy
        self._define_arms(at, definition)
        if self._warm_up.is_running:
            self._refit(at)
            return
        self._follow_encoder()
        if self.options.penalty is None or self.options.corrects_delay:
            self._calibrate(at)
        else:
            self.regression.set_prior(self.options.penalty)

    def advance(self, at: float) -> float:
        if (factor := super().advance(at)) != 1:
            self.regression.fade(factor)
            self._cohort_vectors *= factor
            self._long_tail.fade(factor)
        return factor

    def open_cohort(self, at: float) -> None:
        if (firsts := self.evidence.open_cohort(at)) is not None:
            merge_rows(self._cohort_vectors, firsts)
        self._cohort_vectors = self.evidence.timeline.with_room(self._cohort_vectors)

    def add_decisions(self, slots: Ints, payloads: list[bytes], weights: Floats | None, *, are_imported: bool) -> None:
        seen = np.ones(len(slots)) if weights is None else weights
        regression, timeline = self.regression, self.evidence.timeline
        at = timeline.times.item(-1)
        self.encoder.observe(payloads, at)
        self._follow_encoder()
        vectors = self.encoder.of_payloads(payloads, np.array([at]))
        if found := self._sparse_rows(at, slots, payloads, vectors):
            self._long_tail.add_decisions(at, found[1], seen[found[0]], are_imported=are_imported)
        super().add_decisions(slots, payloads, weights, are_imported=are_imported)
        regression.add_decisions(slots, vectors if weights is None else vectors * np.sqrt(weights[:, None]))
        if weights is not None:
            vectors = vectors * weights[:, None]
        self._cohort_vectors[timeline.size - 1] += summed_by(regression.blocks_of(slots), vectors, len(regression.b))
        self._uncalibrated[0] += len(payloads)
        self._since_new_column += len(payloads)
        self._warm_up.add_decisions(at, slots, payloads, seen)
        self._refit_if_due(at)

    def add_rewards(self, at: float, rewards: Rewards, imported: Floats | None) -> None:
        super().add_rewards(at, rewards, imported)
        vectors = self._regress_on(rewards)
        if found := self._sparse_rows(at, rewards.slots, rewards.payloads, vectors):
            self._long_tail.add_rewards(at, found[1], rewards.where(found[0]))
        self._uncalibrated[1] += len(rewards.payloads)
        self._warm_up.add_rewards(rewards)
        self._refit_if_due(at)

    # Deciding

    def request(self, context: Features | None, actions: list[Action] | None) -> DecisionRequest:
        schema, kind = self.encoder.schema, kind_of(context)
        if kind != schema.context and (kind or not (schema.context == "named" or schema.context_came_late)):
            raise InvalidRequestError(
                f"context: expected {describe(schema.context)}, as in this experiment's first request, "
                f"but got {describe(kind)}."
            )
        if (actions is not None) != schema.brings_actions:
            rule = "needs them in every request" if schema.brings_actions else "chooses among its own arms"
            raise InvalidRequestError(f"actions: this experiment {rule}, as its first request fixed.")
        action_set = self._action_set(actions) if actions else self.arms
        return DecisionRequest(action_set, action_set.playable, self.encoder.context.pack(context), bool(actions))

    def requests(self, contexts: list[Features | None]) -> list[DecisionRequest]:
        for context in dict(zip(map(kind_of, contexts), contexts, strict=True)).values():
            self.request(context, None)
        packed = map(self.encoder.context.pack, contexts)
        return list(map(DecisionRequest, repeat(self.arms), repeat(self.arms.playable), packed))

    def select(self, requests: list[DecisionRequest], round_: Round, rng: np.random.Generator) -> Selection:
        calibration, response_rate = self._calibration, self._response_rate(round_.now)
        vectors, dense_mean, dense_leverage, *sparse = self._scores(requests, round_.now)
        adjusted = Adjustment(*sparse) if sparse else None
        if response_rate != 1:
            dense_leverage = dense_leverage / response_rate

        def sample(count: int, rng: np.random.Generator) -> Floats:
            errors = self._sample_errors(vectors, dense_leverage, count, rng)
            if not adjusted:
                return dense_mean + errors
            return (
                adjusted.mean + adjusted.gain * errors + np.sqrt(adjusted.variance) * rng.standard_normal(errors.shape)
            )

        noise, mean, leverage, variance = calibration.noise, dense_mean, dense_leverage, None
        if adjusted:
            mean, variance = adjusted.mean, adjusted.variance
            leverage = adjusted.gain**2 * dense_leverage + variance / noise
        errors, information = np.sqrt(noise * leverage), self.regression.fitted.information
        predictions = Predictions(
            mean, leverage, errors, noise, calibration.relative_skew, information, sample, variance
        )
        selection = contextual_selection(
            self._policy,
            predictions,
            round_,
            rng,
            shares_regression=self.shares_regression,
            response_rate=response_rate,
        )
        selection.vectors = self._chosen_vectors(vectors, selection.arms)
        if adjusted:
            selection.actions = [each.actions.rows[arm] for each, arm in zip(requests, selection.arms, strict=False)]
        return selection

    def frozen(self, now: float) -> Self:
        if not self.options.corrects_delay:
            return self
        view = copy.copy(self)
        view._frozen_theta = self.theta(now)
        return view

    def fork(self) -> Self:
        fork = super().fork()
        fork.regression, fork._long_tail = self.regression.fork(), self._long_tail.fork()
        return fork

    def add_pending(self, selection: Selection) -> None:
        assert selection.vectors is not None
        if not self._definition.brings_actions:  # those have no slots until they are logged
            super().add_pending(selection)
        self.regression.add_decisions(np.array(selection.arms), selection.vectors)
        self._long_tail.add_pending(selection.actions or [])

    # Reading

    def theta(self, now: float) -> Floats:
        """Return θ̂. If the policy corrects for delay, each pending reward is taken to be its arm's average."""
        if not self.options.corrects_delay:
            return self.regression.theta()
        return self.regression.theta(self._expected(now)) if self._frozen_theta is None else self._frozen_theta

    def means(self, requests: list[DecisionRequest], now: float) -> Floats:
        mean = self.regression.predict(self.theta(now), self._vectors(requests))[0]
        return adjusted.mean if (adjusted := self._adjusted(now, requests, mean)) else mean

    def merits(self, request: DecisionRequest) -> Floats | None:
        if not request.scores:
            return None
        _, dense_mean, _, *sparse = request.scores
        means: Floats = Adjustment(*sparse).mean if sparse else dense_mean
        return means

    def regret_bound(self) -> float | None:
        return self._policy.linear_regret_bound(self.evidence.decisions.sum(), self.regression.seen.information)

    def drivers(self, request: DecisionRequest, arm: int, now: float) -> dict[str, float]:
        terms = self.theta(now) * self._vectors([request])[0]  # [arms, d]
        effects = list(zip([each.features for each in self._dimensions], terms.T, strict=True))
        if self.options.has_sparse_model:
            context, mean = self._sparse_contexts([request.context])[0], terms[request.eligible].sum(axis=1).mean()
            effects += self._long_tail.effects(now, context, request.actions.rows, mean).items()
        return importance.drivers(effects, arm, request.eligible)

    def statistics(self) -> LinearStatistics:
        regression, now = self.regression, self.evidence.timeline.times.max(initial=0)
        columns = (regression.fitted.sigma, regression.fitted.inverse, regression.b_with_prior, regression.theta())
        ridges = [
            Ridge.model_construct(sigma=sigma, sigma_inv=inverse, b=b, theta=theta)
            for sigma, inverse, b, theta in zip(*(column.copy() for column in columns), strict=True)
        ]
        totals = self._cohort_vectors.sum(axis=(0, 1))
        spreads = importance.spreads(regression, self._dimensions, totals, self.evidence.decisions.sum())
        if self.options.has_sparse_model:
            spreads += self._long_tail.spreads(now).items()
        return LinearStatistics(
            arms=None if self.shares_regression else dict(zip(self.names, ridges, strict=True)),
            shared=ridges[0] if self.shares_regression else None,
            features=[each.name or "(intercept)" for each in self._dimensions],
            importance=importance.shares(spreads),
        )

    def left_out(self) -> list[str]:
        counts = [item for side in self.encoder.named for item in side.vocabulary.left_out.items()]
        lacking_columns = [feature for feature, rows in counts if rows >= LEFT_OUT_ROWS]
        if not self.options.has_sparse_model:
            return [name for name, _ in lacking_columns]
        lacking_tokens = self._long_tail.left_out(self.evidence.timeline.times.max(initial=0) - LEFT_OUT_S)
        return [name for name, is_vector in lacking_columns if is_vector] + lacking_tokens

    @property
    def is_small(self) -> bool:
        numbers = self.regression.seen.outer.size + CAPACITY * self.regression.b.size + 10 * self._long_tail.cells
        return super().is_small and numbers <= SMALL_NUMBERS and not self._warm_up.is_running

    @property
    def is_slow(self) -> bool:
        return self.regression.b.size * len(self._dimensions) ** 2 > SLOW_STEPS

    @property
    def dimensions(self) -> int:
        return self.encoder.size

    # For subclasses

    @abstractmethod
    def _define_arms(self, at: float, definition: Definition) -> None:
        """Adjust to the arms of a new definition."""

    @abstractmethod
    def _vectors(self, requests: list[DecisionRequest]) -> Floats:
        """Encode requests for `Regression.predict`."""

    @abstractmethod
    def _chosen_vectors(self, vectors: Floats, arms: list[int]) -> Floats:
        """Return the vector of each chosen arm, as [decisions, d]."""

    @abstractmethod
    def _sample_errors(self, vectors: Floats, leverage: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Draw the errors of the regression's means from the posterior, as [count, requests, arms]."""

    @abstractmethod
    def _sparse_contexts(self, contexts: list[bytes]) -> list[list[Item]]:
        """Return what the sparse model is to see of each context."""

    @abstractmethod
    def _sparse_sides(self, slots: Ints, payloads: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """Return the packed contexts of logged decisions, and their actions as the sparse model takes them."""

    @abstractmethod
    def _pending_rewards(self, shares: Floats, counts: Floats, arm_means: Floats, pooled_mean: float) -> Floats:
        """Return the reward still due for a decision in each cohort and block, given the shares that are pending."""

    def _action_set(self, actions: list[Action]) -> ActionSet:
        """Check and pack the actions that a request brings."""
        raise NotImplementedError

    def _declared_features(self) -> list[bytes]:
        """Return the packed features of the arms that have not been dropped."""
        return [
            packed for name, packed in zip(self.arms.ids, self.arms.features, strict=False) if name in self.arms.values
        ]

    def _grow_regression(self) -> None:
        self.regression.grow(len(self.names))
        self._cohort_vectors = padded(self._cohort_vectors, len(self.regression.b), axis=1)

    # The sparse model. Where arms have no features, it is needed only for contexts that give it something

    def _scores(self, requests: list[DecisionRequest], now: float) -> list[Floats]:
        """Return the vectors, the regression's means and leverages, and any `Adjustment`. A ranking is scored once."""
        kept = [request.scores for request in requests if request.scores] if requests[0].scores else ()
        if len(kept) == len(requests) and len({(len(each), each[1].shape) for each in kept}) == 1:
            return [np.stack(rows) if len(rows) > 1 else rows[0][None] for rows in zip(*kept, strict=True)]
        vectors = self._vectors(requests)
        mean, leverage = self.regression.predict(self.theta(now), vectors)
        scores = [vectors, mean, leverage, *(self._adjusted(now, requests, mean) or ())]
        for place, request in enumerate(requests):
            if request.scores is not None:
                own = slice(len(request.eligible))
                request.scores[:] = [
                    part[place][own if n or self.shares_regression else ...] for n, part in enumerate(scores)
                ]
        return scores

    def _adjusted(self, now: float, requests: list[DecisionRequest], mean: Floats) -> Adjustment | None:
        if not self._has_sparse_model():
            return None
        contexts = self._sparse_contexts([request.context for request in requests])
        if not (self.encoder.schema.action or any(contexts)):
            return None
        return self._long_tail.adjust(now, contexts, [request.actions.rows for request in requests], mean)

    def _sparse_rows(self, at: float, slots: Ints, payloads: list[bytes], vectors: Floats) -> tuple[Bools, Rows] | None:
        """Return which of these logged decisions the sparse model learns from, and their rows."""
        if not self._has_sparse_model():
            return None
        packed, actions = self._sparse_sides(slots, payloads)
        contexts, wanted = self._sparse_contexts(packed), np.ones(len(slots), bool)
        if not self.encoder.schema.action:
            if not any(contexts):
                return None
            wanted = np.array(list(map(bool, contexts)))
            contexts, actions = list(filter(None, contexts)), list(compress(actions, wanted))
        means = np.vecdot(self.theta(at)[self.regression.blocks_of(slots[wanted])], vectors[wanted])
        return wanted, Rows(contexts, actions, means)

    def _has_sparse_model(self) -> bool:
        return self.options.has_sparse_model and bool(self.encoder.schema.action or self.encoder.named)

    # Fitting

    def _start_regression(self) -> None:
        self._read_layout()
        self.regression = Regression(
            shared=self.shares_regression,
            dimensions=self.dimensions,
            penalty=self.options.penalty or 1.0,
            missing_is_zero=self.evidence.missing_is_zero,
        )
        self.regression.grow(len(self.evidence.decisions))
        self._calibration = Calibration()
        self._cohort_vectors = self.evidence.timeline.with_room(np.zeros((FIRST_ROOM, *self.regression.b.shape)))

    def _regress_on(self, rewards: Rewards) -> Floats:
        vectors = self.encoder.of_payloads(rewards.payloads, rewards.decided_at)
        self.regression.add_rewards(rewards, vectors, self.evidence.forgetting.weights(rewards.decided_at))
        return vectors

    def _refit_if_due(self, at: float) -> None:
        if self._warm_up.is_due:
            self._refit(at)
            self._warm_up.schedule_next()
            return
        decisions, rewards = self._uncalibrated.tolist()
        least = self.dimensions / 64  # a calibration is cubic in the dimensions, so a wide model waits for more data
        due = min(
            DECISION_GROWTH * self.evidence.decisions.sum(), max(self._since_new_column / 2, NEW_COLUMN_DECISIONS)
        )
        if decisions > max(due, 4 * least, FEWEST_DECISIONS) or rewards > max(
            REWARD_GROWTH * self.evidence.rewarded.sum(), least
        ):
            self._calibrate(at)

    def _refit(self, at: float) -> None:
        """Choose the named columns again, and replay the warm-up's events on a new regression."""
        times, slots, payloads, seen = self._warm_up.decisions()
        self.encoder.refit(payloads, self._declared_features())
        self._start_regression()
        if payloads:
            vectors, weights = self.encoder.of_payloads(payloads, times), seen * self.evidence.forgetting.weights(times)
            self.regression.add_decisions(slots, vectors * np.sqrt(weights[:, None]))
            cells = self.evidence.timeline.cohorts_of(times), self.regression.blocks_of(slots)
            np.add.at(self._cohort_vectors, cells, vectors * weights[:, None])
        if rewards := self._warm_up.rewards():
            self._regress_on(rewards)
        for _ in range(3):
            self._calibrate(at)

    def _read_layout(self) -> None:
        self._layout, self._dimensions = self.encoder.layout, self.encoder.dimensions()
        numbers: dict[tuple[str, str], int] = {}
        self._feature_numbers = np.array([numbers.setdefault(each.features, len(numbers)) for each in self._dimensions])
        self._long_tail.follow(*(steps_of(side.columns) for side in (self.encoder.context, self.encoder.action)))

    def _follow_encoder(self) -> None:
        """Add and drop dimensions, as the encoder has."""
        if self.encoder.layout != self._layout:
            places = {each.key: place for place, each in enumerate(self._dimensions)}
            self._read_layout()
            sources = np.array([places.get(each.key, -1) for each in self._dimensions])
            self.regression.rearrange(sources)
            self._calibration.rearrange(sources)
            self._cohort_vectors, self._since_new_column = rearranged(self._cohort_vectors, sources), 0

    def _calibrate(self, at: float) -> None:
        self._uncalibrated[:] = 0
        evidence, encoder = self.evidence, self.encoder
        observed = float(evidence.corrected(at).observed.sum())
        inputs = FitInputs(
            moments=evidence.scale.moments(observed),
            decisions=float(evidence.decisions.sum()),
            observed=observed,
            squares=evidence.scale.squares(),
            expected=self._expected(at),
            response_rate=evidence.response_rate,
        )
        if self.options.penalty is None:
            self._calibration.fit(
                self.regression, Columns(self._feature_numbers, encoder.has_lists, encoder.intercept), inputs
            )
        else:
            self._calibration.fit_noise(self.regression, inputs)
            if self.options.corrects_delay:
                self.regression.set_prior(self.options.penalty, 0.0, inputs.response_rate)

    def _response_rate(self, now: float) -> float:
        """Return the share of the decisions in Σ that the means will come to rest on."""
        evidence = self.evidence
        if self.options.corrects_delay:
            return self._calibration.response_rate
        if evidence.missing_is_zero:
            return 1.0
        return float((evidence.trials(now).sum() + 1) / (evidence.decisions.sum() + 1))

    def _expected(self, now: float) -> Floats | float:
        """Return what the pending rewards are expected to add to b."""
        evidence = self.evidence
        if not evidence.has_pending:
            return 0.0
        shares, counts = evidence.outcomes(now)
        pending_cohorts = (shares.min(axis=1, initial=1) < 0.999).nonzero()[0]
        if not len(pending_cohorts):
            return 0.0
        first, observed = pending_cohorts[0], np.maximum((shares * counts).sum(axis=0), evidence.rewarded)
        pooled = evidence.sums.sum() / (observed.sum() + 1)
        # An arm's own average is worth trusting from about as many decisions as bring a few rewards.
        prior = 3 * (observed.sum() + 1) / (evidence.rewarded.sum() + 1)
        means = (evidence.sums + prior * pooled) / (observed + prior)
        due = self._pending_rewards(1 - shares[first:], counts[first:], means, pooled)
        expected: Floats = np.matvec(self._cohort_vectors[first : len(shares)].transpose(1, 2, 0), due.T)
        return expected
