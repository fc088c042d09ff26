"""`optimist export`."""

import fcntl
import os
from pathlib import Path
from typing import Annotated, BinaryIO

import orjson
from typer import Argument, Option

from optimist.cli.output import counted, err, out, progress
from optimist.cli.remote import LOCAL, Experiment, Remote, ServiceError, Url, path_of
from optimist.errors import InputError

PAGE_LINES = 5_000


def export(
    experiment: Experiment,
    file: Annotated[Path, Argument(help="A .csv, .parquet or .jsonl file.")],
    after: Annotated[
        str | None, Option(help="Start after this decision_id, such as the last of an earlier export.")
    ] = None,
    closed: Annotated[bool, Option("--closed", help="Only the decisions whose reward is final.")] = False,
    url: Url = LOCAL,
) -> None:
    """Save the retained decisions with their rewards. If it is interrupted, run it again and it resumes."""
    from optimist.offline.files.export import holds_other_data, write_rows

    if file.suffix.lower() not in (".csv", ".parquet", ".jsonl"):
        raise InputError(f"{file}: the name must end in .csv, .parquet or .jsonl.")
    if holds_other_data(file):
        raise InputError(f"{file} exists, and is not an earlier export. Choose another name, or remove it.")
    remote, partial = Remote(url), file.with_name(f"{file.name}.{experiment.replace('/', '_')}.partial")
    decisions = remote.call("GET", path_of(experiment))["decisions"]
    try:
        with partial.open("a+b") as lines:
            fcntl.flock(lines, fcntl.LOCK_EX | fcntl.LOCK_NB)
            count, gone = _download(remote, experiment, lines, after, decisions)
            still_open = _open_rows(lines, remove=closed)
            lines.flush()
            if file.suffix.lower() == ".jsonl":
                partial.replace(file)
            else:
                with progress("Writing", 1) as advance:
                    write_rows(partial, file, advance)
                partial.unlink()
    except BlockingIOError:
        raise InputError(f"Another export to {file} is under way.") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    except ServiceError as error:
        if not partial.stat().st_size:
            partial.unlink()
        elif error.status in (404, 410):
            raise InputError(f"The export cannot resume. Delete {partial} to start again. ({error})") from None
        raise
    _summarise(file, count, still_open, 0 if after else gone, closed=closed)


def _summarise(file: Path, count: int, still_open: int, gone: int, *, closed: bool) -> None:
    out.print(f"Wrote {counted(count - still_open * closed, 'decision')} to {file}.")
    if still_open:
        advice = ", so not included" if closed else ". --closed gives only final rows"
        out.print(f"{counted(still_open, 'decision')} can still be rewarded{advice}.")
    if gone:
        out.print(
            f"The log no longer keeps {counted(gone, 'earlier decision')}. Export more often, or raise retention_s."
        )


def _download(remote: Remote, experiment: str, lines: BinaryIO, after: str | None, decisions: int) -> tuple[int, int]:
    """Append the log to what `lines` has. Returns how many rows it has then, and how many the log no longer keeps.

    It stops at twice the `decisions` that there were at the start, so that new ones cannot keep it going for ever.
    """
    count, last = _resume(lines)
    if count:
        err.print(f"Resuming after {count:,} decisions.")
    with progress("Exporting", decisions) as advance:
        while count <= 2 * decisions:
            cursor = orjson.loads(last)["decision_id"] if last else after
            query = {"limit": PAGE_LINES} | ({"after": cursor} if cursor else {})
            response = remote.send("GET", f"{path_of(experiment)}/log", params=query)
            page = response.content
            lines.write(page)
            received = page.count(b"\n")
            count += received
            advance(count)
            if received < PAGE_LINES:
                return count, max(int(response.headers["optimist-logged"]) - count, 0)
            last = page[page.rfind(b"\n", 0, -1) + 1 :]
    return count, 0


def _open_rows(lines: BinaryIO, *, remove: bool) -> int:
    """Count the rows from the first that can still be rewarded to the end, and remove them if told to."""
    lines.seek(0)
    size = 0
    for line in lines:
        if orjson.loads(line)["open"]:
            count = 1 + sum(1 for _ in lines)
            if remove:
                lines.truncate(size)
            return count
        size += len(line)
    return 0


def _resume(lines: BinaryIO) -> tuple[int, bytes]:
    """Cut off a line that was left half written. Returns the number of whole ones, and the last."""
    lines.seek(0)
    count, last, size = 0, b"", 0
    for line in lines:
        if line.endswith(b"\n"):
            count, last, size = count + 1, line, size + len(line)
    lines.truncate(size)
    lines.seek(0, os.SEEK_END)
    return count, last
