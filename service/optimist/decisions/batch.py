"""What was decided for a run of requests."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from msgspec import Struct

from optimist.decisions.explanation import Explanation


class DecisionRow(NamedTuple):
    """One row of `DecisionBatch`."""

    arm: int
    probability: float
    bonus: float
    gap: float
    payload: bytes
    flags: int


class DecisionBatch(Struct):
    """Decisions that have been made but not yet logged, with one list for each field."""

    arms: list[int]  # places in each request's action set
    probabilities: list[float]
    bonuses: list[float]
    gaps: list[float]
    payloads: list[bytes]
    flags: list[int]  # see `stats.events`
    explanations: dict[int, Explanation]  # by row

    @classmethod
    def of_rows(cls, rows: Sequence[DecisionRow]) -> Self:
        """Collect one or more rows."""
        arms, probabilities, bonuses, gaps, payloads, flags = map(list, zip(*rows, strict=True))
        return cls(arms, probabilities, bonuses, gaps, payloads, flags, {})

    def extend(self, more: DecisionBatch) -> None:
        """Append another batch."""
        self.explanations |= {len(self.arms) + row: each for row, each in more.explanations.items()}
        for column, added in zip(self._columns(), more._columns(), strict=True):
            column.extend(added)

    def rows(self) -> list[DecisionRow]:
        """Return the decisions one by one."""
        return list(map(DecisionRow, *self._columns(), strict=True))

    def _columns(self) -> tuple[list[Any], ...]:
        return self.arms, self.probabilities, self.bonuses, self.gaps, self.payloads, self.flags
