"""What the policy has earned beyond a random choice, and beyond the best single arm."""

import math

from pydantic import BaseModel, Field

from optimist.reports.comparison import ALPHA, strata
from optimist.reports.measure import Measure
from optimist.reports.sequences import Outcomes, differences
from optimist.stats.history import Cells, Group, Kind


class Interval(BaseModel):
    """An estimate with its confidence interval. An end is null where nothing bounds it."""

    mean: float | None
    low: float | None
    high: float | None


class Difference(Interval):
    """How much more one kind of trial earns than another."""

    relative: float | None = Field(description="`mean` as a share of what the other earns.")

    def exceeds(self, share: float) -> bool:
        """Say whether it is more than that share of what the other earns, which may be nothing."""
        return (self.mean or 0) > 0 if self.relative is None else self.relative > share


class Lift(Difference):
    """What the policy has earned for each trial beyond the holdout, in rewards received so far."""

    total: float = Field(description="`mean` times the policy's trials.")


class LiftOverArm(Lift):
    """The same, beyond the holdout's trials of one arm."""

    arm: str


def lift_of(measure: Measure) -> Lift | None:
    """Compare the policy's traffic with the holdout, if there is one."""
    if not (cells := measure.history.groups()).trials[:, Group.HOLDOUT].any():
        return None
    groups = _outcomes(measure, cells)
    return _lift(groups.of(Group.POLICY), groups.of(Group.HOLDOUT), measure.size, ALPHA)


def lift_over_arm(measure: Measure, arm: str) -> LiftOverArm | None:
    """Compare the policy's traffic with the randomised trials of an arm, which was picked for being the best."""
    names, policy = measure.model.names, _outcomes(measure, measure.history.groups()).of(Group.POLICY)
    own = _outcomes(measure, measure.history.arms(Kind.RANDOM)).of(names.index(arm))
    lift = _lift(policy, own, measure.size, ALPHA / len(names))
    return LiftOverArm(arm=arm, **dict(lift)) if lift else None


def finite(value: float) -> float | None:
    """Return a number, or None for an infinity."""
    return float(value) if math.isfinite(value) else None


def _outcomes(measure: Measure, cells: Cells) -> Outcomes:
    counts = cells.trials if measure.missing_is_zero else cells.rewarded
    return Outcomes.final(counts, cells.sums, cells.squares).joined(strata(measure.history, by_version=False))


def _lift(policy: Outcomes, other: Outcomes, size: float, alpha: float) -> Lift | None:
    if not other.counts.any():
        return None
    lift, below, above, _ = (float(part[0]) for part in differences(policy, other, size, alpha))
    base = other.sums.sum() / other.counts.sum()
    return Lift(
        mean=lift,
        low=finite(lift - below),
        high=finite(lift + above),
        relative=lift / abs(base) if base else None,
        total=lift * policy.counts.sum(),
    )
