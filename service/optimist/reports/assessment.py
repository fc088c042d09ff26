"""What an experiment's evidence amounts to. A report adds levels and words to it, which gauges and automation skip."""

from dataclasses import dataclass

from optimist.models.model import Model
from optimist.reports import guardrails
from optimist.reports.comparison import Comparison
from optimist.reports.health import SPOILING, Finding, findings
from optimist.reports.lift import Lift, LiftOverArm, lift_of, lift_over_arm
from optimist.reports.measure import Measure
from optimist.reports.standing import Standing, standing_of
from optimist.stats.breakdowns import ALL
from optimist.stats.events import RewardOutcomes


@dataclass(frozen=True, slots=True)
class Assessment:
    """The arms' standing on the reward, what the policy has earned, and any signs of trouble."""

    comparison: Comparison
    standing: Standing
    lift: Lift | None
    lift_over_best_arm: LiftOverArm | None
    health: list[Finding]

    @property
    def is_provisional(self) -> bool:
        """Whether a first reward window has yet to close."""
        return self.comparison.closes_at is None or bool(self.standing.provisional_until)

    @property
    def is_final(self) -> bool:
        """Whether every arm, even one that was added later, has had a whole reward window."""
        return self.standing.is_final and not self.is_provisional


def assess(model: Model, now: float, outcomes: RewardOutcomes, segment: str = ALL) -> Assessment:
    """Assess an experiment or one of its segments, given what became of its rewards."""
    measure, checked = Measure.of_reward(model, segment), guardrails.check(model, now)
    comparison, health = Comparison(measure, now), findings(model, now, outcomes, checked.broken)
    standing = standing_of(comparison, now, checked, [finding.code for finding in health if finding.code in SPOILING])
    over_best = None
    if model.has_features and model.config.policy.adapts and standing.leader:
        over_best = lift_over_arm(measure, standing.leader)
        standing.policy_is_better = bool(over_best and over_best.exceeds(model.config.tolerance))
    return Assessment(comparison, standing, lift_of(measure), over_best, health)
