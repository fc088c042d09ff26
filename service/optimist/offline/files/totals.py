"""Rows that stand for many decisions each, and how to tell them from single ones."""

import math
from collections.abc import Callable

from optimist.errors import InputError
from optimist.offline.files.layout import column_key
from optimist.offline.files.rows import Row, number_in
from optimist.schema.reward import RewardSpec

# Each reward in a row, or None for silence, with the number of decisions that had it.
RewardCounts = list[tuple[float | None, int]]

_LIKE_COUNTS = {"count", "n", "total", "users", "sessions", "visits", "views", "pageviews", "exposures", "sent"}


def outcomes_of_totals(fields: Row, where: str, spec: RewardSpec) -> RewardCounts:
    """Split a row of totals into its rewarded and its unrewarded decisions."""
    decisions, rewarded = _whole(fields, "decisions", where), _whole(fields, "rewards", where)
    total = number_in(fields, "reward_sum" if "reward_sum" in fields else "reward", where)
    if decisions is None or (total is None and (rewarded is None or (rewarded and "reward_sum" in fields))):
        raise InputError(f"{where}: a count or a sum is empty. Write 0 if there were none.")
    if "reward" in fields and total is not None and total % 1:
        raise InputError(f"{where}: 'reward' could be a mean or a sum. Give the sum as 'reward_sum'.")
    if total is None and spec.bounds[1] > 1 and (others := other_numbers(fields)):
        raise InputError(
            f"{where}: with no sum of the rewards, each would count as 1. "
            f"If {others} is the sum, pass --column reward_sum=HEADER, or else ignore=HEADER."
        )
    if rewarded is None:
        if spec.missing == "zero" and (not spec.bounded or spec.bounds[0] < 0):
            raise InputError(
                f"{where}: add 'rewards', the number of decisions that earned something, or rename it to that."
            )
        rewarded = min(math.ceil((total or 0) / spec.bounds[1]), decisions) if spec.missing == "zero" else decisions
    if rewarded > decisions:
        raise InputError(f"{where}: {rewarded:,} rewards do not fit {decisions:,} decisions.")
    if total and not rewarded * spec.bounds[0] <= total <= rewarded * spec.bounds[1]:
        raise InputError(
            f"{where}: {rewarded:,} rewards within the experiment's reward.range cannot add up to {total:g}."
        )
    outcomes = [(1.0 if total is None else total / max(rewarded, 1), rewarded), (None, decisions - rewarded)]
    return [(reward, count) for reward, count in outcomes if count]


def is_like_count(name: str) -> bool:
    """Say whether a column is named as a count of decisions might be."""
    return column_key(name) in _LIKE_COUNTS


def refuse_if_like_totals(fields: Row, where: str) -> None:
    """Refuse a row that has no count of decisions, but a column that is named like one."""
    if counts := other_numbers(fields, is_like_count):
        raise InputError(
            f"{where}: {counts} looks like a count. If rows are totals, pass --column decisions=HEADER, "
            "and rewards=HEADER for how many earned something. "
            "If they are single decisions, pass --column ignore=HEADER."
        )


def other_numbers(fields: Row, is_wanted: Callable[[str], bool] = bool) -> str:
    """Return the names of a row's numeric columns that are no known field."""
    others = fields.get("context")
    named = others.items() if isinstance(others, dict) and "decision_id" not in fields else ()
    numeric = (name for name, value in named if type(value) in (int, float))
    return " or ".join(repr(name) for name in numeric if is_wanted(name))


def _whole(fields: Row, name: str, where: str) -> int | None:
    value = number_in(fields, name, where)
    if value is not None and (value < 0 or value % 1):
        raise InputError(f"{where}: {name} is {value:g}, which is not a count. Is that a thousands separator?")
    return None if value is None else int(value)
