"""An experiment as of one position in its log."""

import logging
import struct

from optimist.errors import UnreadableError
from optimist.experiment.model import Model
from optimist.store import frames
from optimist.store.fold import fold
from optimist.store.ids import Signer
from optimist.store.snapshot import damaged

logger = logging.getLogger(__name__)

_UNREADABLE = (ValueError, IndexError, struct.error)


class State:
    """A fold costs as much for one decision as for dozens, so those that join the newest cohort wait for `settle`.

    The log alone decides which do, so workers agree however often each of them settles.
    """

    def __init__(self, name: str, model: Model, signer: Signer, position: int, revision: int) -> None:
        self.name, self.model, self.signer, self.position = name, model, signer, position
        self.revision = revision  # the position of its definition
        self.is_damaged = False
        self._joining: list[bytes] = []
        self._room: int | None = None  # in the newest cohort. None until that is looked up
        self._closes = 0.0

    def fold(self, at: int, frame: bytes) -> None:
        self.position = at
        try:
            if not self._joins(at, frame):
                self.settle()
                fold(self.model, at, frame)
                self._room = None
        except _UNREADABLE:
            raise self._damage() from None
        if frames.is_definition(frame):
            self.revision = at

    def settle(self) -> None:
        """Bring the model's counts up to `position`. Its definition and its rewards always are."""
        if self._joining:
            records, self._joining = b"".join(self._joining), []
            try:
                self.model.join_decisions(frames.Records.parse(records, 0, len(records)).counted().as_decisions())
            except _UNREADABLE:
                raise self._damage() from None

    def _joins(self, at: int, frame: bytes) -> bool:
        if not self.model.allows_bulk or not (records := frames.only_decisions(frame)):
            return False
        if self._room is None:
            self._room, self._closes = self.model.newest_cohort()
        counted = frames.count_featureless(records)
        if not 0 < counted <= self._room or at / frames.MICROSECONDS >= self._closes:
            return False
        self._room -= counted
        self._joining.append(records)
        return True

    def _damage(self) -> UnreadableError:
        self.is_damaged = True
        logger.exception("Experiment %r: the log up to %d cannot be folded.", self.name, self.position)
        return damaged(self.name, f"its log cannot be read up to {self.position}")
