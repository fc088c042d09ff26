"""The retained decisions, each joined with its reward, a few frames at a time."""

import math
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from optimist.engine.engine import Engine
from optimist.errors import WindowClosedError
from optimist.stats.events import DEFERRED, REASON_BITS, REASONS, RESTRICTED
from optimist.store import frames
from optimist.store.ids import POSITION
from optimist.store.records import MICROSECONDS, Record
from optimist.store.state import State

Entry = dict[str, Any]


@dataclass(frozen=True, slots=True)
class LogReading:
    """The decisions of a log, up to the moment when it was opened."""

    logged: int  # all that have ever counted, whether or not they are still kept
    pages: AsyncIterator[list[Entry]]  # there is at least one


async def read_log(engine: Engine, name: str, after: str | None, *, only_closed: bool) -> LogReading:
    """Open the log after the decision with that id. With `only_closed`, it ends where rewards can still come."""
    state = await engine.current(name)
    return LogReading(round(state.model.history.shown.sum()), _pages(engine, state, state.position, after, only_closed))


async def _pages(
    engine: Engine, state: State, head: int, after: str | None, only_closed: bool
) -> AsyncIterator[list[Entry]]:
    start = POSITION.unpack(state.signer.position(after))[:2] if after else (0, 0)
    time = max(start[0] - 1, 0)
    while True:
        scan = await engine.store.scan(state.name, time)
        if time and time < scan.expired and (after or scan.frames):
            raise WindowClosedError("after: the log no longer reaches back that far. Start again without it.")
        if only_closed:
            head = min(head, scan.now - round(state.model.config.reward.window_s * MICROSECONDS))
        found = [
            (at, record)
            for at, frame in scan.frames
            if at <= head and frames.has_events(frame)
            for record in frames.decisions_in(frame).rows(frames.HEADER.size)
            if (at, record.offset) > start
        ]
        positions = [POSITION.pack(at, record.offset, record.size) for at, record in found]
        yield _entries(state, scan.now, found, await engine.store.reward_states(state.name, positions))
        if not scan.frames or (time := scan.frames[-1][0]) >= head:
            return


def _entries(state: State, now: int, found: list[tuple[int, Record]], reward_states: list[bytes | None]) -> list[Entry]:
    model, spec = state.model, state.model.config.reward
    arms, contexts = model.learner.describe(
        [record.slot for _, record in found], [record.payload for _, record in found]
    )
    times = {at: datetime.fromtimestamp(at / MICROSECONDS, UTC).isoformat() for at in {at for at, _ in found}}
    silence = 0.0 if model.learner.evidence.missing_is_zero else None
    entries = []
    for (at, record), reward_state, arm, context in zip(found, reward_states, arms, contexts, strict=True):
        if record.flags & DEFERRED and not reward_state:
            continue
        total = frames.total_in(reward_state) if reward_state else math.nan
        entries.append(
            {
                "decision_id": state.signer.decision_id(at, record.offset, record.size),
                "time": times[at],
                "context": context,
                "arm": arm,
                "probability": float(f"{record.probability:.7g}"),
                "reward": silence if math.isnan(total) else total,
                "rewarded": not math.isnan(total),
                "open": at > now - spec.window_s * MICROSECONDS,
                "reason": REASONS[record.flags & REASON_BITS],
                "restricted": bool(record.flags & RESTRICTED),
            }
        )
    return entries
