"""Which arm to ship, how sure that is, and what the policy earned."""

import math

import numpy as np
from pydantic import BaseModel, Field

from optimist.errors import NotFoundError
from optimist.models.model import Model
from optimist.reports import wording
from optimist.reports.assessment import assess
from optimist.reports.comparison import ALPHA, Basis, Comparison
from optimist.reports.health import Finding
from optimist.reports.lift import Difference, Interval, Lift, LiftOverArm, finite
from optimist.reports.measure import Measure
from optimist.reports.sequences import Intervals
from optimist.stats.breakdowns import ALL
from optimist.stats.events import RewardOutcomes


class ArmLevel(Interval):
    """An arm's mean for one trial: a unit, or else a request that had none."""

    decisions: int = Field(description="The trials that the mean and its interval rest on. A unit counts once.")
    vs_default: Difference | None = Field(description="Null where the two cannot be compared.")


class ArmReport(ArmLevel):
    """An arm's mean reward, and its prospects. Those are null where arms cannot be compared."""

    chance_best: float | None
    expected_loss: float | None = Field(description="What shipping it gives up, as a share of the best arm's mean.")


class MetricReport(BaseModel):
    """One metric."""

    arms: dict[str, ArmLevel]
    broken_by: list[str] = Field(description="The arms that are proven to break its guardrail.")


class Report(BaseModel):
    """What an experiment has shown.

    The intervals hold together with 95% confidence at all times, and so does the winner.
    """

    winner: str | None
    recommended: str | None = Field(description="An arm that is very probably within `tolerance` of the best.")
    decisions_needed: int | None = Field(description="Roughly how many more it takes to recommend one.")
    provisional: bool = Field(description="True, with no winner, until a first reward window has closed.")
    verdict: str = Field(description="In plain words, with what would help if it cannot tell.")
    basis: Basis = Field(description="What `arms` compares: randomised trials, those of the same time, or none.")
    assumptions: list[str]
    arms: dict[str, ArmReport]
    metrics: dict[str, MetricReport]
    segments: list[str] = Field(description="Those that `?segment=` takes.")
    positions: list[float] = Field(description="How often each place in a ranking is seen, relative to the first.")
    lift: Lift | None = Field(description="Null without a holdout.")
    lift_over_best_arm: LiftOverArm | None = Field(description="Null without both features and a holdout.")
    health: list[Finding]


def report_on(model: Model, now: float, outcomes: RewardOutcomes, segment: str = ALL) -> Report:
    """Report on an experiment or one of its segments, given what became of its rewards."""
    segments = sorted(model.breakdowns.segments)
    if segment and segment not in segments:
        raise NotFoundError(
            f"segment: no decision has had {segment!r}. There are {', '.join(map(repr, segments)) or 'none'}."
        )
    assessment = assess(model, now, outcomes, segment)
    comparison, standing, measure = assessment.comparison, assessment.standing, assessment.comparison.measure
    return Report(
        winner=standing.winner,
        recommended=standing.recommended,
        decisions_needed=None if standing.recommended else standing.decisions_needed,
        provisional=assessment.is_provisional,
        verdict=wording.verdict(measure, standing, now),
        basis=comparison.basis,
        assumptions=wording.assumptions(measure, standing, outcomes),
        arms={
            name: ArmReport(
                **dict(level),
                chance_best=standing.chance_of(name),
                expected_loss=standing.expected_loss.get(name),
            )
            for name, level in _levels(comparison).items()
        },
        metrics={
            name: MetricReport(
                arms=_levels(Comparison(Measure.of_metric(model, name, segment), now)),
                broken_by=standing.breaking(name),
            )
            for name in model.config.metrics
        },
        segments=segments,
        positions=model.learner.positions.seen.tolist(),
        lift=assessment.lift,
        lift_over_best_arm=assessment.lift_over_best_arm,
        health=assessment.health,
    )


def _levels(comparison: Comparison) -> dict[str, ArmLevel]:
    (levels, trials), measure = comparison.levels(), comparison.measure
    model, (least, most) = measure.model, measure.spec.range
    if comparison.basis == "none":  # these trials include those low in a ranking, which fewer people saw
        seen = model.seen_shares()
        levels = Intervals(levels.value / seen, levels.below / seen, levels.above / seen, levels.effective_trials)
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    if measure.history.has_returning_units and measure.missing_is_zero:
        # The range is a decision's, and a unit may have many. So only an end at 0 still holds.
        least, most = -math.inf if least else 0.0, math.inf if most else 0.0
    means = levels.value.clip(least, most)
    lows, highs = (np.clip(end, least, most) for end in (levels.value - levels.below, levels.value + levels.above))
    beside_default = _beside_default(comparison, levels)
    return {
        name: ArmLevel(
            mean=float(f"{means[slot]:.14g}") if levels.effective_trials[slot] else None,
            low=finite(lows[slot]),
            high=finite(highs[slot]),
            decisions=round(trials[slot]),
            vs_default=beside_default.get(slot),
        )
        for slot, name in enumerate(model.names)
    }


def _beside_default(comparison: Comparison, levels: Intervals) -> dict[int, Difference]:
    model = comparison.measure.model
    if comparison.basis == "none" or model.config.default_arm not in model.names:
        return {}
    default = model.names.index(model.config.default_arm or "")
    base, leads = abs(levels.value.item(default)), comparison.beside(default, ALPHA / max(len(model.names) - 1, 1))
    found = {
        slot: Difference(
            mean=lead, low=finite(lead - below), high=finite(lead + above), relative=lead / base if base else None
        )
        for slot, (lead, below, above, trials) in enumerate(np.transpose(leads).tolist())
        if trials
    }
    return found | {default: Difference(mean=0, low=0, high=0, relative=0)}
