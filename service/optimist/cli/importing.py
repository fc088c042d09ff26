"""`optimist import`."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
from typer import Argument, Option

from optimist.cli.options import AsJson, Columns
from optimist.cli.output import counted, err, out, print_json, printable, progress
from optimist.cli.remote import LOCAL, Experiment, Remote, ServiceError, Url, content_of, path_of
from optimist.errors import InputError

if TYPE_CHECKING:
    from optimist.offline.files.results import ResultsFile

PARTS_AT_ONCE, BYTES_AT_ONCE = 4, 2**18


def import_results(
    experiment: Experiment,
    file: Annotated[Path, Argument(help="Rows (arm, reward, features) or totals (arm, decisions, rewards).")],
    columns: Columns = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the file, and say how it is read.")] = False,
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Warm-start an experiment from past results. A bad file changes nothing, and the same data counts once."""
    from optimist.experiments.definition import Definition
    from optimist.offline.files.layout import DECISIONS, Roles
    from optimist.offline.files.results import ResultsFile
    from optimist.offline.files.rows import RowFile

    rows_file, remote = RowFile(file, Roles.of(DECISIONS, columns)), Remote(url)
    summary = remote.call("GET", path_of(experiment))
    stored = {"config": summary["config"], "shape": summary["shape"], "slots": list(summary["arms"])}
    results = ResultsFile(rows_file, Definition.model_validate(stored), has_decisions=summary["decisions"] > 0)

    digest, counts = hashlib.sha256(), {"applied": 0, "duplicate": 0}
    sizes = []  # the decisions in each part
    with tempfile.TemporaryFile() as checked:
        with progress("Checking", 1) as advance:
            for part in results.parts(advance):
                line = orjson.dumps(part)[1:-1] + b"\n"
                digest.update(line)
                checked.write(line)
                sizes.append(sum(row["count"] for row in part))
        if results.first_id and _is_own(remote, experiment, str(results.first_id)):
            raise InputError(f"{file} is this experiment's own log, so its decisions are counted already.")
        if not sizes:
            raise InputError(f"{file} has no results.")
        _say_how_read(results)
        if dry_run:
            _print(as_json, {"checked": sum(sizes)}, f"The file has {counted(sum(sizes), 'decision')}. None was sent.")
            return
        checked.seek(0)
        with progress("Importing", len(sizes)) as advance:
            for status, place in _send(partial(_post, remote, experiment, digest.hexdigest()), checked):
                counts[status] += sizes[place]
                advance()
    before = f" {counts['duplicate']:,} had been imported before." if counts["duplicate"] else ""
    figures = {"imported": counts["applied"], "already_imported": counts["duplicate"]}
    _print(as_json, figures, f"Imported {counted(counts['applied'], 'decision')}.{before}")


def _send(post: Callable[[list[tuple[int, bytes]]], str], lines: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    """Send the numbered parts, and yield the status of each. Small ones share a request, which costs more than they."""
    parts = enumerate(lines)
    for first in parts:
        together = [first]
        while len(together) < PARTS_AT_ONCE and sum(len(line) for _, line in together) < BYTES_AT_ONCE:
            if not (more := next(parts, None)):
                break
            together.append(more)
        try:
            statuses = [post(together)] * len(together)
        except ServiceError as error:
            if error.status != 409:  # an interrupted import may have stopped among these
                raise
            statuses = [post([part]) for part in together]
        yield from zip(statuses, (place for place, _ in together), strict=True)


def _post(remote: Remote, experiment: str, source: str, parts: list[tuple[int, bytes]]) -> str:
    rows = b",".join(line for _, line in parts)
    body = b'{"id":"%b","part":%d,"parts":%d,"rows":[%b]}' % (source.encode(), parts[0][0], len(parts), rows)
    return str(content_of(remote.send("POST", f"{path_of(experiment)}/import", content=body))["status"])


def _say_how_read(results: ResultsFile) -> None:
    if results.has_totals:
        err.print("Each row is read as the totals of many decisions.")
    if features := results.features:
        listed = ", ".join(f"{name} ({kind})" for name, kind in sorted(features.items()))
        err.print(f"Features, which the app must send under the same names and kinds: {printable(listed)}.")
    if unused := results.unused:
        err.print(f"Columns that are not used: {printable(', '.join(sorted(unused)))}.")


def _print(as_json: bool, figures: dict[str, int], sentence: str) -> None:
    if as_json:
        print_json(figures)
    else:
        out.print(sentence)


def _is_own(remote: Remote, experiment: str, decision_id: str) -> bool:
    """Say whether the experiment issued that id, and has not been reset since."""
    try:
        remote.send("GET", f"{path_of(experiment)}/log", params={"after": decision_id, "limit": 1})
    except ServiceError as error:
        if error.status not in (404, 410, 422):
            raise
        return error.status == 410  # the id is good, but the log has moved on
    return True
