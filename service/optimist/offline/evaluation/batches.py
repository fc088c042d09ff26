"""A log's checked rows, kept in a temporary file and read back in an order that suits evaluation.

Policies and the model of the rewards learn as they go, so a row's place must say nothing of its arm or its reward.
The order of time is such an order. Rows that someone has sorted are shuffled.
"""

import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import batched, pairwise, starmap
from operator import eq
from typing import Any, Self

import msgpack
import numpy as np

from optimist.arrays import Floats, Ints
from optimist.schema.requests import Action

SHUFFLED_BYTES = 2**22  # at once. Runs of rows are drawn for that from all over the file
SORTED_ERRORS = 5.0  # an arm that follows itself this many standard errors too often shows that rows are sorted


@dataclass(slots=True)
class LogBatch:
    """Consecutive rows of a log, with one array for each field."""

    arms: Ints  # each one's place among the log's arms, or among its own request's actions
    probabilities: Floats
    rewards: Floats  # NaN where it is to be ignored
    contexts: list[Any]  # empty if the log has no features
    actions: list[list[Action]]  # empty unless each row has its own

    def part(self, rows: slice) -> Self:
        """Return some of its rows."""
        return type(self)(
            self.arms[rows], self.probabilities[rows], self.rewards[rows], self.contexts[rows], self.actions[rows]
        )

    def followed_by(self, more: Self) -> Self:
        """Return its rows and then others."""
        return type(self)(
            np.append(self.arms, more.arms),
            np.append(self.probabilities, more.probabilities),
            np.append(self.rewards, more.rewards),
            self.contexts + more.contexts,
            self.actions + more.actions,
        )

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return its rows in random order."""
        order = rng.permutation(len(self.arms))
        contexts, actions = ([rows[row] for row in order] if rows else [] for rows in (self.contexts, self.actions))
        return type(self)(self.arms[order], self.probabilities[order], self.rewards[order], contexts, actions)


class Sortedness:
    """Tells whether rows have been sorted by arm, even within groups, or by reward."""

    def __init__(self) -> None:
        self._excess = self._squares = 0.0
        self._rises = self._falls = False
        self._last_reward: Floats = np.zeros(0)

    def add(self, arms: list[Any], probabilities: Floats, rewards: Floats) -> None:
        """Add a run of rows."""
        excess = np.array(list(starmap(eq, pairwise(arms)))) / probabilities[1:] - 1  # 0 on average
        self._excess, self._squares = self._excess + excess.sum(), self._squares + excess @ excess
        rated = np.append(self._last_reward, rewards[~np.isnan(rewards)])
        steps, self._last_reward = np.diff(rated), rated[-1:]
        self._rises, self._falls = self._rises or bool((steps > 0).any()), self._falls or bool((steps < 0).any())

    def __bool__(self) -> bool:
        return bool(self._excess > SORTED_ERRORS * self._squares**0.5 or self._rises != self._falls)


class BatchFile:
    """Runs of rows in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._spans: list[tuple[int, int]] = []  # where each run starts, and its size

    def write(self, run: LogBatch) -> None:
        """Add a run. This comes before any reading."""
        columns = [run.arms.tolist(), run.probabilities.tobytes(), run.rewards.tobytes(), run.contexts, run.actions]
        self._spans.append((self._file.tell(), self._file.write(msgpack.packb(columns))))

    def runs(self, *, has_context: bool) -> Iterator[LogBatch]:
        """Yield the runs as they were written. With `has_context`, one without contexts gets empty ones."""
        return (self._read(*span, has_context) for span in self._spans)

    def shuffled(self, *, has_context: bool) -> Iterator[LogBatch]:
        """Yield the same rows in a random order, which is the same each time."""
        rng, largest = np.random.default_rng(0), max(size for _, size in self._spans)
        for spans in batched(rng.permutation(self._spans).tolist(), 1 + SHUFFLED_BYTES // largest, strict=False):
            runs = (self._read(start, size, has_context) for start, size in spans)
            yield reduce(LogBatch.followed_by, runs).shuffled(rng)

    def _read(self, start: int, size: int, has_context: bool) -> LogBatch:
        self._file.seek(start)
        arms, probabilities, rewards, contexts, actions = msgpack.unpackb(self._file.read(size))
        contexts = contexts or [{}] * len(arms) * has_context
        return LogBatch(np.array(arms), np.frombuffer(probabilities), np.frombuffer(rewards), contexts, actions)
