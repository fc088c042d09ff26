"""Which arm won, and what the policy earned."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from optimist.arrays import Floats
from optimist.models.model import Model
from optimist.reports import wording
from optimist.reports.health import Finding, findings
from optimist.reports.sequences import Intervals, Outcomes, differences, means
from optimist.stats.history import Cells, Group, Kind

ALPHA = 0.05
MIN_DELAYS = 20
MIN_COHORT = 50

Basis = Literal["randomised", "same_time", "none"]


class Interval(BaseModel):
    """An estimate with its confidence interval. An end is null where nothing bounds it."""

    mean: float | None
    low: float | None
    high: float | None


class ArmReport(Interval):
    """An arm's mean reward."""

    decisions: int = Field(description="Those that the interval rests on.")


class Lift(Interval):
    """What the policy has earned for each decision beyond the holdout, in rewards received so far."""

    relative: float | None = Field(description="`mean` as a share of what the holdout earns.")
    total: float = Field(description="`mean` times the policy's decisions.")


class Report(BaseModel):
    """What an experiment has shown.

    The intervals hold together with 95% confidence at all times, and so does the winner.
    """

    winner: str | None
    verdict: str = Field(description="In plain words, with what would help if it cannot tell.")
    basis: Basis = Field(description="What is compared: randomised decisions, those of the same time, or none.")
    assumptions: list[str]
    arms: dict[str, ArmReport]
    lift: Lift | None = Field(description="Null without a holdout.")
    health: list[Finding]


def report_on(model: Model, now: float, outcomes: Mapping[str, int]) -> Report:
    """Report on an experiment. `outcomes` counts the rewards that were sent, by their answer."""
    basis, cells = _basis(model)
    compared, size = _outcomes(model, cells), _reward_size(model)
    alpha = ALPHA / max(len(model.names), 1)
    levels = _adjusted(compared, size, alpha) if basis == "same_time" else means(compared, size, alpha)
    arms = _intervals(model, now, cells, levels)
    leader, unbeaten = _contest(model, compared, levels, size) if basis != "none" else (None, [])
    return Report(
        winner=None if unbeaten else leader,
        verdict=wording.verdict(model, basis, leader, unbeaten),
        basis=basis,
        assumptions=wording.assumptions(model, basis),
        arms=arms,
        lift=lift_of(model),
        health=findings(model, now, outcomes),
    )


def lift_of(model: Model) -> Lift | None:
    """Compare the policy's traffic with the holdout, if there is one."""
    groups = _outcomes(model, model.history.groups())
    policy, holdout = groups.of(Group.POLICY), groups.of(Group.HOLDOUT)
    if not holdout.counts.any():
        return None
    lift, radius = (float(part[0]) for part in differences(policy, holdout, _reward_size(model), ALPHA))
    base = holdout.sums.sum() / holdout.counts.sum()
    return Lift(
        mean=lift,
        low=_finite(lift - radius),
        high=_finite(lift + radius),
        relative=lift / base if base > 0 else None,
        total=lift * policy.counts.sum(),
    )


def _basis(model: Model) -> tuple[Basis, Cells]:
    """Return the soundest decisions that there are enough of."""
    history, config = model.history, model.config
    randomised, unrestricted = history.arms(Kind.RANDOM), history.arms(Kind.RANDOM, Kind.ADAPTIVE)
    if unrestricted.decisions.any():
        if config.holdout or randomised.decisions.sum() > (
            0 if model.has_features else unrestricted.decisions.sum() / 20
        ):
            return "randomised", randomised
        if not model.has_features:  # with features, each arm gets a different kind of visitor
            return "same_time", unrestricted
    return "none", history.arms(*Kind)


def _outcomes(model: Model, cells: Cells) -> Outcomes:
    """Join small cohorts.

    Requests that came one at a time each have a cohort of their own, where nothing could be compared.
    """
    firsts = model.history.stretches(MIN_COHORT)
    parts = (cells.decisions if model.learner.evidence.silence_is_zero else cells.rewarded, cells.sums, cells.squares)
    return Outcomes(*(np.add.reduceat(part, firsts) for part in parts))


