"""What commands write: to the terminal, where markup is off so that users' text stays text, and to files."""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

SYNC_S = 0.1

out = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def fail(message: str) -> NoReturn:
    """Print an error, and exit with status 1."""
    err.print(f"Error: {message}", style="red")
    sys.exit(1)


def print_json(content: object) -> None:
    """Print JSON, for scripts."""
    print(json.dumps(content, indent=2))


def table(*texts: str, numbers: Sequence[str] = ()) -> Table:
    """Return an empty table with these columns of text, and then of numbers."""
    columns = [Column(title, overflow="fold") for title in texts] + [
        Column(title, justify="right") for title in numbers
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def printable(text: str) -> str:
    """Spell out control characters, so that an arm's name cannot drive the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, thing: str) -> str:
    """Return a count with its noun, as in "2 decisions"."""
    return f"{count:,} {thing}" if count == 1 else f"{count:,} {thing}s"


def number(value: float | None, style: str = "") -> str:
    """Format a number, or a dash for None."""
    if value is None:
        return "–"
    return format(value, style or (",.0f" if abs(value) >= 1_000 else ".4g"))


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Show a progress bar on stderr. Yields a function that adds one step, or is told how much is done."""
    with Progress(console=err, transient=err.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done=None: bar.advance(task) if done is None else bar.update(task, completed=done)
        bar.update(task, total=1, completed=1)


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a new file that only its owner can read. It replaces `file` once it is whole and on disk."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=file.name, delete=False) as new:
        try:
            with _synced_meanwhile(new.fileno()):
                yield Path(new.name)
            Path(new.name).replace(file)
        finally:
            Path(new.name).unlink(missing_ok=True)


@contextmanager
def _synced_meanwhile(descriptor: int) -> Iterator[None]:
    """Sync a file while it is written, and at the end. One large fsync would hold up a Redis on the same disk."""
    is_done = threading.Event()

    def sync() -> None:
        while not is_done.wait(SYNC_S):
            os.fsync(descriptor)
        os.fsync(descriptor)

    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(sync)
        try:
            yield
        finally:
            is_done.set()
    syncing.result()
