"""Applies a frame of the log to a model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from optimist.models.model import Model
from optimist.stats.events import Rewards
from optimist.store import frames


def fold(model: Model, logged_at: int, frame: bytes) -> None:
    """Apply one frame, which was logged at that time, to a model."""
    at = logged_at / frames.MICROSECONDS
    if frames.has_events(frame):
        _fold_events(model, at, frame)
    elif frame.startswith(frames.DEFINITION):
        model.define(at, frames.definition_in(frame))
    elif frame.startswith(frames.IMPORT):
        model.add_import(at, frames.import_in(frame))
    else:
        raise ValueError(f"{frame[:1]!r} is no kind of frame")


def _fold_events(model: Model, at: float, frame: bytes) -> None:
    model.started = True
    counted, rewarded = frames.decisions_in(frame).counted(), frames.rewards_in(frame)
    if rewarded:
        entries, records = rewarded
        counted = counted.followed_by(records.where(entries["exposes"]))
    if counted.payloads:
        model.add_decisions(at, counted.as_decisions())
    if rewarded and (valued := ~np.isnan(entries["total"])).any():
        records = records.where(valued)
        model.add_rewards(at, _rewards(entries[valued], records), records.heads["flags"])


def _rewards(entries: NDArray[Any], records: frames.Records) -> Rewards:
    first = np.isnan(entries["previous"])
    return Rewards(
        slots=records.heads["slot"].astype(np.intp),
        values=entries["total"],
        previous=np.where(first, 0.0, entries["previous"]),
        first=first,
        decided_at=entries["counted"] / frames.MICROSECONDS,
        payloads=records.payloads,
    )
