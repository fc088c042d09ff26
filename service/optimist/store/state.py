"""An experiment as of one position in its log."""

import logging

from optimist.errors import UnreadableError
from optimist.models.model import Model
from optimist.store import frames
from optimist.store.fold import fold
from optimist.store.ids import Signer
from optimist.store.records import MICROSECONDS, Records, count_exposed
from optimist.store.snapshot import damaged

logger = logging.getLogger(__name__)


class State:
    """A model, with the position in the log that it has been folded up to.

    A fold costs as much for one decision as for dozens, so those that join the newest cohort wait for `flush`.
    The log alone decides which do, so workers agree however often each of them flushes.
    """

    def __init__(self, name: str, model: Model, signer: Signer, position: int, revision: int) -> None:
        self.name, self.model, self.signer, self.position = name, model, signer, position
        self.revision = revision  # the position of its definition
        self.is_damaged = False
        self._joining: list[bytes] = []
        self._room: int | None = None  # in the newest cohort. None until that is looked up
        self._closes = 0.0

    def fold(self, at: int, frame: bytes) -> None:
        """Apply the next frame of the log."""
        self.position, model = at, self.model
        try:
            if model.allows_bulk and not model.new_arms and (records := frames.only_decisions(frame)):
                self._join(at / MICROSECONDS, records)
                return
            self.flush()
            fold(model, at, frame)
        except Exception:
            raise self._damage() from None
        self._room = None
        if frame.startswith(frames.DEFINITION):
            self.revision = at

    def flush(self) -> None:
        """Bring the model's counts up to `position`. Its definition and its rewards always are."""
        if self._joining:
            records, self._joining = b"".join(self._joining), []
            try:
                self.model.join_cohort(Records.parse(records, 0, len(records)).exposed().as_decisions())
            except Exception:
                raise self._damage() from None

    def _join(self, at: float, records: bytes) -> None:
        model, counted = self.model, count_exposed(records)
        if self._room is None:
            self._room, self._closes = model.room_in_cohort()
        if counted > self._room or at >= self._closes:
            self.flush()
            model.open_cohort(at)
            self._room, self._closes = model.room_in_cohort()
        self._room -= counted
        self._joining.append(records)

    def _damage(self) -> UnreadableError:
        self.is_damaged = True
        logger.exception("Experiment %r: the log up to %d cannot be folded.", self.name, self.position)
        return damaged(self.name, f"its log cannot be read up to {self.position}")
