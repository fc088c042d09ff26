"""Past results in a file, as rows or as totals for each arm, read for import."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from types import NoneType
from typing import Any

from optimist.decisions.imported import ImportRow, request_for, results_of
from optimist.decisions.request import with_schema_of
from optimist.errors import InputError, OptimistError
from optimist.experiments.definition import Definition
from optimist.models.model import Model
from optimist.offline.files.rows import ArmNames, Columns, Progress, Row, RowFile, as_rows, number_in
from optimist.offline.files.totals import is_like_count, other_numbers, outcomes_of_totals, refuse_if_like_totals
from optimist.schema.validation import parsed, parsed_each

# An import's id is a digest of its parts, so other sizes would let a file that was imported before count again.
PART_ROWS = 500
PART_BYTES = 2**20

_FOR_EVALUATION = {"probability", "reason", "restricted", "rewarded"}
_KINDS: dict[type, str] = {str: "text", bool: "yes or no", list: "list", dict: "object"}

Alike = Counter[tuple[str, float | None, int | None]]  # decisions, by arm, reward and position


class ResultsFile:
    """A file of past results.

    Checks each row as the service will, so that a bad file is refused before any of it is sent.
    """

    def __init__(self, file: RowFile, definition: Definition, has_decisions: bool) -> None:
        self._file, self._model = file, Model(definition)
        self._arms = ArmNames(definition.slots, ignores_case=bool(definition.config.arms))
        schema, policy = definition.features, definition.config.policy
        self._uses_context = bool(schema.context) if schema else policy.works_with_features and not has_decisions
        self._may_fix_schema = not has_decisions
        self._must_have_context = bool(schema) or not policy.works_without_features or not definition.config.arms
        self._reward_field = ""
        self.unused: set[str] = set()  # the columns that played no part
        self.features: dict[str, str] = {}  # those that did, with what they were read as
        self.has_totals = False
        self.first_id: object = None  # the first row's `decision_id`

    def parts(self, progress: Progress) -> Iterator[list[ImportRow]]:
        """Yield the rows in parts to send.

        Without features, like rows are added up first. The same rows always give the same parts.
        """
        rows: list[ImportRow] = []
        sizes: list[int] = []
        alike: Alike = Counter()
        for numbers, results in self._results(progress):
            if not self._model.has_features:
                yield from self._add_up(numbers, results, alike)
                continue
            valid, own_sizes = self._checked(numbers, results)
            rows, sizes = rows + valid, sizes + own_sizes
            while len(rows) >= PART_ROWS:
                yield _next_part(rows, sizes)
        while rows or alike:
            yield _next_part(rows, sizes) if rows else _grouped(alike)

    def _add_up(self, numbers: Sequence[int], results: Columns, alike: Alike) -> Iterator[list[ImportRow]]:
        """Add rows to the counts, and yield those as a part whenever they are enough for one."""
        positions = results.get("position") or [None] * len(numbers)
        if not set(map(type, positions)) <= {int, NoneType}:
            self._checked(numbers, results)
        keys = list(zip(results["arm"], results["reward"], positions, strict=True))
        firsts = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
        if places := sorted(place for key, place in firsts.items() if key not in alike):
            self._checked([numbers[place] for place in places], _rows_at(places, results))
        if len(alike) + len(places) < PART_ROWS and set(results["count"]) == {1}:
            alike.update(keys)
            return
        for key, count in zip(keys, results["count"], strict=True):
            alike[key] += count
            if len(alike) >= PART_ROWS:
                yield _grouped(alike)

    def _results(self, progress: Progress) -> Iterator[tuple[Sequence[int], Columns]]:
        """Yield runs of rows with their numbers, as the fields of `ImportRow`."""
        for numbers, columns in self._chunks(progress):
            if "decisions" in columns:
                numbers, columns = self._split_totals(numbers, columns)
            else:
                columns |= {"reward": self._rewards(numbers, columns), "count": [1] * len(numbers)}
            if not numbers:
                continue
            results = {field: columns[field] for field in ("arm", "reward", "count")}
            results["context"] = self._contexts(columns.get("context") or [None] * len(numbers))
            if (features := columns.get("features")) and features.count(None) < len(features):
                results["features"] = features
            if any(positions := columns.get("position", ())):
                results["position"] = list(map(_position, positions))
            if self._may_fix_schema:
                self._fix_schema(self._file.where(numbers[0]), _import_rows(_rows_at([0], results))[0])
            yield numbers, results

    def _chunks(self, progress: Progress) -> Iterator[tuple[Sequence[int], Columns]]:
        """Yield the file's runs of rows, with their arms as the experiment spells them.

        Totals under a heading that is not known must not pass for single decisions.
        """
        rows, arms, layout = 0, set[str](), None
        fields: Row = {}
        for numbers, columns in self._file.chunks(progress):
            fields = next(as_rows(columns))
            if not rows:
                self.first_id = fields.get("decision_id")
                if fields.get("decisions", 1) != 1 and not self._must_have_context:
                    self._may_fix_schema = self._uses_context = False
                    self.has_totals = True
            if layout is not self._file.layout:
                layout = self._file.layout
                self._read_layout(fields, self._file.where(numbers[0]))
            if not fields.keys() & {"decision_id", "decisions"} and any(map(is_like_count, _names_in(columns))):
                for number, row in zip(numbers, as_rows(columns), strict=True):
                    self._check_is_single(row, self._file.where(number))
            columns["arm"] = self._file.arms(self._arms, numbers, columns["arm"])
            rows, arms = rows + len(numbers), arms | set(columns["arm"])
            yield numbers, columns
        if (
            rows == len(arms)
            and self._model.config.arms
            and "decisions" not in fields
            and (others := other_numbers(fields))
        ):
            raise InputError(
                f"{self._file.path} has one row for each arm, like totals, but no count of decisions. "
                f"If that is {others}, pass --column decisions=HEADER. "
                "If they are single decisions, add that column, with 1."
            )

    def _read_layout(self, fields: Row, where: str) -> None:
        """Find the column that holds the reward, and note those that play no part."""
        layout, most = self._file.layout, self._model.config.reward.bounds[1]
        layout.require("reward", "rewards", "reward_sum", "revenue")
        if "decision_id" not in fields:  # an export's other columns are no surprise
            self.unused.update(layout.unused, fields.keys() & _FOR_EVALUATION)
        if "revenue" in fields and not fields.keys() & {"reward", "reward_sum"} and most <= 1:
            raise InputError(
                f"{where}: revenue does not fit this experiment, whose reward.range ends at {most:g}. "
                "Pass --column ignore=revenue, or import into one whose range is [0, null]."
            )
        self._reward_field, *others = [
            name for name in ("reward", "reward_sum", "revenue", "rewards") if name in fields
        ]
        self.unused.update(name for name in others if "decisions" not in fields or name == "revenue")

    def _check_is_single(self, fields: Row, where: str) -> None:
        """Refuse a row that looks like totals.

        Where features are expected, one may well be named like a count. Several conversions in a row say not.
        """
        expects_features = self._uses_context and self._must_have_context
        if not expects_features or (number_in(fields, "rewards", where) or 0) > 1:
            refuse_if_like_totals(fields, where)

    def _fix_schema(self, where: str, row: Row) -> None:
        self._may_fix_schema = False
        try:
            if fixed := with_schema_of(self._model, request_for(self._model, parsed(ImportRow, row))):
                self._model = Model(fixed)
        except OptimistError as error:
            raise InputError(f"{where}: {error}") from None

    def _checked(self, numbers: Sequence[int], results: Columns) -> tuple[list[ImportRow], list[int]]:
        """Return the rows as they are sent, and the size of each in the log."""
        rows = _import_rows(results)

        def check(part: slice) -> tuple[list[ImportRow], list[int]]:
            valid = parsed_each(ImportRow, rows[part])
            return valid, list(map(len, results_of(self._model, valid).payloads))

        return self._file.checked(check, numbers)

    def _contexts(self, contexts: list[Any]) -> list[Any]:
        """Return contexts as they are sent, and note the features that they have."""
        names = _names_in({"context": contexts})
        if not self._uses_context:
            self.unused.update(names, ["context"] * bool(set(map(type, contexts)) - {dict, NoneType}))
            return [None] * len(contexts)
        for name in names - self.features.keys():
            values = (context.get(name) for context in contexts if type(context) is dict)
            if (value := next((value for value in values if value is not None), None)) is not None:
                self.features[name] = _KINDS.get(type(value), "number")
        if (schema := self._model.definition.features) and schema.context != "named":
            return [list(context.values()) if type(context) is dict else context for context in contexts]
        return [dict(sorted(context.items())) if type(context) is dict else context for context in contexts]

    def _rewards(self, numbers: Sequence[int], columns: Columns) -> list[float | None]:
        rewards = self._file.numbers(self._reward_field, numbers, columns[self._reward_field])
        return [reward or None for reward in rewards] if self._model.learner.evidence.missing_is_zero else rewards

    def _split_totals(self, numbers: Sequence[int], columns: Columns) -> tuple[list[int], Columns]:
        """Make a row for the rewarded decisions of each row of totals, and one for the others."""
        if self._reward_field == "revenue":
            columns["reward_sum"] = columns["revenue"]
        places, rewards, counts = [], [], []
        for place, fields in enumerate(as_rows(columns)):
            for reward, count in outcomes_of_totals(
                fields, self._file.where(numbers[place]), self._model.config.reward
            ):
                places.append(place)
                rewards.append(reward)
                counts.append(count)
        return [numbers[place] for place in places], _rows_at(places, columns) | {"reward": rewards, "count": counts}


def _names_in(columns: Columns) -> set[str]:
    """Return the names of the features in a run of rows."""
    return set().union(*[context for context in columns.get("context", ()) if type(context) is dict])


def _position(cell: object) -> object:
    return (int(cell) if type(cell) is float and cell.is_integer() else cell) or None


def _rows_at(places: list[int], columns: Columns) -> Columns:
    return {field: [values[place] for place in places] for field, values in columns.items()}


def _import_rows(results: Columns) -> list[Row]:
    """Return a run of results one by one. An optional field is left out where it is empty."""
    rows = [
        {"arm": arm, "reward": reward, "context": context, "count": count}
        for arm, reward, context, count in zip(*itemgetter("arm", "reward", "context", "count")(results), strict=True)
    ]
    for field in results.keys() & {"features", "position"}:
        for row, value in zip(rows, results[field], strict=True):
            if value is not None:
                row[field] = value
    return rows


def _next_part(rows: list[ImportRow], sizes: list[int]) -> list[ImportRow]:
    """Take as many rows off the lists as fit in a part."""
    count = min(bisect_left(list(accumulate(sizes[:PART_ROWS])), PART_BYTES) + 1, PART_ROWS)
    part = rows[:count]
    del rows[:count], sizes[:count]
    return part


def _grouped(alike: Alike) -> list[ImportRow]:
    """Turn the counts into rows, and empty them."""
    rows: list[ImportRow] = []
    for arm, reward, position in sorted(alike, key=lambda key: (key[0], key[1] is None, key[1] or 0, key[2] or 0)):
        rows.append({"arm": arm, "reward": reward, "context": None, "count": alike.pop((arm, reward, position))})
        if position:
            rows[-1]["position"] = position
    return rows
