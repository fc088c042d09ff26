"""The retained decisions, each joined with its reward, a few frames at a time."""

import math
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha1
from itertools import compress, repeat
from typing import Any, Self

import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from optimist.engine.attachments import candidates_in
from optimist.engine.engine import Engine
from optimist.errors import WindowClosedError
from optimist.models.learner import Learner
from optimist.schema.log import LoggedDecision
from optimist.stats.events import DEFERRED, REASON_BITS, REASONS, RESTRICTED, Labels
from optimist.store import frames
from optimist.store.ids import POSITION, Signer
from optimist.store.records import MICROSECONDS, Records
from optimist.store.state import State
from optimist.store.store import Store

ROWS_AT_ONCE = 1_000
# A scan starts with few pages, since they may be large, and takes more of them while it brings less than this.
FEWEST_PAGES, MOST_PAGES, SCAN_BYTES = 16, 512, 2**16


class Entry(LoggedDecision[Any]):
    """One line of the log, as it is written."""

    features: Any = UNSET
    position: int | UnsetType = UNSET
    page: str | UnsetType = UNSET
    segment: str | UnsetType = UNSET
    unit: str | UnsetType | None = UNSET
    actions: Any = UNSET
    metrics: dict[str, float | None] | UnsetType = UNSET


@dataclass(frozen=True, slots=True)
class LogReading:
    """The decisions of a log, up to the moment when it was opened."""

    logged: int  # all that have ever counted, whether or not they are still kept
    pages: AsyncIterator[list[Entry]]  # there is at least one


@dataclass(frozen=True, slots=True)
class _Source:
    """What is needed of an experiment as its log is opened. The model goes on changing, perhaps on another thread."""

    name: str
    head: int
    logged: int
    signer: Signer
    learner: Learner  # only to unpack payloads, whose meaning never changes
    open_us: int  # see `Model.open_s`
    metric_numbers: dict[str, int]
    # What the reward, and each metric, is until a value comes.
    missing_reward: float | None
    missing_metrics: dict[str, float | None]

    @classmethod
    def of(cls, state: State) -> Self:
        model, if_missing = state.model, {"zero": 0.0, "ignore": None}
        return cls(
            name=state.name,
            head=state.position,
            logged=round(model.history.shown.sum()),
            signer=state.signer,
            learner=model.learner,
            open_us=round(model.open_s * MICROSECONDS),
            metric_numbers=model.metric_numbers,
            missing_reward=if_missing[model.config.reward.missing],
            missing_metrics={name: if_missing[spec.missing] for name, spec in model.config.metrics.items()},
        )


async def read_log(engine: Engine, name: str, after: str | None, *, only_closed: bool) -> LogReading:
    """Open the log after the decision with that id. With `only_closed`, it ends where rewards can still come."""
    source = await engine.read(name, _Source.of)
    return LogReading(source.logged, _pages(engine.store, source, after, only_closed))


