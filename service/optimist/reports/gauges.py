"""An experiment's Prometheus metrics."""

import math
from collections.abc import Iterator

from optimist.models.model import Model
from optimist.reports import health
from optimist.reports.assessment import Assessment
from optimist.reports.regret import regret_of
from optimist.stats.events import RewardOutcomes

# The type and the help text of each, by its name after `optimist_`.
FAMILIES = {
    "decisions": ("counter", "Decisions recorded."),
    "rewards": ("counter", "Decisions that were rewarded."),
    "reward_outcomes": ("counter", "Rewards by outcome: applied, duplicate, ignored or late."),
    "arm_earned": ("gauge", "Sum of rewards."),
    "arm_mean": ("gauge", "Mean reward."),
    "arm_bonus": ("gauge", "Exploration bonus in reward units. With features, that of the arm's latest decision."),
    "arm_traffic_share": ("gauge", "Share of all the experiment's decisions."),
    "regret_estimated": ("gauge", "Reward lost to arms that look worse than the best."),
    "regret_optimism_bound": ("gauge", "Twice the bonus of every chosen arm: a bound while the intervals hold."),
    "regret_optimism_estimate": ("gauge", "Twice the bonus of every chosen arm, where no bound is proven."),
    "regret_theory_bound": ("gauge", "The policy's proven bound on regret."),
    "lift": ("gauge", "What the policy earns for each decision beyond the holdout."),
    "lift_low": ("gauge", "The lower end of the lift's 95% interval."),
    "lift_high": ("gauge", "The upper end of the lift's 95% interval."),
    "arm_chance_best": ("gauge", "The chance that the arm is the best."),
    "winner": ("gauge", "1 for the arm that is proven best."),
    "recommended": ("gauge", "1 for the arm that is safe to ship."),
    "guardrail_broken": ("gauge", "1 for an arm that is proven to break the metric's guardrail."),
    "health_finding": ("gauge", "1 while the report has this finding."),
    "stored_bytes": ("gauge", "About how much Redis memory the experiment holds."),
    "experiment_readable": ("gauge", "0 if the experiment's stored data is damaged."),
}

Sample = tuple[str, dict[str, str], float]  # a family, the labels beside `experiment`, and a value


def samples_of(model: Model, now: float, assessment: Assessment, outcomes: RewardOutcomes) -> Iterator[Sample]:
    """Yield an experiment's samples."""
    yield from _of_arms(model, now)
    regret = regret_of(model)
    yield "regret_estimated", {}, regret.estimated
    if regret.theory is None:
        yield "regret_optimism_estimate", {}, regret.optimism
    else:
        yield "regret_optimism_bound", {}, regret.optimism
        yield "regret_theory_bound", {}, regret.theory
    yield from _of_assessment(model, assessment)
    answers = {"applied": outcomes.applied, "duplicate": outcomes.duplicate, "late": outcomes.late}
    for outcome, count in (answers | {"ignored": outcomes.ignored + outcomes.unexposed}).items():
        yield "reward_outcomes", {"outcome": outcome}, count


def _of_arms(model: Model, now: float) -> Iterator[Sample]:
    tally, bonuses = model.tally, model.learner.bonuses(now)
    columns = {
        "decisions": tally.decisions,
        "rewards": tally.rewards,
        "arm_earned": tally.reward_sum,
        "arm_mean": tally.means(model.learner.evidence.missing_is_zero),
        "arm_bonus": tally.last_bonus if bonuses is None else bonuses,
        "arm_traffic_share": tally.decisions / max(int(tally.decisions.sum()), 1),
    }
    for family, values in columns.items():
        for arm, value in zip(model.names, values.tolist(), strict=True):
            if math.isfinite(value):
                yield family, {"arm": arm}, value


def _of_assessment(model: Model, assessment: Assessment) -> Iterator[Sample]:
    standing = assessment.standing
    winner, recommended = standing.winner, standing.recommended
    guarded = [name for name, spec in model.config.metrics.items() if spec.guardrail]
    for name in model.names if not model.definition.brings_actions else ():
        yield "winner", {"arm": name}, name == winner
        yield "recommended", {"arm": name}, name == recommended
        if (chance := standing.chance_of(name)) is not None:
            yield "arm_chance_best", {"arm": name}, chance
        for metric in guarded:
            yield "guardrail_broken", {"arm": name, "metric": metric}, name in standing.breaking(metric)
    found = {finding.code for finding in assessment.health}
    for code in health.CODES:
        yield "health_finding", {"finding": code}, code in found
    if lift := assessment.lift:
        for family, value in {"lift": lift.mean, "lift_low": lift.low, "lift_high": lift.high}.items():
            if value is not None:
                yield family, {}, value
