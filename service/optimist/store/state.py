"""An experiment as of one position in its log."""

import logging

from optimist.errors import UnreadableError
from optimist.models.model import Model
from optimist.policies.base import MAX_ROUND
from optimist.store import frames
from optimist.store.fold import fold, fold_events
from optimist.store.ids import Signer
from optimist.store.records import MICROSECONDS
from optimist.store.snapshot import Snapshot, damaged, pack

logger = logging.getLogger(__name__)


class State:
    """A model, with the frames of the log that are waiting to be folded into it.

    A fold costs as much for one decision as for dozens, so frames of events wait until they exceed the model's
    `Allowance`, and are then folded as one. The log alone decides which go together, so all workers agree.
    Choices may use `model` as it is. A reader uses `exact`.
    """

    def __init__(self, name: str, model: Model, signer: Signer, position: int, revision: int) -> None:
        self.name, self.model, self.signer = name, model, signer
        self.position = self.folded = position  # of its last frame, and of the last that the model has
        self.revision = revision  # the position of its definition
        self.is_damaged = False
        self._measure()
        self._decisions = self._rewards = 0  # that are waiting
        self._due = self._due_if_few = 0.0  # when they must be folded
        self._waiting: list[tuple[int, bytes]] = []
        self._exact: State | None = None

    def fold(self, at: int, frame: bytes) -> None:
        """Apply the next frame of the log, now or along with later ones."""
        try:
            if frame.startswith(frames.EVENTS):
                self._add_events(at, frame)
                return
            self.flush()
            self.position = self.folded = at
            fold(self.model, at, frame)
            self._measure()
        except Exception:
            raise self._damage() from None
        if frame.startswith(frames.DEFINITION):
            self.revision = at

    def pass_time(self, now: int) -> None:
        """Take note that the log has no further frame before that time."""
        if now >= self._due and self._is_overdue(now, self._decisions, self._rewards):
            self.flush()

    def flush(self) -> None:
        """Fold the waiting frames. Only a state that no other worker must agree with may do so early."""
        if self._waiting:
            waiting, self._waiting, self._exact, self.folded = self._waiting, [], None, self.position
            try:
                fold_events(self.model, waiting)
                self._measure()
            except Exception:
                raise self._damage() from None

    def exact(self) -> State:
        """Return a state whose model has every frame: this one, or else a copy."""
        if not self._waiting:
            return self
        if not self._exact:
            self._exact = State(self.name, self.model.copy(), self.signer, self.position, self.revision)
            self._exact._waiting = self._waiting.copy()
            self._exact.flush()
        return self._exact

    def snapshot(self) -> Snapshot:
        """Return a packed copy of the model, without the frames that are waiting."""
        return Snapshot(self.folded, self.revision, self.model.definition, pack(self.model, self.revision))

    def _measure(self) -> None:
        """Note what every batch needs to know of the model, and only a fold can change."""
        self.allowance, self.is_slow = self.model.allowance(), self.model.learner.is_slow

    def _add_events(self, at: int, frame: bytes) -> None:
        decisions, rewards = frames.count_events(frame, MAX_ROUND if self.allowance.decisions else 0)
        if at >= self._due and self._is_overdue(at, self._decisions + decisions, self._rewards + rewards):
            self.flush()
        if not self._waiting:
            self._decisions = self._rewards = 0
            self._due = self.model.lags_until(at / MICROSECONDS, are_few=False) * MICROSECONDS
            self._due_if_few = self.model.lags_until(at / MICROSECONDS, are_few=True) * MICROSECONDS
        self._waiting.append((at, frame))
        self.position, self._exact = at, None
        self._decisions, self._rewards = self._decisions + decisions, self._rewards + rewards
        if self._decisions >= self.allowance.decisions or self._rewards > self.allowance.rewards:
            self.flush()

    def _is_overdue(self, now: int, decisions: int, rewards: int) -> bool:
        """Say whether that many events, which are past `_due`, may wait no longer."""
        allowance = self.allowance
        return now >= self._due_if_few or decisions > allowance.few_decisions or rewards > allowance.few_rewards

    def _damage(self) -> UnreadableError:
        self.is_damaged = True
        logger.exception("Experiment %r: the log up to %d cannot be folded.", self.name, self.position)
        return damaged(self.name, f"its log cannot be read up to {self.position}")
