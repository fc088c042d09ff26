"""How large rewards are, measured so that one huge order cannot decide everything.

The largest few are held apart. Each is credited up to about the standard error of all the rest together,
and that cap rises with the evidence, so a large reward that is real is credited in full in the end.
"""

import math
from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats
from optimist.stats.events import Reward, Rewards
from optimist.stats.forgetting import Forgetting
from optimist.stored import Stored

HELD = 3  # the smallest of these stands for an ordinary reward, so two can be outliers


class Spread(NamedTuple):
    """All arms' rewards taken together."""

    size: float  # of a typical reward that is not zero
    largest: float  # outliers aside
    mean: float
    variance: float
    skew: float  # the third central moment over the variance, in reward units

    @property
    def rarity(self) -> float:
        """4 for rewards that are symmetric, and 1 / (p (1 − p)) for conversions at rate p."""
        return 4 + self.skew**2 / self.variance

    @property
    def prior(self) -> float:
        """How many outcomes at the pooled mean are added to each arm's own: a quarter of a conversion's worth."""
        return self.rarity / 4


class Sizes(Stored):
    STORED = ("_held", "_powers")

    def __init__(self, forgetting: Forgetting) -> None:
        self._forgetting = forgetting
        # Rows of `Rewards`, largest first, with what each has been credited as its `previous`.
        self._held: list[tuple[int, float, float, bool, float, bytes]] = []
        self._powers: Floats = np.zeros(4)  # Σ|r|, Σr, Σr², Σr³ of the rewards that are not held

    def fade(self, factor: float) -> None:
        self._powers *= factor

    def admit(self, rewards: Rewards, *, damped: bool) -> Rewards:
        """Take note of `rewards`, and return the changes that the rest of the evidence should see."""
        held = self._weighed()
        settled = len(held) == HELD and all(entry.value == entry.previous for entry, _ in held)
        if settled and rewards.first.all() and abs(rewards.values).max() <= abs(held[-1][0].value) * held[-1][1]:
            self.count(rewards.values, self._forgetting.weights(rewards.decided_at))
            return rewards

        entries = self._merged(rewards)
        changes = Rewards.of_rows(entries)
        weights = self._forgetting.weights(changes.decided_at)
        order = np.argsort(-abs(changes.values) * weights, kind="stable")
        largest, rest = order[:HELD], order[HELD:]
        self.count(changes.values[rest], weights[rest])
        if damped and (ordinary := abs(changes.values[largest][changes.values[largest] != 0])).size:
            cap = math.sqrt(max(self._powers[2], 0) + (2 * ordinary.min()) ** 2)
            changes.values[largest] = changes.values[largest].clip(-cap, cap)
        self._held = [entries[n]._replace(previous=changes.values.item(n), first=False) for n in largest.tolist()]
        return changes

    def spread(self, observed: float) -> Spread:
        """Over that many outcomes. One typical reward and one zero are imagined, so that it is never degenerate."""
        absolute, first, second, third = self._powers.tolist()
        held = [(entry.value, weight) for entry, weight in self._weighed() if entry.value]
        ordinary = min((abs(value) for value, _ in held), default=0.0)
        for value, weight in held:
            share, signed = weight * ordinary, math.copysign(ordinary, value)
            absolute, first = absolute + share, first + weight * signed
            second, third = second + share * ordinary, third + share * ordinary * signed
        size = second / absolute if second > 1e-100 and absolute > 0 else 1.0
        imagined, count = math.copysign(size, first), max(observed, absolute / size) + 2
        mean, square = (first + imagined) / count, (second + size**2) / count
        variance = max(square - mean**2, 1e-12 * square)
        return Spread(
            size, ordinary, mean, variance, ((third + imagined**3) / count - 3 * mean * square + 2 * mean**3) / variance
        )

    def squares(self) -> float:
        """Σr², as credited."""
        return float(self._powers[2]) + sum(weight * entry.previous**2 for entry, weight in self._weighed())

    def _weighed(self) -> list[tuple[Reward, float]]:
        held = list(map(Reward._make, self._held))
        if not self._forgetting.fades:
            return [(entry, 1.0) for entry in held]
        weights = self._forgetting.weights(np.array([entry.decided_at for entry in held]))
        return list(zip(held, weights.tolist(), strict=True))

    def _merged(self, rewards: Rewards) -> list[Reward]:
        """The held rewards and the new ones, with one entry for each decision."""
        entries = list(map(Reward._make, self._held))
        places = {(entry.value, *_decision(entry)): place for place, entry in enumerate(entries)}
        raised = []
        for new in rewards.rows():
            place = None if new.first else places.pop((new.previous, *_decision(new)), None)
            if place is None:
                place = len(entries)
                entries.append(new)
                raised += [] if new.first else [new]
            else:
                entries[place] = entries[place]._replace(value=new.value)
            places[new.value, *_decision(new)] = place
        if raised:  # their earlier totals were counted as ordinary
            earlier = Rewards.of_rows(raised)
            self.count(earlier.previous, -self._forgetting.weights(earlier.decided_at))
        return entries

    def count(self, values: Floats, weights: Floats) -> None:
        """Take note of ordinary rewards."""
        squares = weights * values**2
        self._powers += [weights @ abs(values), weights @ values, squares.sum(), squares @ values]


def _decision(reward: Reward) -> tuple[int, float, bytes]:
    """Decisions that agree in this are interchangeable."""
    return reward.slot, reward.decided_at, reward.payload
