"""A classification data set, read from a CSV, as a bandit problem."""

from collections.abc import Sequence
from pathlib import Path

from optimist import limits
from optimist.errors import InputError
from optimist.offline.files.cells import texts
from optimist.offline.files.layout import column_key, is_row_id, missing_role
from optimist.offline.files.table import Table
from optimist.offline.simulation.problems import Labelled
from optimist.schema.fields import Features


def read_labelled(path: Path, label: str, ignored: Sequence[str] = ()) -> Labelled:
    """Read a CSV of labelled rows. Every other column that is no id and is not ignored becomes a named feature."""
    contexts: list[Features] = []
    labels: list[str] = []
    spellings: dict[object, str] = {}
    with Table(path, [label]) as table:
        columns = {column_key(column.name): column for column in table.columns}
        if not (target := columns.pop(column_key(label), None)):
            raise missing_role(str(path), ["label"], [column.name for column in table.columns])
        features = {
            each.name: each.features
            for key, each in columns.items()
            if key not in map(column_key, ignored) and not is_row_id(each.name, each.sample)
        }
        if len(features) > limits.NAMED_FEATURES:
            raise table.error(f"it has {len(features):,} features, and the limit is {limits.NAMED_FEATURES}.")
        for lines, values in table.chunks({**features, target.name: texts}):
            for place, spelt in enumerate(values.pop(target.name)):
                if not spelt:
                    raise InputError(f"{path}, line {lines[place]}: {label} is empty.")
                labels.append(spellings.setdefault(spelt.casefold(), spelt[: limits.TEXT_LENGTH]))
                row = {name: column[place] for name, column in values.items()}
                contexts.append({name: v.casefold() if isinstance(v, str) else v for name, v in row.items()})
    if not 2 <= len(spellings) <= limits.ARMS:
        raise InputError(f"{path}: {label} needs 2 to {limits.ARMS:,} different values, but has {len(spellings):,}.")
    if len(spellings) > max(len(labels) // 2, 10):
        raise InputError(f"{path}: {label} differs in most rows, so it cannot name the arms. Choose another --label.")
    return Labelled(contexts, labels)
