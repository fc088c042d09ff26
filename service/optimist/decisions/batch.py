"""What was decided for a run of requests, a column at a time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from optimist.decisions.explanation import Explanation


class Pick(NamedTuple):
    """One row of `Picks`."""

    arm: int
    probability: float
    bonus: float
    gap: float
    payload: bytes
    flags: int


@dataclass(slots=True)
class Picks:
    arms: list[int]  # places in each request's menu
    probabilities: list[float]
    bonuses: list[float]
    gaps: list[float]
    payloads: list[bytes]
    flags: list[int]  # see `stats.events`
    explanations: dict[int, Explanation]  # by row

    def extend(self, more: "Picks") -> None:
        self.explanations |= {len(self.arms) + row: each for row, each in more.explanations.items()}
        for column, added in zip(self._columns(), more._columns(), strict=True):
            column.extend(added)

    def rows(self) -> list[Pick]:
        return list(map(Pick, *self._columns()))

    def _columns(self) -> tuple[list[Any], ...]:
        return self.arms, self.probabilities, self.bonuses, self.gaps, self.payloads, self.flags
