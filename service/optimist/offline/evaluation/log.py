"""A decision log, checked and cut into batches for evaluation."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from optimist import limits
from optimist.arrays import Floats, Ints
from optimist.errors import InputError, OptimistError
from optimist.features.schema import Kind, describe, kind_of
from optimist.offline.evaluation.balance import RowSample
from optimist.offline.evaluation.estimators import RewardRange
from optimist.offline.files.rows import ArmNames, Progress, Row, number_in, read_rows
from optimist.offline.local import PLAIN
from optimist.schema.requests import ChooseRequest
from optimist.schema.validation import parsed

Missing = Literal["zero", "ignore"]


class _Logged(NamedTuple):
    where: str
    arm: str
    probability: float
    reward: float  # NaN if it is to be ignored
    context: object


@dataclass(slots=True)
class LogBatch:
    """Consecutive rows of a log, with one array for each field."""

    arms: Ints
    probabilities: Floats
    rewards: Floats
    requests: list[ChooseRequest]


class Log:
    """A decision log in a file. Making one reads the file through, to find its arms and its ranges."""

    def __init__(self, path: Path, missing: Missing | None, progress: Progress) -> None:
        self._path, self._missing, self._names = path, missing, ArmNames([])
        self.left_out: Counter[str] = Counter()
        self.rows, self.least_probability = 0, 1.0
        self._kinds: set[Kind] = set()  # of the contexts
        low = high = 0.0
        arms, sample = set(), RowSample()
        for row in self._read(progress):
            self.rows += 1
            arms.add(row.arm)
            self.least_probability = min(self.least_probability, row.probability)
            low, high = min(low, row.reward), max(high, row.reward)
            self._check_context(row)
            sample.add(row.arm, row.probability, row.context)
            if len(arms) > limits.ARMS:
                raise InputError(f"{row.where}: the log has more than {limits.ARMS:,} arms.")
        self.arms, self.contradiction = sorted(arms), sample.contradiction()
        self.rewards = RewardRange(low, high if high > low else 1.0)  # a log without any is taken to be of clicks
        if not self.rows:
            reasons = "".join(f" {count:,} were {why}." for why, count in self.left_out.items())
            raise InputError(f"{path} has no decision that the logging policy made freely among all arms.{reasons}")

    @property
    def has_context(self) -> bool:
        """Whether any row has features."""
        return self._kinds != {None}

    def batches(self, size: Callable[[], int], progress: Progress) -> Iterator[LogBatch]:
        """Yield the rows in batches. `size` is asked before each one."""
        slots, rows = {arm: slot for slot, arm in enumerate(self.arms)}, self._read(progress)
        while batch := list(islice(rows, size())):
            _, arms, probabilities, rewards, _ = zip(*batch, strict=True)
            requests = list(map(_request, batch)) if self.has_context else [PLAIN] * len(batch)
            yield LogBatch(np.array([slots[arm] for arm in arms]), np.array(probabilities), np.array(rewards), requests)

    def _read(self, progress: Progress) -> Iterator[_Logged]:
        self.left_out.clear()
        for where, row in read_rows(self._path, progress):
            if (reason := str(row.get("reason")).lower()) in ("sticky", "pinned"):
                self.left_out[reason] += 1
            elif row.get("restricted"):
                self.left_out["chosen from arms that the log does not list"] += 1
            else:
                arm = self._names.of(row, where)
                yield _Logged(where, arm, _probability(row, where), self._reward(row, where), row.get("context"))

    def _check_context(self, row: _Logged) -> None:
        """Check a row's kind of context. Named features may all be missing, but a list has to keep its length."""
        if not isinstance(row.context, list | dict | None):
            raise InputError(f"{row.where}: context is neither a list of numbers nor an object.")
        kind, earlier = kind_of(row.context), self._kinds
        if kind not in earlier and earlier and earlier | {kind} != {None, "named"}:
            usual = describe(next(filter(None, earlier), None))
            raise InputError(f"{row.where}: context has {describe(kind)}, but earlier rows have {usual}.")
        earlier.add(kind)

    def _reward(self, row: Row, where: str) -> float:
        if "reward" not in row:
            raise InputError(f"{where}: there is no 'reward'. Give that name to the column that is to be evaluated.")
        reward = number_in(row, "reward", where)
        if reward is None:
            # An exported log says 0 for silence wherever that is what it means.
            missing = self._missing or ("ignore" if "rewarded" in row else None)
            if not missing:
                raise InputError(f"{where}: reward is empty. Say what that means, with --missing zero or ignore.")
            return 0.0 if missing == "zero" else np.nan
        if not abs(reward) <= limits.REWARD_MAGNITUDE:
            raise InputError(f"{where}: reward is {reward:g}, and the limit is ±{limits.REWARD_MAGNITUDE:g}.")
        return reward


def _probability(row: Row, where: str) -> float:
    probability = number_in(row, "probability", where)
    if probability is None:
        raise InputError(
            f"{where}: there is no 'probability'. Without the chance that each row had of its arm, "
            "the logging policy's preferences cannot be taken out."
        )
    if not 1e-12 <= probability <= 1:
        raise InputError(f"{where}: probability is {probability:g}, and must be above 0 and at most 1.")
    return probability


def _request(row: _Logged) -> ChooseRequest:
    try:
        return parsed(ChooseRequest, {"experiment": "log", "context": {} if row.context is None else row.context})
    except OptimistError as error:
        raise InputError(f"{row.where}: {error}") from None
