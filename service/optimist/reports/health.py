"""Signs that an experiment is not getting the data that its owner thinks it is."""

from collections.abc import Mapping
from typing import Literal, get_args

from pydantic import BaseModel

from optimist.models.model import Model

Code = Literal["no_rewards", "rewards_stopped", "rewards_late", "rewards_ignored"]
CODES: tuple[Code, ...] = get_args(Code)

QUIET_DECISIONS = 1_000
MISSING_REWARDS = 15  # that should have come since the last one. By chance, that is about one time in a million
MIN_REFUSED, REFUSED_SHARE = 5, 0.2


class Finding(BaseModel):
    """One sign of trouble, with what to do about it."""

    code: Code
    message: str


def findings(model: Model, now: float, outcomes: Mapping[str, int]) -> list[Finding]:
    """List the signs of trouble. `outcomes` counts the rewards that were sent, by their answer."""
    found: dict[Code, str] = {}
    history, groups = model.history, model.history.groups()
    sizes, times, rewarded = groups.decisions.sum(axis=1), history.timeline.times, groups.rewarded.sum()
    if not rewarded and sizes.sum() >= QUIET_DECISIONS:
        found["no_rewards"] = f"No reward has come in {sizes.sum():,.0f} decisions. Check that the app calls /reward."
    since = times > history.last_reward_at
    if rewarded >= MISSING_REWARDS:
        expected = (
            rewarded
            / max(sizes[~since].sum(), 1)
            * (sizes * since)
            @ model.learner.evidence.delays.arrived_by(now - times)
        )
        if expected >= MISSING_REWARDS:
            found["rewards_stopped"] = (
                f"No reward has come in the last {sizes[since].sum():,.0f} decisions, where about {expected:,.0f} "
                "were due. Check that the app still calls /reward."
            )

    def share_of(outcome: str) -> float:
        count = outcomes.get(outcome, 0)
        return count / (count + outcomes.get("applied", 0)) if count >= MIN_REFUSED else 0.0

    if (share := share_of("late")) >= REFUSED_SHARE:
        found["rewards_late"] = f"{share:.0%} of the rewards missed the window and were lost. Raise reward.window_s."
    if (share := share_of("ignored")) >= REFUSED_SHARE:
        found["rewards_ignored"] = (
            f"{share:.0%} of the rewards were ignored because another came first. "
            'To count them, use an experiment with "combine": "sum".'
        )
    return [Finding(code=code, message=message) for code, message in found.items()]
