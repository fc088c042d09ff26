"""Past results in a file, as rows or as totals for each arm, read for import."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from optimist.decisions.imported import ImportRow, checked_row
from optimist.decisions.request import with_schema_of
from optimist.errors import InputError, OptimistError
from optimist.experiments.definition import Definition
from optimist.models.model import Model
from optimist.offline.files.rows import ArmNames, Progress, Row, number_in, read_rows
from optimist.offline.files.totals import RewardCounts, other_numbers, outcomes_of_totals, refuse_if_like_totals
from optimist.schema.validation import parsed

PART_ROWS = 500
PART_BYTES = 2**20

_FOR_EVALUATION = {"probability", "reason", "restricted", "rewarded"}
_KINDS: dict[type, str] = {str: "text", bool: "yes or no", list: "list", dict: "object"}


class ResultsFile:
    """A file of past results.

    Checks each row as the service will, so that a bad file is refused before any of it is sent.
    """

    def __init__(self, path: Path, definition: Definition, has_decisions: bool) -> None:
        self._path, self._model = path, Model(definition)
        self._arms = ArmNames(definition.slots)
        schema, policy = definition.features, definition.config.policy
        self._uses_context = bool(schema.context) if schema else policy.works_with_features and not has_decisions
        self._may_fix_schema = not has_decisions
        self._must_have_context = bool(schema) or not policy.works_without_features
        self.unused: set[str] = set()  # the columns that played no part
        self.features: dict[str, str] = {}  # those that did, with what they were read as
        self.has_totals = False
        self.first_id: object = None  # the first row's `decision_id`

    def parts(self, progress: Progress) -> Iterator[list[ImportRow]]:
        """Yield the rows in parts to send.

        Without features, like rows are added up first. The same rows always give the same parts.
        """
        part: list[ImportRow] = []
        alike: Counter[tuple[str, float | None]] = Counter()
        size = 0
        for where, fields in self._rows(progress):
            arm = self._arms.of(fields, where)
            for reward, count in self._outcomes(fields, where):
                if (arm, reward) not in alike:
                    row, row_size = self._checked(where, arm, reward, count, self._context(fields))
                    if self._model.has_features:
                        part.append(row)
                        size += row_size
                        continue
                alike[arm, reward] += count
            if len(part) + len(alike) >= PART_ROWS or size >= PART_BYTES:
                yield part or _grouped(alike)
                part, alike, size = [], Counter(), 0
        if part or alike:
            yield part or _grouped(alike)

    def _rows(self, progress: Progress) -> Iterator[tuple[str, Row]]:
        """Yield each row with its place in the file.

        Totals under a heading that is not known must not pass for single decisions.
        """
        rows, arms = 0, set()
        fields: Row = {}
        for where, fields in read_rows(self._path, progress):
            rows, self.first_id = rows + 1, self.first_id or fields.get("decision_id")
            if rows == 1 and fields.get("decisions", 1) != 1 and not self._must_have_context:
                self._may_fix_schema = self._uses_context = False
                self.has_totals = True
            if "decision_id" not in fields:  # an export's other columns are no surprise
                self.unused.update(fields.get("unused", ()), fields.keys() & _FOR_EVALUATION)
                self._check_is_single(fields, where)
            arms.add(self._arms.of(fields, where))
            yield where, fields
        if rows == len(arms) and "decisions" not in fields and (others := other_numbers(fields)):
            raise InputError(
                f"{self._path} has one row for each arm, like totals, but no count of decisions. "
                f"If that is {others}, rename it to 'decisions'. If they are single decisions, add that column, with 1."
            )

    def _check_is_single(self, fields: Row, where: str) -> None:
        """Refuse a row that looks like totals.

        Where features are expected, one may well be named like a count. Several conversions in a row say not.
        """
        expects_features = self._uses_context and self._must_have_context
        if "decisions" not in fields and (not expects_features or (number_in(fields, "rewards", where) or 0) > 1):
            refuse_if_like_totals(fields, where)

    def _checked(
        self, where: str, arm: str, reward: float | None, count: int, context: object
    ) -> tuple[ImportRow, int]:
        try:
            row = parsed(ImportRow, {"arm": arm, "reward": reward, "count": count, "context": context})
            if self._may_fix_schema and (fixed := with_schema_of(self._model, row.as_request())):
                self._model = Model(fixed)
            self._may_fix_schema = False
            return row, len(checked_row(self._model, row)[1])
        except OptimistError as error:
            raise InputError(f"{where}: {error}") from None

    def _context(self, fields: Row) -> object:
        context, schema = fields.get("context"), self._model.definition.features
        if not self._uses_context:
            if context is not None:
                self.unused.update(context if isinstance(context, dict) else ["context"])
            return None
        if isinstance(context, dict):
            for name in context.keys() - self.features.keys():
                if context[name] is not None:
                    self.features[name] = _KINDS.get(type(context[name]), "number")
            is_list = schema and schema.context != "named"
            return list(context.values()) if is_list else dict(sorted(context.items()))
        return context

    def _outcomes(self, fields: Row, where: str) -> RewardCounts:
        spec = self._model.config.reward
        if "revenue" in fields and fields.keys() & {"reward", "reward_sum"}:
            self.unused.add("revenue")
        elif "revenue" in fields:
            if spec.bounds[1] <= 1:
                raise InputError(
                    f"{where}: revenue does not fit this experiment, whose reward.range ends at {spec.bounds[1]:g}. "
                    "Remove that column, or import into one whose range is [0, null]."
                )
            fields["reward_sum"] = fields["revenue"]
        if "decisions" in fields:
            return outcomes_of_totals(fields, where, spec)
        field = next((name for name in ("reward", "reward_sum", "rewards") if name in fields), None)
        if not field:
            raise InputError(f"{where}: there is neither a 'reward' column, nor 'decisions' and 'rewards'.")
        self.unused.update(fields.keys() & {"reward_sum", "rewards"} - {field})
        reward = number_in(fields, field, where)
        return [(None if reward == 0 and spec.missing == "zero" else reward, 1)]


def _grouped(alike: Counter[tuple[str, float | None]]) -> list[ImportRow]:
    rows = sorted(alike.items(), key=lambda item: (item[0][0], item[0][1] is None, item[0][1] or 0))
    return [ImportRow(arm=arm, reward=reward, count=count) for (arm, reward), count in rows]
