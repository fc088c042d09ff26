"""Worlds to simulate. Each knows the true mean reward of every arm, which is what regret is measured against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from optimist.arrays import Floats
from optimist.offline.local import PLAIN
from optimist.schema.fields import Features
from optimist.schema.requests import Action, ChooseRequest


@dataclass(slots=True)
class Visitors:
    """A run of requests, with what each would earn from each arm."""

    requests: Sequence[ChooseRequest]
    means: Floats  # [visitors, arms]
    rewards: Floats  # what each would earn from each arm


class Problem(Protocol):
    """A source of visitors."""

    @property
    def definition(self) -> dict[str, Any]:
        """The arms and the reward range of an experiment on it."""

    def visitors(self, start: int, count: int, seed: int) -> Visitors:
        """Return that many visitors.

        The same arguments give the same visitors, so that policies are compared on equal terms.
        """


NOISE = 0.5  # the standard deviation of a reward in a `LinearProblem` problem


def request_with(context: Features | None = None, actions: list[Action] | None = None) -> ChooseRequest:
    """Return a request with these features."""
    return PLAIN | {"context": context, "actions": actions}


@dataclass(frozen=True)
class Rates:
    """Arms that convert at fixed rates. With `values`, a conversion earns that much on average."""

    rates: Sequence[float]
    values: Sequence[float] | None = None
    skew: float = 0.0  # the standard deviation of an order's logarithm

    @property
    def definition(self) -> dict[str, Any]:
        return {"arms": _names(len(self.rates)), "reward": {"range": [0, None if self.values else 1]}}

    def rates_at(self, start: int, count: int) -> Floats:
        """Return each visitor's conversion rates, as [visitors, arms]."""
        return np.broadcast_to(np.array(self.rates, float), (count, len(self.rates)))

    def visitors(self, start: int, count: int, seed: int) -> Visitors:
        rng, rates, values = np.random.default_rng([seed, start]), self.rates_at(start, count), self.values or 1.0
        rewards = (rng.random(rates.shape) < rates) * np.array(values, float)
        if self.skew:
            rewards *= rng.lognormal(-(self.skew**2) / 2, self.skew, rates.shape)
        return Visitors([PLAIN] * count, rates * values, rewards)


@dataclass(frozen=True)
class LinearProblem:
    """A problem whose mean reward is linear in the features.

    Reward is θ·x plus Gaussian noise, with θ of length 1 and x of length √d, so that θ·x has variance 1.

    Each arm has its own θ for the request's context or, if `shared`, each request brings new actions for one θ.
    """

    dimensions: int
    arms: int
    shared: bool = False

    @property
    def definition(self) -> dict[str, Any]:
        return {"arms": [] if self.shared else _names(self.arms), "reward": {"range": [None, None]}}

    def theta(self, seed: int) -> Floats:
        """Return the true coefficients."""
        return _on_sphere(np.random.default_rng([seed, 0, 1]), 1 if self.shared else self.arms, self.dimensions)

    def visitors(self, start: int, count: int, seed: int) -> Visitors:
        rng = np.random.default_rng([seed, start])
        if self.shared:
            sets, names = self.dimensions**0.5 * _on_sphere(rng, count, self.arms, self.dimensions), _names(self.arms)
            means = sets @ self.theta(seed)[0]
            requests = [
                request_with(
                    actions=[Action(id=name, features=x) for name, x in zip(names, each.tolist(), strict=True)]
                )
                for each in sets
            ]
        else:
            contexts = self.dimensions**0.5 * _on_sphere(rng, count, self.dimensions)
            means, requests = contexts @ self.theta(seed).T, list(map(request_with, contexts.tolist()))
        return Visitors(requests, means, means + NOISE * rng.standard_normal(means.shape))


@dataclass(frozen=True)
class Labelled:
    """A classification task.

    Each label is an arm, which pays 1 when it is the row's. Rows come shuffled, so regret counts mistakes.
    """

    contexts: Sequence[Features]
    labels: Sequence[str]

    @property
    def definition(self) -> dict[str, Any]:
        return {"arms": sorted(set(self.labels)), "reward": {"range": [0, 1]}}

    def visitors(self, start: int, count: int, seed: int) -> Visitors:
        rows = np.random.default_rng(seed).permutation(len(self.labels))[start : start + count].tolist()
        slots = {arm: slot for slot, arm in enumerate(self.definition["arms"])}
        right = np.eye(len(slots))[[slots[self.labels[row]] for row in rows]]
        return Visitors([request_with(self.contexts[row]) for row in rows], right, right)


def _names(arms: int) -> list[str]:
    return [str(arm) for arm in range(arms)]


def _on_sphere(rng: np.random.Generator, *shape: int) -> Floats:
    points = rng.standard_normal(shape)
    return points / np.linalg.norm(points, axis=-1, keepdims=True)
