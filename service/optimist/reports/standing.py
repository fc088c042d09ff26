"""What can be concluded: which arm is proven best, which is safe to ship, and what stands in the way of either."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from optimist.arrays import Ints
from optimist.reports.comparison import ALPHA, Basis, Comparison
from optimist.reports.guardrails import Guardrails
from optimist.reports.health import Code
from optimist.reports.posterior import Posterior

# An arm is safe to ship once it has this chance of being within the tolerance. Looking often is allowed for.
SAFE_CHANCE = 0.95
MIN_REWARDS = 20
GROWTHS = 1.25 * 2 ** (np.arange(16) / 2)  # of the evidence, which are tried to see how much more is needed


@dataclass(slots=True)
class Standing:
    """Which arm leads, and whatever keeps it from being the winner or being recommended."""

    basis: Basis
    provisional_until: float | None
    waiting: dict[str, float]  # when the first window closes, for each arm that has had none close
    spoiled_by: list[Code]
    excluded: dict[str, list[str]]  # the guardrails that each such arm breaks
    leader: str | None = None
    unbeaten: list[str] = field(default_factory=list)
    chance_best: dict[str, float] = field(default_factory=dict)
    expected_loss: dict[str, float] = field(default_factory=dict)
    is_safe: bool = False  # as far as the rewards so far go
    decisions_needed: int | None = None
    unsettled: list[str] = field(default_factory=list)  # arms whose late rewards could still overturn the leader
    suspected: str | None = None  # a guardrail that the leader may break
    policy_is_better: bool = False  # than any single arm

    @property
    def is_final(self) -> bool:
        """Whether every arm has had a whole reward window."""
        return not (self.provisional_until or self.waiting)

    @property
    def winner(self) -> str | None:
        """The leader, if it is proven best and nothing stands in its way."""
        return self.leader if self.is_final and not (self.unbeaten or self.spoiled_by or self.suspected) else None

    @property
    def recommended(self) -> str | None:
        """The leader, if it is safe to ship."""
        is_held_back = self.unsettled or self.spoiled_by or self.suspected or self.policy_is_better
        return self.leader if (self.is_safe or self.winner) and not is_held_back else None

    def chance_of(self, arm: str) -> float | None:
        """Return the chance that an arm is the best, or None where arms cannot be compared."""
        return self.chance_best.get(arm, 0.0 if self.leader else None)

    def breaking(self, metric: str) -> list[str]:
        """List the arms that are proven to break a metric's guardrail."""
        return [arm for arm, metrics in self.excluded.items() if metric in metrics]


def standing_of(shown: Comparison, now: float, guardrails: Guardrails, spoiled_by: list[Code]) -> Standing:
    """Conclude from all the traffic that can be compared. `shown` may be only the holdout's."""
    comparison, model = shown.pooled(), shown.measure.model
    names, closes_at = model.names, comparison.closes_at
    slots = np.array([slot for slot in comparison.slots.tolist() if slot not in guardrails.broken], np.intp)
    standing = Standing(
        basis=comparison.basis,
        provisional_until=closes_at if closes_at and closes_at > now else None,
        waiting={names[slot]: at for slot, at in comparison.waiting().items()},
        spoiled_by=spoiled_by,
        excluded={names[slot]: metrics for slot, metrics in guardrails.broken.items()},
    )
    if comparison.basis == "none" or len(comparison.slots) < 2 or not len(slots):
        return standing
    tolerance = model.config.tolerance
    posterior = Posterior(comparison.outcomes, comparison.measure.size, comparison.breaks)
    odds = posterior.odds(slots, tolerance)
    place = int(odds.loss.argmin())
    leader, rivals = int(slots[place]), np.delete(slots, place)
    standing.leader, standing.suspected = names[leader], guardrails.suspected.get(leader)
    # An arm that the guardrails leave alone may be recommended, but it is no winner unless it also earns the most.
    to_beat = rivals if len(rivals) else comparison.slots
    standing.unbeaten = [names[slot] for slot in _unbeaten(comparison, shown, leader, to_beat)]
    standing.chance_best = {names[slot]: chance for slot, chance in zip(slots, odds.best.tolist(), strict=True)}
    standing.expected_loss = {names[slot]: loss for slot, loss in zip(slots, odds.loss.tolist(), strict=True)}
    if len(rivals):
        standing.unsettled = [names[slot] for slot in rivals[posterior.may_rise[rivals]]]
        if posterior.may_fall[leader]:
            standing.unsettled.append(names[leader])
    if posterior.rewards >= MIN_REWARDS:
        standing.is_safe = bool(odds.good_enough[place] >= SAFE_CHANCE)
        if not standing.is_safe and (growth := _growth_needed(posterior, slots[odds.best > 0], tolerance)):
            standing.decisions_needed = round(
                float(f"{(growth - 1) * comparison.measure.history.groups().trials.sum():.2g}")
            )
    return standing


def _unbeaten(comparison: Comparison, holdout: Comparison, leader: int, rivals: Ints) -> list[int]:
    """List the arms that the leader has yet to beat. Randomised trials that show the opposite overrule the rest."""
    unbeaten = set(comparison.unbeaten_by(leader, rivals))
    if holdout is not comparison:
        leads = holdout.beside(leader, ALPHA)
        unbeaten.update(rivals[(leads.value > leads.below)[rivals]].tolist())
    return sorted(unbeaten)


def _growth_needed(posterior: Posterior, slots: Ints, tolerance: float) -> float | None:
    """Return how many times the evidence it would take to find an arm safe, if the means stayed as they are."""

    def is_enough(growth: float) -> bool:
        return bool(posterior.odds(slots, tolerance, growth).good_enough.max() >= SAFE_CHANCE)

    place = bisect_left(GROWTHS.tolist(), True, key=is_enough)
    return GROWTHS.item(place) if place < len(GROWTHS) else None
