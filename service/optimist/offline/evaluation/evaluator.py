"""What other policies would have earned on a log."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from optimist.arrays import Bools, Floats
from optimist.errors import InputError
from optimist.experiments.config import Config
from optimist.models.actions import DecisionRequest
from optimist.offline.evaluation.batches import LogBatch
from optimist.offline.evaluation.estimators import Estimate, Estimators, Mean
from optimist.offline.evaluation.log import Log
from optimist.offline.files.rows import Progress
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.offline.simulation.problems import request_with
from optimist.policies import POLICIES
from optimist.policies.uniform import Uniform
from optimist.schema.validation import parsed
from optimist.stats.events import ImportedResults

MIN_EFFECTIVE_ROWS = 30
MAX_UNLOGGED_SHARE = 0.01
LARGEST_BATCH, LARGEST_BATCH_WITH_ACTIONS = 1_000, 100
PREDICTOR_ROWS = 20_000  # beyond this many, the model of the rewards is taught an ever smaller share of the rows


@dataclass(frozen=True, slots=True)
class Evaluation:
    """What the log earned, and what each other policy would have."""

    logged: Estimate
    policies: dict[str, dict[str, Estimate | None] | str]  # the estimates, or why the log cannot give any


def _config_for(log: Log, policy: object) -> Config:
    reward = {"range": [log.rewards.low, log.rewards.high], "missing": "ignore"}
    if (
        log.lists_actions
        and isinstance(policy, dict)
        and (known := POLICIES.get(str(policy.get("name"))))
        and not known.works_with_features
    ):
        raise InputError(f"Policy {policy['name']!r} cannot choose among actions. Use linucb, thompson or uniform.")
    config = parsed(Config, {"arms": log.arms, "policy": policy, "reward": reward})
    if not config.policy.works_without_features and not log.has_context:
        raise InputError(f"Policy {config.policy.name!r} needs a context, and the log has none.")
    return config


class _Requests:
    """A batch's requests as learners take them, made once for all learners that have the same features."""

    def __init__(self, batch: LogBatch) -> None:
        self.batch = batch
        self._made: list[tuple[object, list[DecisionRequest]]] = []
        self.ids = [[action["id"] for action in actions] for actions in batch.actions]

    def for_learner(self, experiment: LocalExperiment) -> list[DecisionRequest]:
        model, batch = experiment.model, self.batch
        if not (model.config.policy.works_with_features and batch.contexts):
            return experiment.validate([PLAIN]) * len(self.batch.arms)
        for schema, requests in self._made:
            if schema == model.definition.features:
                return requests
        if batch.actions:
            requests = experiment.validate(list(map(request_with, batch.contexts, batch.actions, strict=True)))
        else:
            requests = experiment.validate_contexts(batch.contexts)
        self._made += [(model.definition.features, requests)] * model.has_features
        return requests


class _LearningPolicy:
    """One of the service's policies. It looks at each batch, and is then taught some of its rows."""

    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self.experiment, self.taught = LocalExperiment(config, rng), 0

    def probabilities(self, rows: _Requests) -> Floats:
        """Return the probabilities, as [rows, arms]. One draw of the policy stands for them, as good on average."""
        requests = rows.for_learner(self.experiment)
        arms = np.array(self.experiment.arms_for(self.taught + 1, requests))
        probabilities: Floats = 1.0 * (
            arms[:, None] == np.arange(max(map(len, rows.ids), default=len(requests[0].eligible)))
        )
        return probabilities

    def max_probability(self, rows: _Requests) -> float:
        return 1.0

    def predictions(self, rows: _Requests) -> Floats:
        """Return the predicted rewards, as [rows, arms]."""
        requests, model = rows.for_learner(self.experiment), self.experiment.model
        return model.learner.means(requests, self.taught + 1).clip(*model.config.reward.bounds)

    def teach(self, rows: _Requests, wanted: Bools) -> None:
        if len(places := wanted.nonzero()[0]):
            self.taught += len(places)
            batch, requests = rows.batch, list(compress(rows.for_learner(self.experiment), wanted.tolist()))
            payloads = self.experiment.model.learner.payloads(requests, batch.arms[places].tolist())
            results = ImportedResults(batch.arms[places], np.ones(len(places)), batch.rewards[places], payloads)
            self.experiment.add_import(self.taught, results)


