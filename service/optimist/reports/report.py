"""Which arm won, and what the policy earned."""

import math

import numpy as np
from pydantic import BaseModel, Field

from optimist.models.model import Model
from optimist.reports import wording
from optimist.reports.comparison import ALPHA, Basis, Comparison, reward_size, strata
from optimist.reports.health import SPOILING, Finding, findings
from optimist.reports.sequences import Outcomes, differences
from optimist.stats.events import RewardOutcomes
from optimist.stats.history import Group


class Interval(BaseModel):
    """An estimate with its confidence interval. An end is null where nothing bounds it."""

    mean: float | None
    low: float | None
    high: float | None


class ArmReport(Interval):
    """An arm's mean reward for one trial: a unit, or else a request that had none."""

    decisions: int = Field(description="The trials that the mean and its interval rest on. A unit counts once.")


class Lift(Interval):
    """What the policy has earned for each trial beyond the holdout, in rewards received so far."""

    relative: float | None = Field(description="`mean` as a share of what the holdout earns.")
    total: float = Field(description="`mean` times the policy's trials.")


class Report(BaseModel):
    """What an experiment has shown.

    The intervals hold together with 95% confidence at all times, and so does the winner.
    """

    winner: str | None
    provisional: bool = Field(description="True, with no winner, until a first reward window has closed.")
    verdict: str = Field(description="In plain words, with what would help if it cannot tell.")
    basis: Basis = Field(description="What is compared: randomised trials, those of the same time, or none.")
    assumptions: list[str]
    arms: dict[str, ArmReport]
    lift: Lift | None = Field(description="Null without a holdout.")
    health: list[Finding]


def report_on(model: Model, now: float, outcomes: RewardOutcomes) -> Report:
    """Report on an experiment, given what became of its rewards."""
    comparison, health = Comparison(model, now), findings(model, now, outcomes)
    leader, closes_at = comparison.leader(), comparison.closes_at
    standing = wording.Standing(
        basis=comparison.basis,
        leader=None if leader is None else model.names[leader],
        unbeaten=[] if leader is None else [model.names[slot] for slot in comparison.unbeaten_by(leader)],
        provisional_until=closes_at if closes_at and closes_at > now else None,
        waiting={model.names[slot]: at for slot, at in comparison.waiting().items()},
        spoiled_by=[finding.code for finding in health if finding.code in SPOILING],
    )
    return Report(
        winner=standing.winner,
        provisional=closes_at is None or closes_at > now,
        verdict=wording.verdict(model, standing),
        basis=comparison.basis,
        assumptions=wording.assumptions(model, standing, outcomes),
        arms=_arms(model, comparison),
        lift=lift_of(model),
        health=health,
    )


def lift_of(model: Model) -> Lift | None:
    """Compare the policy's traffic with the holdout, if there is one."""
    cells = model.history.groups()
    counts = cells.trials if model.learner.evidence.missing_is_zero else cells.rewarded
    if not counts[:, Group.HOLDOUT].any():
        return None
    groups = Outcomes.final(counts, cells.sums, cells.squares).joined(strata(model.history, by_version=False))
    policy, holdout = groups.of(Group.POLICY), groups.of(Group.HOLDOUT)
    lift, below, above, _ = (float(part[0]) for part in differences(policy, holdout, reward_size(model), ALPHA))
    base = holdout.sums.sum() / holdout.counts.sum()
    return Lift(
        mean=lift,
        low=_finite(lift - below),
        high=_finite(lift + above),
        relative=lift / base if base > 0 else None,
        total=lift * policy.counts.sum(),
    )


def _arms(model: Model, comparison: Comparison) -> dict[str, ArmReport]:
    levels, (least, most) = comparison.levels, model.config.reward.range
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    if model.history.has_returning_units and model.learner.evidence.missing_is_zero:
        least, most = least and -math.inf, most and math.inf  # the range is a decision's, and a unit may have many
    means = levels.value.clip(least, most)
    lows, highs = (np.clip(end, least, most) for end in (levels.value - levels.below, levels.value + levels.above))
    return {
        name: ArmReport(
            mean=float(f"{means[slot]:.14g}") if levels.effective_trials[slot] else None,
            low=_finite(lows[slot]),
            high=_finite(highs[slot]),
            decisions=round(comparison.trials[slot]),
        )
        for slot, name in enumerate(model.names)
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
