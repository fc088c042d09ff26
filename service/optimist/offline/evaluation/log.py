"""A decision log, checked and cut into batches for evaluation."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from types import NoneType
from typing import Any, Literal

import numpy as np

from optimist import limits
from optimist.arrays import Floats
from optimist.errors import InputError
from optimist.features.schema import Kind, describe, kind_of
from optimist.offline.evaluation.balance import RowSample
from optimist.offline.evaluation.batches import BatchFile, LogBatch, Sortedness
from optimist.offline.evaluation.estimators import Mean, RewardRange
from optimist.offline.files.rows import ArmNames, Columns, Progress, RowFile
from optimist.schema.fields import Features
from optimist.schema.requests import Actions
from optimist.schema.validation import parsed_each

Missing = Literal["zero", "ignore"]

_UNLISTED = "chosen from arms that the log does not list"


class Log:
    """A decision log in a file. Making one reads the file through, to find its arms and its ranges."""

    def __init__(self, file: RowFile, missing: Missing | None, progress: Progress) -> None:
        self._file, self._missing, self._names = file, missing, ArmNames([])
        self.left_out: Counter[str] = Counter()
        self.rows, self.rated_rows, self.least_probability = 0, 0, 1.0
        self.lists_actions = False  # each row has its own
        self.earned = Mean()  # by the logging policy, in every row that it decided
        self._kinds: set[Kind] = set()  # of the contexts
        self._arms: dict[str, int] = {}
        self._low = self._high = 0.0
        self._sample = RowSample()
        self._checked, self._is_sorted = BatchFile(), Sortedness()
        for numbers, columns in file.chunks(progress):
            file.layout.require("reward")
            file.layout.require("probability")
            self._add(*self._usable(numbers, columns))
        self.arms, self.contradiction = sorted(self._arms), self._sample.contradiction()
        self.rewards = RewardRange(self._low, self._high if self._high > self._low else 1.0)  # none: it is of clicks
        if not self.rows:
            reasons = "".join(f" {count:,} were {why}." for why, count in self.left_out.items())
            remedy = " With a holdout, the log lists the actions of its random decisions." * (
                _UNLISTED in self.left_out
            )
            raise InputError(
                f"{file.path} has no decision that the logging policy made freely among all arms.{reasons}{remedy}"
            )

    @property
    def has_context(self) -> bool:
        """Whether any row has features."""
        return self._kinds != {None} or self.lists_actions

    def batches(self, size: Callable[[], int], progress: Progress) -> Iterator[LogBatch]:
        """Yield the rows in batches. `size` is asked before each one."""
        rest, done = None, 0
        for chunk in self._chunks():
            rest = rest.followed_by(chunk) if rest else chunk
            while len(rest.arms) >= (wanted := size()):
                yield rest.part(slice(wanted))
                rest = rest.part(slice(wanted, None))
            progress((done := done + len(chunk.arms)) / self.rows)
        if rest and len(rest.arms):
            yield rest

    def _chunks(self) -> Iterator[LogBatch]:
        slots = np.argsort(np.argsort(list(self._arms)))
        read = self._checked.shuffled if self._is_sorted else self._checked.runs
        for run in read(has_context=self.has_context):
            yield run if self.lists_actions else replace(run, arms=slots[run.arms])

    def _usable(self, numbers: Sequence[int], columns: Columns) -> tuple[Sequence[int], Columns, Floats]:
        """Return the rows whose arm was chosen freely, among arms that are known, and their rewards."""
        rewards, decided = self._rewards(numbers, columns), np.ones(len(numbers), bool)
        reasons = list(map(str, columns.get("reason", ())))
        for reason in dict.fromkeys(reasons):
            if reason.lower() in ("sticky", "pinned"):
                decided &= np.array(reasons) != reason
                self.left_out[reason.lower()] += reasons.count(reason)
        firsts = decided
        if any(positions := columns.get("position", ())):
            firsts = decided & [(position or 1) == 1 for position in positions]
        self.earned.add(earned := rewards[firsts & ~np.isnan(rewards)])
        self._low, self._high = float(earned.min(initial=self._low)), float(earned.max(initial=self._high))
        usable = firsts & ~np.array(columns.get("restricted", False), bool)
        if usable.all():
            return numbers, columns, rewards
        self.left_out += {_UNLISTED: int(decided.sum() - usable.sum())}
        kept = usable.tolist()
        columns = {role: list(compress(values, kept)) for role, values in columns.items()}
        return list(compress(numbers, kept)), columns, rewards[usable]

    def _add(self, numbers: Sequence[int], columns: Columns, rewards: Floats) -> None:
        if not numbers:
            return
        contexts, lists = columns.get("context") or [None] * len(numbers), columns.get("actions") or [None]
        if (self.rows and any(lists) != self.lists_actions) or (any(lists) and not all(lists)):
            raise InputError(f"{self._file.where(numbers[0])}: from here on, only some rows list their actions.")
        self.lists_actions, probabilities = any(lists), self._probabilities(numbers, columns)
        self._check_kinds(numbers, contexts)
        valid_contexts, actions = self._valid_contexts(numbers, contexts), []
        if self.lists_actions:
            actions = self._file.checked(lambda rows: parsed_each(Actions, lists[rows], "actions"), numbers)
            places = list(map(self._place, numbers, columns["arm"], lists, strict=True))
            # Only the holdout's rows are here, and those were drawn evenly whatever the policy would have done.
            for row in (row for row, reason in enumerate(columns.get("reason", ())) if reason == "holdout"):
                probabilities[row] = 1 / len(lists[row])
        else:
            arms = self._arm_names(numbers, columns["arm"])
            places = list(map(self._arms.__getitem__, arms))
            self._sample.add(arms, probabilities, contexts)
        self.rows, self.least_probability = self.rows + len(numbers), min(self.least_probability, probabilities.min())
        self.rated_rows += int(np.count_nonzero(~np.isnan(rewards)))
        self._is_sorted.add(columns["arm"], probabilities, rewards)
        self._checked.write(LogBatch(np.array(places), probabilities, rewards, valid_contexts, actions))

    def _valid_contexts(self, numbers: Sequence[int], contexts: list[Any]) -> list[Any]:
        """Validate contexts. Returns none if no row has one, and otherwise an empty object for each that is missing."""
        if (missing := contexts.count(None)) == len(contexts):
            return []
        filled = [{} if context is None else context for context in contexts] if missing else contexts
        return self._file.checked(lambda rows: parsed_each(Features, filled[rows], "context"), numbers)

    def _arm_names(self, numbers: Sequence[int], cells: list[Any]) -> list[str]:
        arms = self._file.arms(self._names, numbers, cells)
        for arm in dict.fromkeys(arms):
            if self._arms.setdefault(arm, len(self._arms)) >= limits.ARMS:
                where = self._file.where(numbers[arms.index(arm)])
                raise InputError(f"{where}: the log has more than {limits.ARMS:,} arms.")
        return arms

    def _place(self, number: int, arm: object, actions: list[Any]) -> int:
        ids = [action["id"] for action in actions]
        if str(arm) not in ids:
            raise InputError(f"{self._file.where(number)}: arm {str(arm)[:40]!r} is not among the row's actions.")
        return ids.index(str(arm))

    def _check_kinds(self, numbers: Sequence[int], contexts: list[Any]) -> None:
        """Check the kinds of context. Named features may all be missing, but a list has to keep its length."""
        earlier = self._kinds
        if set(map(type, contexts)) <= {list, dict, NoneType} and earlier.issuperset(map(kind_of, contexts)):
            return
        for number, context in zip(numbers, contexts, strict=True):
            if not isinstance(context, list | dict | None):
                raise InputError(f"{self._file.where(number)}: context is neither a list of numbers nor an object.")
            if (kind := kind_of(context)) not in earlier and earlier and earlier | {kind} != {None, "named"}:
                usual = describe(next(filter(None, earlier), None))
                raise InputError(
                    f"{self._file.where(number)}: context has {describe(kind)}, but earlier rows have {usual}."
                )
            earlier.add(kind)

    def _rewards(self, numbers: Sequence[int], columns: Columns) -> Floats:
        # An exported log says 0 for silence wherever that is what it means.
        missing = self._missing or ("ignore" if "rewarded" in columns else None)
        values = self._file.numbers("reward", numbers, columns["reward"])
        rewards = np.array(values, float)
        for row in np.flatnonzero(~(abs(rewards) <= limits.REWARD_MAGNITUDE)).tolist():
            if (value := values[row]) is not None:
                where = self._file.where(numbers[row])
                raise InputError(f"{where}: reward is {value:g}, beyond ±{limits.REWARD_MAGNITUDE:g}.")
            if not missing:
                where = self._file.where(numbers[row])
                raise InputError(f"{where}: reward is empty. Pass --missing zero or --missing ignore.")
        return np.nan_to_num(rewards) if missing == "zero" else rewards

    def _probabilities(self, numbers: Sequence[int], columns: Columns) -> Floats:
        values = self._file.numbers("probability", numbers, columns["probability"])
        probabilities = np.array(values, float)
        for row in np.flatnonzero(~((probabilities >= 1e-12) & (probabilities <= 1))).tolist():
            where = self._file.where(numbers[row])
            raise InputError(f"{where}: probability is {values[row] or 0:g}, and must lie in (0, 1].")
        return probabilities
