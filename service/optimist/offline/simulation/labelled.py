"""A classification data set, read from a CSV, as a bandit problem."""

from pathlib import Path

from optimist import limits
from optimist.errors import InputError
from optimist.offline.files.table import Table, column_key
from optimist.offline.simulation.problems import Labelled
from optimist.schema.fields import Features


def read_labelled(path: Path, label: str) -> Labelled:
    """Read a CSV of labelled rows. Every column but `label` becomes a named feature."""
    contexts: list[Features] = []
    labels: list[str] = []
    spellings: dict[object, str] = {}
    with Table(path, [label]) as table:
        target = [column_key(column.name) for column in table.columns].index(column_key(label))
        features = {place: column.feature for place, column in enumerate(table.columns) if place != target}
        if len(features) > limits.NAMED_FEATURES:
            raise table.error(f"it has {len(features):,} features, and the limit is {limits.NAMED_FEATURES}.")
        for row in table:
            if not row[target]:
                raise table.error(f"{label} is empty.")
            labels.append(spellings.setdefault(row[target].casefold(), row[target][: limits.TEXT_LENGTH]))
            values = table.read(row, features)
            contexts.append({name: v.casefold() if isinstance(v, str) else v for name, v in values.items()})
    if not 2 <= len(spellings) <= limits.ARMS:
        raise InputError(f"{path}: {label} needs 2 to {limits.ARMS:,} different values, but has {len(spellings):,}.")
    if len(spellings) > max(len(labels) // 2, 10):
        raise InputError(f"{path}: {label} differs in most rows, so it cannot name the arms. Choose another --label.")
    return Labelled(contexts, labels)