async def _pages(store: Store, source: _Source, after: str | None, only_closed: bool) -> AsyncIterator[list[Entry]]:
    start = POSITION.unpack(source.signer.position(after))[:2] if after else (0, 0)
    time, head, pages = max(start[0] - 1, 0), source.head, FEWEST_PAGES
    while True:
        scan = await store.scan(source.name, time, pages)
        if time and time < scan.expired and (after or scan.frames):
            raise WindowClosedError("after: the log no longer reaches back that far. Start again without it.")
        if only_closed:
            head = min(head, scan.now - source.open_us)
        records, positions = frames.decisions_in_all([each for each in scan.frames if each[0] <= head])
        skipped = int(np.count_nonzero((positions["at"] == start[0]) & (positions["offset"] <= start[1])))
        for first in range(skipped, max(len(positions), skipped + 1), ROWS_AT_ONCE):
            rows = _Rows.of(records, positions, first)
            fields = rows.fields(source.metric_numbers.values())
            values = await store.reward_states(source.name, fields)
            yield _entries(source, scan.now, rows, dict(compress(zip(fields, values, strict=True), values)))  # type: ignore[arg-type]
        if not scan.frames or (time := scan.frames[-1][0]) >= head:
            return
        is_small = sum(len(frame) for _, frame in scan.frames) < SCAN_BYTES
        pages = min(2 * pages, MOST_PAGES) if is_small else max(pages // 2, FEWEST_PAGES)


@dataclass(frozen=True, slots=True)
class _Rows:
    """A run of logged decisions."""

    heads: NDArray[Any]
    times: list[int]
    positions: list[bytes]
    payloads: list[bytes]
    labels: list[Labels]  # empty if none has any
    pages: list[bytes]  # beside the labels: the position of the first rank of each one's ranking

    @classmethod
    def of(cls, records: Records, positions: NDArray[Any], first: int) -> Self:
        run = slice(first, first + ROWS_AT_ONCE)
        payloads, labels = Records(records.heads[run], records.bodies[run]).contents()
        packed = positions.view(f"V{POSITION.size}")
        pages = [packed.item(row + 1 - (each.position or 1)) for row, each in enumerate(labels or (), first)]
        return cls(
            records.heads[run], positions["at"][run].tolist(), packed[run].tolist(), payloads, labels or [], pages
        )

    def fields(self, metric_numbers: Iterable[int]) -> list[bytes]:
        """List the fields among the reward states that these rows may need."""
        attachments = {field for each in self.labels for field in (each.unit, each.candidates) if field}
        metrics = [_metric_field(each, number) for number in metric_numbers for each in self.positions]
        return [*self.positions, *attachments, *metrics]


def _entries(source: _Source, now: int, rows: _Rows, stored: dict[bytes, bytes]) -> list[Entry]:
    flags, probabilities = rows.heads["flags"], rows.heads["probability"].tolist()
    logged = source.learner.describe(rows.heads["slot"].tolist(), rows.payloads)
    rounded = {probability: float(f"{probability:.7g}") for probability in set(probabilities)}
    times = {at: datetime.fromtimestamp(at / MICROSECONDS, UTC).isoformat() for at in set(rows.times)}
    columns = (
        map(source.signer.signed, rows.positions),
        map(times.__getitem__, rows.times),
        logged.contexts,
        logged.arms,
        map(rounded.__getitem__, probabilities),
        repeat(source.missing_reward),
        repeat(False),
        map((now - source.open_us).__lt__, rows.times),
        map(REASONS.__getitem__, (flags & REASON_BITS).tolist()),
        (flags & RESTRICTED != 0).tolist(),
        logged.features or repeat(UNSET),
    )
    entries: list[Entry] = list(map(Entry, *columns, strict=False))
    _add_labels(source, entries, rows, stored)
    _add_metrics(source, entries, rows, stored)
    counts = (flags & DEFERRED == 0).tolist()
    for row in compress(range(len(entries)), map(stored.__contains__, rows.positions)):
        counts[row] = True
        if not math.isnan(total := frames.total_in(stored[rows.positions[row]])):
            entries[row].reward, entries[row].rewarded = total, True
    return list(compress(entries, counts))


def _add_labels(source: _Source, entries: list[Entry], rows: _Rows, stored: dict[bytes, bytes]) -> None:
    for entry, labels, page, at in zip(entries, rows.labels, rows.pages, rows.times, strict=False):
        if labels.position:
            entry.position, entry.page = labels.position, source.signer.signed(page)
        if labels.segment:
            entry.segment = labels.segment
        if labels.unit:
            unit = frames.attached(stored.get(labels.unit), at)
            entry.unit = unit.decode() if unit else None
        if labels.candidates and (attachment := frames.attached(stored.get(labels.candidates), at)):
            entry.actions, entry.restricted = source.learner.describe_actions(*candidates_in(attachment)), False


def _add_metrics(source: _Source, entries: list[Entry], rows: _Rows, stored: dict[bytes, bytes]) -> None:
    for entry, position in zip(entries if source.metric_numbers else (), rows.positions, strict=False):
        entry.metrics = metrics = source.missing_metrics.copy()
        for name, number in source.metric_numbers.items():
            if value := stored.get(_metric_field(position, number)):
                metrics[name] = frames.total_in(value)


def _metric_field(position: bytes, metric: int) -> bytes:
    """Return the field of a decision's metric, as `reward.lua` does."""
    return sha1(b"%bmetric%d" % (position, metric), usedforsecurity=False).hexdigest()[:16].encode()
