"""How much longer one lane's choices may wait for Redis."""

from time import monotonic, thread_time

from optimist.engine.alarms import Alarms, Ring


def _idle_clock() -> float:
    """It stands still while the worker computes, so a heavy request is not taken for a slow Redis."""
    return monotonic() - thread_time()


class Patience:
    """One allowance covers the round trip that a choice queued behind, and all of its own."""

    def __init__(self, alarms: Alarms, deadline: float, on_expiry: Ring) -> None:
        self._alarms, self._on_expiry = alarms, on_expiry
        self._allowance = 0.9 * deadline  # the rest is for answering
        self._queued_at: float | None = None  # of the oldest choice in the queue
        self._batch_queued_at = 0.0  # the same, in the batch that is under way
        self._trips = (0.0, 0.0)  # how long the last two took

    def note_queued(self) -> None:
        if self._queued_at is None:
            self._queued_at = _idle_clock()

    def note_taken(self) -> None:
        """Choices that did not fit the batch are waiting for the worker, so their time starts when they are taken."""
        self._batch_queued_at, self._queued_at = self._queued_at or _idle_clock(), None

    def note_requeued(self) -> None:
        self._queued_at = self._batch_queued_at

    def note_dismissed(self) -> None:
        """No choice is queued any more."""
        self._queued_at = None

    def note_trip(self, seconds: float) -> None:
        self._trips = self._trips[1], seconds

    def gives_up(self) -> bool:
        """Whether Redis has lately needed more time than the batch's choices have left. Its rewards go on alone."""
        if self._left() > min(self._trips):
            return False
        self._batch_queued_at = _idle_clock()
        return True

    def start(self) -> float:
        """Set the alarm for a round trip, and return the seconds until it rings."""
        self._alarms.set(self._on_expiry, left := self._left())
        return left

    def stop(self) -> None:
        self._alarms.cancel(self._on_expiry)

    def _left(self) -> float:
        return self._allowance - (_idle_clock() - self._batch_queued_at)