def _reward_size(model: Model) -> float:
    low, high = model.learner.evidence.reward.bounds
    return min(model.learner.evidence.scale.moments(0).size, high - low)


def _adjusted(compared: Outcomes, size: float, alpha: float) -> Intervals:
    """Return what each arm would have earned over the whole time: the overall mean, moved by its lead at the same
    times.
    """
    shares = compared.counts.sum(axis=0) / max(compared.counts.sum(), 1)
    busiest = int(shares.argmax())
    leads, radii = differences(compared, compared.of(busiest), size, alpha)
    radii[busiest] = 0
    overall = means(Outcomes(*(part.sum(axis=1, keepdims=True) for part in compared)), size, alpha)
    known = np.isfinite(radii)
    spread = np.where(known, radii, 0) * shares
    radius = overall.radius + np.where(known, radii, 0) * (1 - shares) + spread.sum() - spread
    return Intervals(overall.value + leads - shares @ leads, np.where(known, radius, np.inf))


def _intervals(model: Model, now: float, cells: Cells, levels: Intervals) -> dict[str, ArmReport]:
    """Return each arm's interval.

    Rewards that are still on their way can only move a mean away from zero, so that end is stretched.
    """
    stretch = _stretch(model, now, cells)
    ends = np.array([levels.value - levels.radius, levels.value + levels.radius])
    least, most = model.learner.evidence.reward.range
    bounds = -math.inf if least is None else least, math.inf if most is None else most
    lows = np.where(ends[0] < 0, ends[0] * stretch, ends[0]).clip(*bounds)
    highs = np.where(ends[1] > 0, ends[1] * stretch, ends[1]).clip(*bounds)
    likely = (levels.value * np.where(np.isfinite(stretch), stretch, 1)).clip(lows, highs)
    return {
        name: ArmReport(
            mean=likely[slot] if math.isfinite(levels.radius[slot]) else None,
            low=_finite(lows[slot]),
            high=_finite(highs[slot]),
            decisions=round(cells.decisions[:, slot].sum()),
        )
        for slot, name in enumerate(model.names)
    }


def _stretch(model: Model, now: float, cells: Cells) -> Floats:
    """Return each arm's decisions over those whose outcome is known: infinite until the delays are."""
    evidence, times = model.learner.evidence, model.history.timeline.times
    counts = cells.decisions.sum(axis=0)
    if not evidence.silence_is_zero or not len(times):
        return np.ones(len(counts))
    age = now - times[0]
    delays_are_known = evidence.rewarded.sum() >= MIN_DELAYS and evidence.delays.within(0.9) < age / 2
    if age < evidence.reward.window_s and not delays_are_known:
        return np.full(len(counts), np.inf)
    known = np.maximum(evidence.delays.arrived_by(now - times) @ cells.decisions, cells.rewarded.sum(axis=0))
    stretch: Floats = (counts + 1) / (known + 1)
    return stretch


def _contest(model: Model, compared: Outcomes, levels: Intervals, size: float) -> tuple[str | None, list[str]]:
    """Return the arm that looks best among those being served, and the ones that it has not been shown to beat."""
    actions = model.learner.arms
    slots = np.flatnonzero(
        actions.playable if actions.playable.sum() > 1 else [name in actions.values for name in actions.ids]
    )
    if len(slots) < 2:
        return None, []
    leader = int(slots[np.where(np.isfinite(levels.radius), levels.value, -np.inf)[slots].argmax()])
    # A wrong winner must beat the best arm, which each of the others does with a one-sided chance of α / K.
    leads, radii = differences(compared, compared.of(leader), size, 2 * ALPHA / len(slots))
    return actions.ids[leader], [
        actions.ids[slot] for slot in slots if slot != leader and leads[slot] + radii[slot] >= 0
    ]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
