"""How much old evidence still counts, under `half_life_s`."""

import math

import numpy as np

from optimist.arrays import Floats
from optimist.stored import Stored

# Evidence fades in steps, because each one makes a linear model rebuild its inverse.
STEPS_A_HALF_LIFE = 16


class Forgetting(Stored):
    """The weight of evidence by its age, under every half-life that the experiment has had."""

    STORED = {"periods": "_periods", "step": "_step"}

    def __init__(self) -> None:
        # (since when, steps before then, steps a second). A reward must weigh what its decision does,
        # even if the half-life was changed in between.
        self._periods: list[tuple[float, float, float]] = []
        self._step = 0.0

    @property
    def fades(self) -> bool:
        """Whether the experiment has ever had a half-life."""
        return bool(self._periods)

    def set_half_life(self, at: float, seconds: float | None) -> None:
        """Use that half-life from `at` on, or none."""
        pace = STEPS_A_HALF_LIFE / seconds if seconds else 0.0
        if pace != (self._periods[-1][2] if self._periods else 0.0):
            self._periods.append((at, float(self._steps(np.array(at))) if self._periods else 0.0, pace))

    def advance(self, at: float) -> float:
        """Move on to `at`, and return the factor by which all evidence fades."""
        if not self._periods:
            return 1.0
        since, before, pace = self._periods[-1]
        previous, self._step = self._step, (before + pace * (at - since)) // 1
        return float(0.5 ** ((self._step - previous) / STEPS_A_HALF_LIFE))

    def next_step_after(self, at: float) -> float:
        """Return when the evidence is next due to fade."""
        since, before, pace = self._periods[-1] if self._periods else (0, 0, 0)
        return since + ((before + pace * (at - since)) // 1 + 1 - before) / pace if pace else math.inf

    def weights(self, decided_at: Floats) -> Floats:
        """Return what decisions made at these times weigh now."""
        if not self._periods:
            return np.ones(len(decided_at))
        weights: Floats = 0.5 ** ((self._step - self._steps(decided_at) // 1) / STEPS_A_HALF_LIFE)
        return weights

    def _steps(self, times: Floats) -> Floats:
        since, before, pace = np.array(self._periods).T
        period = np.maximum(since.searchsorted(times, "right") - 1, 0)
        steps: Floats = before[period] + pace[period] * np.maximum(times - since[period], 0)
        return steps
