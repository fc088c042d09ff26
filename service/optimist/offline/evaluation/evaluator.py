"""What other policies would have earned on a log."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimist.arrays import Bools, Floats
from optimist.errors import InputError
from optimist.experiments.config import Config
from optimist.models.actions import Ask
from optimist.offline.evaluation.estimators import Estimate, Estimators, Mean
from optimist.offline.evaluation.log import Batch, Log
from optimist.offline.files.rows import Progress
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.policies.uniform import Uniform
from optimist.schema.validation import parsed
from optimist.stats.events import Past

LEAST_EFFECTIVE_ROWS = 30
MOST_BLIND_SHARE = 0.01
LARGEST_BATCH = 1_000


@dataclass(frozen=True, slots=True)
class Evaluation:
    logged: Estimate
    policies: dict[str, dict[str, Estimate | None] | str]  # the estimates, or why the log cannot give any


def _config_for(log: Log, policy: object) -> Config:
    reward = {"range": [log.low, max(log.high, log.low + 1e-9)], "missing": "ignore"}
    config = parsed(Config, {"arms": log.arms, "policy": policy, "reward": reward})
    if config.policy.takes_features == "always" and not log.has_context:
        raise InputError(f"Policy {config.policy.name!r} needs a context, and the log has none.")
    return config


class _Learner:
    """One of the service's policies. It looks at each batch, and is then taught some of its rows."""

    most_chance = 1.0

    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self.experiment, self.taught = LocalExperiment(config, rng), 0
        self._is_plain = config.policy.takes_features == "never"
        self._asks: list[Ask] = []

    def chances(self, batch: Batch) -> Floats:
        """[rows, arms]. A policy that draws its choice is represented by one draw, which is as good on average."""
        self._look_at(batch)
        picks = self.experiment.decide(self.taught + 1, self._asks)
        return np.eye(len(self.experiment.model.names))[[pick.arm for pick in picks]]

    def predictions(self, batch: Batch) -> Floats:
        """[rows, arms]."""
        self._look_at(batch)
        model = self.experiment.model
        if model.space:
            vectors = model.space.of_contexts([ask.context for ask in self._asks])
            predicted: Floats = vectors @ model.evidence.corrected_theta(self.taught + 1).T
            return predicted.clip(*model.evidence.reward.bounds)
        return np.tile(model.evidence.beliefs(self.taught + 1).mean, (len(self._asks), 1))

    def teach(self, batch: Batch, rows: Bools) -> None:
        if len(places := rows.nonzero()[0]):
            self.taught += len(places)
            payloads = [self._asks[place].context for place in places.tolist()]
            past = Past(batch.arms[places], np.ones(len(places)), batch.rewards[places], payloads)
            self.experiment.model.add_past(self.taught, past)

    def _look_at(self, batch: Batch) -> None:
        self._asks = self.experiment.asks([PLAIN] * len(batch.arms) if self._is_plain else batch.requests)


class _Fixed:
    """A policy that gives every request the same chances."""

    taught = math.inf

    def __init__(self, arms: list[str], policy: Uniform) -> None:
        weights = np.array(
            [policy.weights[arm] for arm in arms] if isinstance(policy.weights, dict) else [1] * len(arms)
        )
        self._shares = weights / weights.sum()
        self.most_chance = float(self._shares.max())

    def chances(self, batch: Batch) -> Floats:
        return np.tile(self._shares, (len(batch.arms), 1))

    def teach(self, batch: Batch, rows: Bools) -> None:
        pass


class _Target:
    """A policy that learns sees only the rows that replay keeps, which are what it would have met by itself."""

    def __init__(self, log: Log, spec: dict[str, Any] | str, rng: np.random.Generator) -> None:
        if isinstance(spec, str):
            if spec not in log.arms:
                raise InputError(f"The log never shows {spec!r}. Its arms are {', '.join(log.arms[:20])}.")
            spec = {"name": "uniform", "weights": [float(arm == spec) for arm in log.arms]}
        self._log, self._rng, config = log, rng, _config_for(log, spec)
        self.player = _Fixed(log.arms, config.policy) if isinstance(config.policy, Uniform) else _Learner(config, rng)
        self._estimators, self._weights, self._blind = Estimators(), Mean(), 0.0

    def add(self, batch: Batch, predictions: Floats) -> None:
        rows, chances = np.arange(len(batch.arms)), self.player.chances(batch)
        own = chances[rows, batch.arms]
        weights, known = own / batch.probabilities, ~np.isnan(batch.rewards)
        replayed = self._rng.random(len(rows)) < weights * self._log.least_probability / self.player.most_chance
        self._weights.add(weights)
        self._blind += float((1 - own)[batch.probabilities == 1].sum())
        columns = (weights, batch.rewards, np.vecdot(chances, predictions), predictions[rows, batch.arms])
        weights, rewards, for_target, for_logged = (column[known] for column in columns)
        self._estimators.add(weights, rewards, for_target, for_logged, replayed[known])
        self.player.teach(batch, replayed)

    def result(self) -> dict[str, Estimate | None] | str:
        remedy = 'Log with a holdout, such as "holdout": 0.2, so that every arm has a chance on every request.'
        if (blind := self._blind / self._log.rows) > MOST_BLIND_SHARE:
            return f"On {blind:.0%} of the rows it wants an arm that had no chance of being logged. {remedy}"
        if (rows := self._estimators.effective_rows) < LEAST_EFFECTIVE_ROWS:
            return (
                f"The log agrees with it on only {rows:,.0f} effective rows, and {LEAST_EFFECTIVE_ROWS} are needed. "
                "Use a longer log, or a larger holdout."
            )
        # True probabilities that cover all of the target's choices make the weights average 1.
        if abs(self._weights.value - 1) > max(4 * self._weights.error, 0.02):
            return (
                f"The importance weights average {self._weights.value:.2f}, not 1, so the probabilities are wrong "
                f"or some of its choices could not have been logged. {remedy}"
            )
        return self._estimators.estimates(LEAST_EFFECTIVE_ROWS)


def evaluate(log: Log, policies: dict[str, dict[str, Any] | str], seed: int, progress: Progress) -> Evaluation:
    """Each policy is a spec, or the id of an arm to serve always."""
    rng = np.random.default_rng(seed)
    targets = {name: _Target(log, spec, rng) for name, spec in policies.items()}
    predictor, logged = _Learner(_config_for(log, "uniform"), rng), Mean()

    def batch_size() -> int:
        """Small at first, while each row still teaches a lot."""
        taught = min([predictor.taught, *(each.player.taught for each in targets.values())])
        return min(16 + int(taught) // 8, LARGEST_BATCH)

    for batch in log.batches(batch_size, progress):
        predictions, known = predictor.predictions(batch), ~np.isnan(batch.rewards)
        for target in targets.values():
            target.add(batch, predictions)
        predictor.teach(batch, np.ones(len(known), bool))
        logged.add(batch.rewards[known])
    if not logged.count:
        raise InputError("The log has no rewards.")
    return Evaluation(logged.estimate(logged.count), {name: target.result() for name, target in targets.items()})
