"""A report's findings in plain words."""

from dataclasses import dataclass
from datetime import UTC, datetime

from optimist.models.model import Model
from optimist.reports.comparison import Basis
from optimist.reports.health import Code
from optimist.stats.events import RewardOutcomes

_HOLDOUT = 'A holdout, such as "holdout": 0.2,'


@dataclass(frozen=True, slots=True)
class Standing:
    """Which arm leads, and whatever keeps it from being the winner."""

    basis: Basis
    leader: str | None
    unbeaten: list[str]
    provisional_until: float | None
    waiting: dict[str, float]  # when the first window closes, for each arm that has had none close
    spoiled_by: list[Code]

    @property
    def winner(self) -> str | None:
        """The leader, if nothing stands in its way."""
        return None if self.unbeaten or self.provisional_until or self.waiting or self.spoiled_by else self.leader


def verdict(model: Model, standing: Standing) -> str:
    """Say which arm is best or, if that cannot be said, what would help."""
    if standing.spoiled_by:
        return f"It cannot tell which arm is best, because of the health finding {' and '.join(standing.spoiled_by)}."
    if not model.history.groups().trials.any():
        imported = " Imported results do not count here." if model.learner.evidence.timeline.imported.any() else ""
        return f"There are no exposed decisions to go by yet.{imported}"
    if standing.basis == "none":
        return f"It cannot tell which arm is best: {_why_not(model)}"
    if standing.leader is None:
        return "There is only one arm, so there is nothing to compare."
    if standing.winner:
        return _proven(model, standing.winner)
    where = " in the holdout" if standing.basis == "randomised" and model.config.policy.adapts else ""
    lead = f"It cannot tell yet: “{standing.leader}” leads{where}"
    if standing.unbeaten:
        lead += f", but may be no better than {_listed(standing.unbeaten, 'or')}"
    return " ".join(filter(None, [f"{lead}.", _wait(standing), _remedy(model, standing)]))


def assumptions(model: Model, standing: Standing, outcomes: RewardOutcomes) -> list[str]:
    """List what the report takes for granted."""
    evidence, basis = model.learner.evidence, standing.basis
    stated = {
        "Until an arm's first window has closed, its interval takes it that no reward comes much later than those seen "
        "so far.": bool(standing.waiting) and evidence.missing_is_zero,
        "The traffic was not randomised. Arms are compared within the same stretch of time, which assumes that "
        "requests are alike within one, and that the gaps between arms stay steady.": basis == "same_time",
        "The intervals describe only the requests that each arm happened to get.": basis == "none",
        "A unit counts with its visits so far. Later visits may favour another arm.": model.history.has_returning_units,
        "Whether a decision gets rated does not depend on how good it was.": not evidence.missing_is_zero,
        "Imported results are left out.": evidence.timeline.imported.any(),
        f"{outcomes.unconfirmed:,} rewarded decisions that were never exposed are left out.": outcomes.unconfirmed > 0,
        "A unit that first came before the upgrade from 0.1.0 counts with the rewards of its first decision only, "
        "since its later ones were not kept by unit.": model.history.has_format_1_data,
    }
    return [assumption for assumption, applies in stated.items() if applies]


def _proven(model: Model, winner: str) -> str:
    arms = model.learner.arms
    served = [name for name, is_playable in zip(arms.ids, arms.playable, strict=True) if is_playable]
    among = "of the arms being served" if len(served) > 1 else "of the arms, paused ones included"
    if model.has_features:
        among += ", on average over all kinds of request"
    proven = f"“{winner}” is the best {among}, with 95% confidence."
    if model.pinned not in (None, winner):
        return f"{proven} Everyone gets “{model.pinned}”, which is pinned."
    return proven if winner in served else f"{proven} It is paused, so only “{served[0]}” is being served."


def _wait(standing: Standing) -> str:
    late = "since rewards may come later for one arm than for another"
    if standing.provisional_until:
        return (
            f"No winner is named before the first reward window closes, at {_time(standing.provisional_until)}, {late}."
        )
    if standing.waiting:
        arms, at = _listed(list(standing.waiting), "and"), _time(max(standing.waiting.values()))
        return f"No winner is named before a first reward window has closed for {arms} too, at {at}, {late}."
    return ""


def _remedy(model: Model, standing: Standing) -> str:
    if not standing.unbeaten:
        return ""
    if model.pinned:
        return "While an arm is pinned, no new visitor joins the comparison."
    if standing.basis == "same_time":
        return f"The policy stops trying an arm long before it is proven worse. {_HOLDOUT} would settle it sooner."
    has_holdout = model.config.holdout and model.config.policy.adapts
    return "More traffic would help, and so would a larger holdout." if has_holdout else "More traffic would help."


def _why_not(model: Model) -> str:
    if model.definition.brings_actions:
        return f"each request brings its own actions. {_HOLDOUT} shows what the policy earns."
    if model.has_features and not model.config.holdout:
        return f"the policy gives each arm a different kind of request. {_HOLDOUT} would make them comparable."
    return "every decision was pinned, or chosen from only some of the arms. Let some requests choose from all of them."


def _listed(arms: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(f"“{arm}”" for arm in arms) if len(arms) <= 3 else f"{len(arms)} other arms"


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds + 1, UTC):%Y-%m-%d %H:%M:%S} UTC"
