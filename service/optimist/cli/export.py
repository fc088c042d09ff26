"""`optimist export`."""

import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, BinaryIO

from httpx import Response
from typer import Argument, Option

from optimist.cli.output import counted, err, out, progress, replacing
from optimist.cli.remote import LOCAL, Experiment, Remote, ServiceError, Url, path_of
from optimist.errors import InputError
from optimist.offline.files.export import Entry, entries_in, holds_other_data, write_entries

PAGE_LINES = 20_000
BLOCK_BYTES = 2**17  # so few that their entries stay in the processor's cache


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
    if (suffix := file.suffix.lower()) not in (".csv", ".parquet", ".jsonl"):
        raise InputError(f"{file}: the name must end in .csv, .parquet or .jsonl.")
    if holds_other_data(file):
        raise InputError(f"{file} exists, and is not an earlier export. Choose another name, or remove it.")
    remote, partial = Remote(url), file.with_name(f"{file.name}.{experiment.replace('/', '_')}.partial")
    decisions = remote.call("GET", path_of(experiment))["decisions"]
    try:
        partial.touch(0o600)  # contexts and units may be personal
        with partial.open("a+b") as lines:
            fcntl.flock(lines, fcntl.LOCK_EX | fcntl.LOCK_NB)
            download = _Download(remote, experiment, lines, closed=closed)
            with replacing(file) as new, progress("Exporting", decisions) as advance:
                blocks = download.blocks(after, decisions, advance)
                if suffix == ".jsonl":
                    with new.open("wb") as target:
                        target.writelines(text for text, _ in blocks)
                else:
                    write_entries((entries for _, entries in blocks), new, suffix)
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
    _summarise(file, download.count, download.still_open, 0 if after else download.gone, closed=closed)


def _summarise(file: Path, count: int, still_open: int, gone: int, *, closed: bool) -> None:
    out.print(f"Wrote {counted(count - still_open * closed, 'decision')} to {file}.")
    if still_open:
        advice = ", so not included" if closed else ". --closed gives only final rows"
        out.print(f"{counted(still_open, 'decision')} can still be rewarded{advice}.")
    if gone:
        out.print(
            f"The log no longer keeps {counted(gone, 'earlier decision')}. Export more often, or raise retention_s."
        )


class _Download:
    """The log's lines: first those that an interrupted export left in a file, and then the rest, which join them."""

    def __init__(self, remote: Remote, experiment: str, lines: BinaryIO, *, closed: bool) -> None:
        self._remote, self._path, self._lines, self._closed = remote, f"{path_of(experiment)}/log", lines, closed
        self.count = self.still_open = self.gone = 0

    def blocks(
        self, after: str | None, decisions: int, advance: Callable[[int], object]
    ) -> Iterator[tuple[bytes, list[Entry]]]:
        """Yield runs of lines with their entries. With `closed`, they end at the first that can still be rewarded."""
        for text in chain.from_iterable(map(_blocks_of, self._pages(after, decisions))):
            entries = entries_in(text)
            final = 0 if self.still_open else next((n for n, entry in enumerate(entries) if entry.open), len(entries))
            self.count, self.still_open = self.count + len(entries), self.still_open + len(entries) - final
            advance(self.count)
            yield (b"".join(text.splitlines(True)[:final]), entries[:final]) if self._closed else (text, entries)

    def _pages(self, after: str | None, decisions: int) -> Iterator[bytes]:
        """Yield pages, up to twice the `decisions` that there were, so that new ones cannot keep it going for ever."""
        for page in self._kept():
            after = _last_id(page)
            yield page
        if self.count:
            err.print(f"Resuming after {self.count:,} decisions.")
        sys.setswitchinterval(0.0002)  # or else the download waits 5 ms for its turn after each piece
        with ThreadPoolExecutor(1) as pool:  # the service makes the next page while this one is written
            coming = pool.submit(self._fetch, after)
            while self.count <= 2 * decisions:
                response = coming.result()
                self._lines.write(page := response.content)
                if is_full := page.count(b"\n") == PAGE_LINES:
                    coming = pool.submit(self._fetch, _last_id(page))
                yield page
                if not is_full:
                    self.gone = max(int(response.headers["optimist-logged"]) - self.count, 0)
                    return

    def _fetch(self, after: str | None) -> Response:
        return self._remote.send("GET", self._path, params={"limit": PAGE_LINES} | ({"after": after} if after else {}))

    def _kept(self) -> Iterator[bytes]:
        """Yield what the file has, and cut off a line that was left half written."""
        self._lines.seek(0)
        size = 0
        while page := b"".join(line for line in islice(self._lines, PAGE_LINES) if line.endswith(b"\n")):
            size += len(page)
            yield page
        if self._lines.seek(0, os.SEEK_END) > size:  # ext4 writes out at once a file that was truncated to nothing
            self._lines.truncate(size)
            self._lines.seek(size)


def _blocks_of(page: bytes) -> Iterator[bytes]:
    """Cut a page into runs of whole lines."""
    start = 0
    while start < len(page):
        yield page[start : (start := page.find(b"\n", start + BLOCK_BYTES) + 1 or len(page))]


def _last_id(page: bytes) -> str:
    return entries_in(page[page.rfind(b"\n", 0, -1) + 1 :])[0].decision_id