class _FixedPolicy:
    """A policy that gives each arm a fixed weight or, without any, all the same."""

    taught = math.inf

    def __init__(self, arms: list[str], weights: dict[str, float]) -> None:
        self._arms, self._weights = arms, weights

    def probabilities(self, rows: _Requests) -> Floats:
        """Return the probabilities, as [rows, arms]. A row that offers none of its arms has none at all."""
        lists = rows.ids or [self._arms]
        weights = np.zeros((len(lists), max(map(len, lists))))
        for row, ids in zip(weights, lists, strict=True):
            row[: len(ids)] = [self._weights.get(name, 0.0) for name in ids] if self._weights else 1
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-100)
        return np.broadcast_to(shares, (len(rows.batch.arms), shares.shape[1]))

    def max_probability(self, rows: _Requests) -> float:
        return 1.0 if rows.ids else float(self.probabilities(rows)[0].max())

    def teach(self, rows: _Requests, wanted: Bools) -> None:
        pass


class _Target:
    """A policy under evaluation.

    A policy that learns sees only the rows that replay keeps, which are what it would have met by itself.
    """

    def __init__(self, log: Log, spec: dict[str, Any] | str, rng: np.random.Generator) -> None:
        self._log, self._rng = log, rng
        self.policy: _FixedPolicy | _LearningPolicy
        if isinstance(spec, str):
            if spec not in log.arms and not log.lists_actions:
                raise InputError(f"The log never shows {spec!r}. Its arms are {', '.join(log.arms[:20])}.")
            self.policy = _FixedPolicy(log.arms, {spec: 1.0})
        elif isinstance(policy := (config := _config_for(log, spec)).policy, Uniform):
            self.policy = _FixedPolicy(log.arms, policy.arm_weights)
        else:
            self.policy = _LearningPolicy(config, rng)
        self._estimators, self._weights, self._unlogged = Estimators(log.rated_rows / log.rows), Mean(), 0.0

    def add(self, requests: _Requests, predictions: Floats) -> None:
        batch = requests.batch
        rows, probabilities = np.arange(len(batch.arms)), self.policy.probabilities(requests)
        own = probabilities[rows, batch.arms]
        weights = own / batch.probabilities
        replayed = self._rng.random(len(rows)) < weights * self._log.least_probability / self.policy.max_probability(
            requests
        )
        self._weights.add(weights)
        self._unlogged += float(np.where(batch.probabilities == 1, 1 - own, 1 - probabilities.sum(axis=1)).sum())
        for_target, for_logged = np.vecdot(probabilities, predictions), predictions[rows, batch.arms]
        self._estimators.add(weights, batch.rewards, for_target, for_logged, replayed)
        self.policy.teach(requests, replayed)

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
    predictor = _LearningPolicy(_config_for(log, "uniform"), rng)

    def batch_size() -> int:
        """Small at first, while each row still teaches a lot."""
        taught = min([predictor.taught, *(each.policy.taught for each in targets.values())])
        return min(16 + int(taught) // 8, LARGEST_BATCH_WITH_ACTIONS if log.lists_actions else LARGEST_BATCH)

    for batch in log.batches(batch_size, progress):
        requests = _Requests(batch)
        predictions = predictor.predictions(requests)
        for target in targets.values():
            target.add(requests, predictions)
        if rng.random() < (PREDICTOR_ROWS / max(predictor.taught, 1)) ** 2:
            predictor.teach(requests, np.ones(len(batch.arms), bool))
    if not log.earned.count:
        raise InputError("The log has no rewards.")
    return Evaluation(log.earned.estimate(log.rewards), {name: target.result() for name, target in targets.items()})
