"""What the learners that fit a ridge regression have in common."""

from abc import abstractmethod
from collections import Counter
from functools import partial
from typing import ClassVar, Self

import numpy as np

from optimist.arrays import Floats, Ints, padded, summed_by
from optimist.errors import InvalidRequestError
from optimist.experiments.definition import Definition
from optimist.features.encoder import FeatureEncoder
from optimist.features.schema import describe, kind_of
from optimist.models.actions import ActionSet, DecisionRequest
from optimist.models.learner import Learner
from optimist.models.warm_up import WarmUp
from optimist.policies.base import ContextualPolicy, Predictions, Round, Selection
from optimist.policies.selection import contextual_selection
from optimist.schema.fields import Features
from optimist.schema.requests import Action
from optimist.schema.statistics import Ridge
from optimist.stats.calibration import Calibration, Columns, FitInputs
from optimist.stats.events import Rewards
from optimist.stats.regression import Regression
from optimist.stats.timeline import CAPACITY, merge_rows

# Penalties are fitted again once the decisions or the rewards have grown by this share.
RECALIBRATE = 0.1


class LinearLearner(Learner):
    """Keeps a regression in step with its features and its policy, as decisions and rewards come in."""

    STORED = Learner.STORED | {
        "linear": "regression",
        "calibration": "_calibration",
        "features": "encoder",
        "cohort_vectors": "_cohort_vectors",
        "warm_up": "_warm_up",
        "uncalibrated": "_uncalibrated",
    }
    shares_regression: ClassVar[bool]  # among all arms
    _cohort_vectors: Floats  # Σ x over the decisions, as [cohorts, blocks, d]

    def __init__(self, definition: Definition) -> None:
        assert definition.features
        super().__init__(definition, corrects_drift=False)
        self.options = definition.config.policy.options
        self.encoder = FeatureEncoder(definition.features, intercept=self.options.intercept)
        self._warm_up = WarmUp(is_needed=bool(self.encoder.named))
        self._uncalibrated = np.zeros(2)  # decisions and rewards since the last calibration
        self._frozen_theta: Floats | None = None  # set in a fork
        self._start_regression()

    # Learning from the log

    def define(self, at: float, definition: Definition) -> None:
        super().define(at, definition)
        assert isinstance(definition.config.policy, ContextualPolicy)
        self._policy = definition.config.policy
        self._define_arms(definition)
        if self._warm_up.is_running:
            self._refit(at)
            return
        earlier = self.encoder.layout
        self.encoder.observe_actions(self.arms.features, at)
        self._widen(earlier)
        if self.options.penalty is None or self.options.corrects_delay:
            self._calibrate(at)
        else:
            self.regression.set_prior(self.options.penalty)

    def advance(self, at: float) -> None:
        if (factor := self.evidence.advance(at)) != 1:
            self.regression.fade(factor)
            self._cohort_vectors *= factor

    def open_cohort(self, at: float) -> None:
        if (firsts := self.evidence.open_cohort(at)) is not None:
            merge_rows(self._cohort_vectors, firsts)

    def add_decisions(self, slots: Ints, payloads: list[bytes], imported: Floats | None) -> None:
        regression, timeline = self.regression, self.evidence.timeline
        at = timeline.times.item(-1)
        if self.encoder.named:
            earlier = self.encoder.layout
            self.encoder.observe(payloads, at)
            self._widen(earlier)
        super().add_decisions(slots, payloads, imported)
        vectors = self.encoder.of_payloads(payloads, np.array([at]))
        regression.add_decisions(slots, vectors)
        self._cohort_vectors[timeline.size - 1] += summed_by(regression.blocks_of(slots), vectors, len(regression.b))
        self._uncalibrated[0] += len(payloads)
        self._warm_up.add_decisions(at, slots, payloads)
        self._refit_if_due(at)

    def add_rewards(self, at: float, rewards: Rewards, imported: Floats | None) -> None:
        super().add_rewards(at, rewards, imported)
        self._regress_on(rewards)
        self._uncalibrated[1] += len(rewards.payloads)
        self._warm_up.add_rewards(rewards)
        self._refit_if_due(at)

    # Deciding

    def request(self, context: Features | None, actions: list[Action] | None) -> DecisionRequest:
        schema, kind = self.encoder.schema, kind_of(context)
        if kind != schema.context and (kind, schema.context) != (None, "named"):
            raise InvalidRequestError(
                f"context: expected {describe(schema.context)}, as in this experiment's first request, "
                f"but got {describe(kind)}."
            )
        if (actions is not None) != schema.brings_actions:
            rule = "needs them in every request" if schema.brings_actions else "chooses among its own arms"
            raise InvalidRequestError(f"actions: this experiment {rule}, as its first request fixed.")
        action_set = self._action_set(actions) if actions else self.arms
        return DecisionRequest(action_set, action_set.playable, self.encoder.context.pack(context), bool(actions))

    def select(self, requests: list[DecisionRequest], round_: Round, rng: np.random.Generator) -> Selection:
        vectors, calibration, response_rate = (
            self._vectors(requests),
            self._calibration,
            self._response_rate(round_.now),
        )
        mean, leverage = self.regression.predict(self.theta(round_.now), vectors)
        leverage /= response_rate
        sample = partial(self._sample, vectors, mean, leverage)
        information = self.regression.fitted.information
        predictions = Predictions(mean, leverage, calibration.noise, calibration.relative_skew, information, sample)
        selection = contextual_selection(
            self._policy,
            predictions,
            round_,
            rng,
            shares_regression=self.shares_regression,
            response_rate=response_rate,
        )
        selection.vectors = self._chosen_vectors(vectors, selection.arms)
        return selection

    def fork(self, now: float) -> Self:
        fork = super().fork(now)
        fork.regression, fork._frozen_theta = self.regression.fork(), self.theta(now)
        return fork

    def add_pending(self, selection: Selection) -> None:
        assert selection.vectors is not None
        if not self._definition.brings_actions:  # those have no slots until they are logged
            super().add_pending(selection)
        self.regression.add_decisions(np.array(selection.arms), selection.vectors)

    # Reading

    def theta(self, now: float) -> Floats:
        """Return θ̂. If the policy corrects for delay, each pending reward is taken to be its arm's average."""
        if not self.options.corrects_delay:
            return self.regression.theta()
        return self.regression.theta(self._expected(now)) if self._frozen_theta is None else self._frozen_theta

    def means(self, requests: list[DecisionRequest], now: float) -> Floats:
        return self.regression.predict(self.theta(now), self._vectors(requests))[0]

    def regret_bound(self) -> float | None:
        return self._policy.linear_regret_bound(self.evidence.decisions.sum(), self.regression.seen.information)

    def drivers(self, request: DecisionRequest, arm: int, now: float) -> dict[str, float]:
        terms = self.theta(now) * self._vectors([request])[0]  # [arms, d]
        leads = terms[arm] - terms[request.eligible].mean(axis=0)
        effects: Counter[str] = Counter()
        for feature, lead in zip(self.encoder.column_features(), leads.tolist(), strict=True):
            if feature and lead:
                effects[feature] += lead
        return dict(effects)

    @property
    def dimensions(self) -> int:
        return self.encoder.dimensions

    # For subclasses

    @abstractmethod
    def _define_arms(self, definition: Definition) -> None:
        """Adjust to the arms of a new definition."""

    @abstractmethod
    def _vectors(self, requests: list[DecisionRequest]) -> Floats:
        """Encode requests for `Regression.predict`."""

    @abstractmethod
    def _chosen_vectors(self, vectors: Floats, arms: list[int]) -> Floats:
        """Return the vector of each chosen arm, as [decisions, d]."""

    @abstractmethod
    def _sample(self, vectors: Floats, mean: Floats, leverage: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Draw the means from the posterior, as [count, requests, arms]."""

    @abstractmethod
    def _pending_rewards(self, shares: Floats, counts: Floats, arm_means: Floats, pooled_mean: float) -> Floats:
        """Return the reward still due for a decision in each cohort and block, given the shares that are pending."""

    def _action_set(self, actions: list[Action]) -> ActionSet:
        """Check and pack the actions that a request brings."""
        raise NotImplementedError

    def _ridges(self) -> list[Ridge]:
        regression = self.regression
        columns = (regression.fitted.sigma, regression.fitted.inverse, regression.b_with_prior, regression.theta())
        return [
            Ridge.model_construct(sigma=sigma, sigma_inv=inverse, b=b, theta=theta)
            for sigma, inverse, b, theta in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def _column_names(self) -> list[str]:
        return [feature or "(intercept)" for feature in self.encoder.column_features()]

    def _grow_regression(self) -> None:
        self.regression.grow(len(self.names))
        self._cohort_vectors = padded(self._cohort_vectors, len(self.regression.b), axis=1)

    # Fitting

    def _start_regression(self) -> None:
        self.regression = Regression(
            shared=self.shares_regression,
            dimensions=self.dimensions,
            penalty=self.options.penalty or 1.0,
            missing_is_zero=self.evidence.missing_is_zero,
        )
        self.regression.grow(len(self.evidence.decisions))
        self._calibration = Calibration()
        self._cohort_vectors = np.zeros((CAPACITY, *self.regression.b.shape))

    def _regress_on(self, rewards: Rewards) -> None:
        vectors = self.encoder.of_payloads(rewards.payloads, rewards.decided_at)
        self.regression.add_rewards(rewards, vectors, self.evidence.forgetting.weights(rewards.decided_at))

    def _refit_if_due(self, at: float) -> None:
        if self._warm_up.is_due:
            self._refit(at)
            self._warm_up.schedule_next()
            return
        decisions, rewards = self._uncalibrated.tolist()
        least = self.dimensions / 64  # a calibration is cubic in the dimensions, so a wide model waits for more data
        if decisions > max(RECALIBRATE * self.evidence.decisions.sum(), 4 * least) or (
            rewards > max(RECALIBRATE * self.evidence.rewarded.sum(), least)
        ):
            self._calibrate(at)

    def _refit(self, at: float) -> None:
        """Choose the named columns again, and replay the warm-up's events on a new regression."""
        times, slots, payloads = self._warm_up.decisions()
        self.encoder.refit(payloads, self.arms.features)
        self._start_regression()
        if payloads:
            vectors, weights = self.encoder.of_payloads(payloads, times), self.evidence.forgetting.weights(times)
            self.regression.add_decisions(slots, vectors * np.sqrt(weights[:, None]))
            cells = self.evidence.timeline.cohorts_of(times), self.regression.blocks_of(slots)
            np.add.at(self._cohort_vectors, cells, vectors * weights[:, None])
        if rewards := self._warm_up.rewards():
            self._regress_on(rewards)
        for _ in range(3):
            self._calibrate(at)

    def _widen(self, earlier: tuple[int, int]) -> None:
        """Make room for the columns that the encoder has added since it had that layout."""
        if self.encoder.layout != earlier:
            places, narrow = self.encoder.places_of(earlier), self._cohort_vectors
            self.regression.widen(places, self.dimensions)
            self._calibration.widen(places, self.dimensions)
            self._cohort_vectors = np.zeros((CAPACITY, *self.regression.b.shape))
            self._cohort_vectors[:, :, places] = narrow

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
            features = np.unique(encoder.column_features(), return_inverse=True)[1]
            self._calibration.fit(self.regression, Columns(features, encoder.has_lists, encoder.intercept), inputs)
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
