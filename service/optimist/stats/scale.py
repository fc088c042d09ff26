"""How large rewards are, measured so that one huge order cannot decide everything.

The largest few are kept apart. Each is credited up to about the standard error of all the rest together,
and that cap rises with the evidence, so a large reward that is real is credited in full in the end.
"""

import math
from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats
from optimist.stats.events import Reward, Rewards
from optimist.stats.forgetting import Forgetting
from optimist.stored import Stored

KEPT_APART = 3  # the smallest of these stands for an ordinary reward, so two can be outliers


class RewardMoments(NamedTuple):
    """The size, mean, variance and skew of all arms' rewards together."""

    size: float  # of a typical reward that is not zero
    largest: float  # outliers aside
    mean: float
    variance: float
    skew: float  # the third central moment over the variance, in reward units
    losses: float  # the mean of the rewards' negative parts, as a positive number

    @property
    def rarity(self) -> float:
        """4 for rewards that are symmetric, and 1 / (p (1 − p)) for conversions at rate p."""
        return 4 + self.skew**2 / self.variance

    @property
    def prior(self) -> float:
        """How many outcomes at the pooled mean are added to each arm's own: a quarter of a conversion's worth."""
        return self.rarity / 4


class RewardScale(Stored):
    """The moments of the rewards, with the largest few kept apart."""

    STORED = {"largest": "_largest", "powers": "_powers"}

    def __init__(self, forgetting: Forgetting) -> None:
        self._forgetting = forgetting
        # Rows of `Rewards`, largest first, with what each has been credited as its `previous`.
        self._largest: list[tuple[int, float, float, bool, float, bytes]] = []
        self._powers: Floats = np.zeros(4)  # Σ|r|, Σr, Σr², Σr³ of the rewards that are not kept apart

    def fade(self, factor: float) -> None:
        """Scale down what has been counted."""
        self._powers *= factor

    def clear(self, slot: int, share_left: float) -> None:
        """Discard one arm's rewards, after which that share of the rest remains."""
        self._powers *= share_left
        self._largest = [row for row in self._largest if Reward(*row).slot != slot]

    def record_and_cap(self, rewards: Rewards, *, caps_outliers: bool) -> Rewards:
        """Take note of `rewards`, and return the changes that the rest of the evidence should see."""
        kept = self._weighed()
        none_is_capped = len(kept) == KEPT_APART and all(entry.value == entry.previous for entry, _ in kept)
        if none_is_capped and rewards.first.all() and abs(rewards.values).max() <= abs(kept[-1][0].value) * kept[-1][1]:
            self.count(rewards.values, self._forgetting.weights(rewards.decided_at))
            return rewards

        entries = self._merged(rewards)
        changes = Rewards.of_rows(entries)
        weights = self._forgetting.weights(changes.decided_at)
        order = np.argsort(-abs(changes.values) * weights, kind="stable")
        largest, rest = order[:KEPT_APART], order[KEPT_APART:]
        self.count(changes.values[rest], weights[rest])
        if caps_outliers and (ordinary := abs(changes.values[largest][changes.values[largest] != 0])).size:
            cap = math.sqrt(max(self._powers[2], 0) + (2 * ordinary.min()) ** 2)
            changes.values[largest] = changes.values[largest].clip(-cap, cap)
        self._largest = [entries[n]._replace(previous=changes.values.item(n), first=False) for n in largest.tolist()]
        return changes

    def moments(self, observed: float) -> RewardMoments:
        """Return the moments over that many outcomes, plus one typical reward and one 0, so that none is degenerate."""
        absolute, first, second, third = self._powers.tolist()
        kept = [(entry.value, weight) for entry, weight in self._weighed() if entry.value]
        ordinary = min((abs(value) for value, _ in kept), default=0.0)
        for value, weight in kept:
            share, signed = weight * ordinary, math.copysign(ordinary, value)
            absolute, first = absolute + share, first + weight * signed
            second, third = second + share * ordinary, third + share * ordinary * signed
        size = second / absolute if second > 1e-100 and absolute > 0 else 1.0
        pseudo_reward, count = math.copysign(size, first), max(observed, absolute / size) + 2
        mean, square = (first + pseudo_reward) / count, (second + size**2) / count
        variance = max(square - mean**2, 1e-12 * square)
        return RewardMoments(
            size,
            ordinary,
            mean,
            variance,
            ((third + pseudo_reward**3) / count - 3 * mean * square + 2 * mean**3) / variance,
            max(absolute - first, 0) / 2 / count,
        )

    def squares(self) -> float:
        """Return Σr², with the outliers as they are capped."""
        return float(self._powers[2]) + sum(weight * entry.previous**2 for entry, weight in self._weighed())

    def _weighed(self) -> list[tuple[Reward, float]]:
        kept = list(map(Reward._make, self._largest))
        if not self._forgetting.fades:
            return [(entry, 1.0) for entry in kept]
        weights = self._forgetting.weights(np.array([entry.decided_at for entry in kept]))
        return list(zip(kept, weights.tolist(), strict=True))

    def _merged(self, rewards: Rewards) -> list[Reward]:
        """Return the largest rewards and the new ones, with one entry for each decision."""
        entries = list(map(Reward._make, self._largest))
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
    """Return what identifies a reward's decision. Decisions that agree in it are interchangeable."""
    return reward.slot, reward.decided_at, reward.payload
