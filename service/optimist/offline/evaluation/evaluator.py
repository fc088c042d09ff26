"""What other policies would have earned on a log."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimist.arrays import Bools, Floats
from optimist.errors import InputError
from optimist.experiments.config import Config
from optimist.models.actions import DecisionRequest
from optimist.offline.evaluation.estimators import Estimate, Estimators, Mean
from optimist.offline.evaluation.log import Log, LogBatch
from optimist.offline.files.rows import Progress
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.policies.uniform import Uniform
from optimist.schema.validation import parsed
from optimist.stats.events import ImportedResults

MIN_EFFECTIVE_ROWS = 30
MAX_UNLOGGED_SHARE = 0.01
LARGEST_BATCH = 1_000


@dataclass(frozen=True, slots=True)
class Evaluation:
    """What the log earned, and what each other policy would have."""

    logged: Estimate
    policies: dict[str, dict[str, Estimate | None] | str]  # the estimates, or why the log cannot give any


def _config_for(log: Log, policy: object) -> Config:
    reward = {"range": [log.rewards.low, log.rewards.high], "missing": "ignore"}
    config = parsed(Config, {"arms": log.arms, "policy": policy, "reward": reward})
    if not config.policy.works_without_features and not log.has_context:
        raise InputError(f"Policy {config.policy.name!r} needs a context, and the log has none.")
    return config


class _LearningPolicy:
    """One of the service's policies. It looks at each batch, and is then taught some of its rows."""

    max_probability = 1.0

    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self.experiment, self.taught = LocalExperiment(config, rng), 0
        self._is_plain = not config.policy.works_with_features
        self._requests: list[DecisionRequest] = []

    def probabilities(self, batch: LogBatch) -> Floats:
        """Return the probabilities, as [rows, arms]. One draw of the policy stands for them, as good on average."""
        self._look_at(batch)
        decisions = self.experiment.decide(self.taught + 1, self._requests)
        return np.eye(len(self.experiment.model.names))[[decision.arm for decision in decisions]]

    def predictions(self, batch: LogBatch) -> Floats:
        """Return the predicted rewards, as [rows, arms]."""
        self._look_at(batch)
        model = self.experiment.model
        return model.learner.means(self._requests, self.taught + 1).clip(*model.config.reward.bounds)

    def teach(self, batch: LogBatch, rows: Bools) -> None:
        if len(places := rows.nonzero()[0]):
            self.taught += len(places)
            requests = [self._requests[place] for place in places.tolist()]
            payloads = self.experiment.model.learner.payloads(requests, batch.arms[places].tolist())
            results = ImportedResults(batch.arms[places], np.ones(len(places)), batch.rewards[places], payloads)
            self.experiment.add_import(self.taught, results)

    def _look_at(self, batch: LogBatch) -> None:
        self._requests = self.experiment.validate([PLAIN] * len(batch.arms) if self._is_plain else batch.requests)


class _FixedPolicy:
    """A policy that gives every request the same chances."""

    taught = math.inf

    def __init__(self, arms: list[str], policy: Uniform) -> None:
        weights = np.array(
            [policy.weights[arm] for arm in arms] if isinstance(policy.weights, dict) else [1] * len(arms)
        )
        self._shares = weights / weights.sum()
        self.max_probability = float(self._shares.max())

    def probabilities(self, batch: LogBatch) -> Floats:
        return np.tile(self._shares, (len(batch.arms), 1))

    def teach(self, batch: LogBatch, rows: Bools) -> None:
        pass


class _Target:
    """A policy under evaluation.

    A policy that learns sees only the rows that replay keeps, which are what it would have met by itself.
    """

    def __init__(self, log: Log, spec: dict[str, Any] | str, rng: np.random.Generator) -> None:
        if isinstance(spec, str):
            if spec not in log.arms:
                raise InputError(f"The log never shows {spec!r}. Its arms are {', '.join(log.arms[:20])}.")
            spec = {"name": "uniform", "weights": [float(arm == spec) for arm in log.arms]}
        self._log, self._rng, config = log, rng, _config_for(log, spec)
        self.policy = (
            _FixedPolicy(log.arms, config.policy)
            if isinstance(config.policy, Uniform)
            else _LearningPolicy(config, rng)
        )
        self._estimators, self._weights, self._unlogged = Estimators(), Mean(), 0.0

    def add(self, batch: LogBatch, predictions: Floats) -> None:
        rows, probabilities = np.arange(len(batch.arms)), self.policy.probabilities(batch)
        own = probabilities[rows, batch.arms]
        weights, known = own / batch.probabilities, ~np.isnan(batch.rewards)
        replayed = self._rng.random(len(rows)) < weights * self._log.least_probability / self.policy.max_probability
        self._weights.add(weights)
        self._unlogged += float((1 - own)[batch.probabilities == 1].sum())
        columns = (weights, batch.rewards, np.vecdot(probabilities, predictions), predictions[rows, batch.arms])
        weights, rewards, for_target, for_logged = (column[known] for column in columns)
        self._estimators.add(weights, rewards, for_target, for_logged, replayed[known])
        self.policy.teach(batch, replayed)

    def result(self) -> dict[str, Estimate | None] | str:
        remedy = 'Log with a holdout, such as "holdout": 0.2, so that every arm has a chance on every request.'
        if self._log.contradiction:
            return self._log.contradiction
        if (unlogged := self._unlogged / self._log.rows) > MAX_UNLOGGED_SHARE:
            return f"On {unlogged:.0%} of the rows it wants an arm that had no chance of being logged. {remedy}"
        if (rows := self._estimators.effective_rows) < MIN_EFFECTIVE_ROWS:
            return (
                f"The log agrees with it on only {rows:,.0f} effective rows, and {MIN_EFFECTIVE_ROWS} are needed. "
                "Use a longer log, or a larger holdout."
            )
        # True probabilities that cover all of the target's choices make the weights average 1.
        if abs(self._weights.value - 1) > max(4 * self._weights.error, 0.02):
            return (
                f"The importance weights average {self._weights.value:.2f}, not 1, so the probabilities are wrong "
                f"or some of its choices could not have been logged. {remedy}"
            )
        return self._estimators.estimates(self._log.rewards, MIN_EFFECTIVE_ROWS)


def evaluate(log: Log, policies: dict[str, dict[str, Any] | str], seed: int, progress: Progress) -> Evaluation:
    """Estimate what each policy would have earned on a log.

    Each policy is a spec, or the id of an arm to serve always.
    """
    rng = np.random.default_rng(seed)
    targets = {name: _Target(log, spec, rng) for name, spec in policies.items()}
    predictor, logged = _LearningPolicy(_config_for(log, "uniform"), rng), Mean()

    def batch_size() -> int:
        """Small at first, while each row still teaches a lot."""
        taught = min([predictor.taught, *(each.policy.taught for each in targets.values())])
        return min(16 + int(taught) // 8, LARGEST_BATCH)

    for batch in log.batches(batch_size, progress):
        predictions, known = predictor.predictions(batch), ~np.isnan(batch.rewards)
        for target in targets.values():
            target.add(batch, predictions)
        predictor.teach(batch, np.ones(len(known), bool))
        logged.add(batch.rewards[known])
    if not logged.count:
        raise InputError("The log has no rewards.")
    return Evaluation(logged.estimate(log.rewards), {name: target.result() for name, target in targets.items()})
