"""One worker's copy of one experiment. It holds nothing that cannot be rebuilt from Redis."""

import asyncio
import time

from optimist.errors import UnknownExperimentError
from optimist.models.model import Model
from optimist.store.messages import Tail
from optimist.store.records import MICROSECONDS
from optimist.store.snapshot import damaged
from optimist.store.state import State
from optimist.store.store import Store


class ModelCache:
    """Holds an experiment's state, and keeps it in step with the log.

    Readers and the queue may each have a call to Redis under way, so a read never holds up a request.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._reading = asyncio.Lock()
        self.state: State | None = None
        self.last_known: Model | None = None  # outlives `state`, for fallbacks while that is reloaded
        self.synced_at = 0.0  # on this process's monotonic clock: the state has all that was logged before then
        self._head = 0  # the latest frame that is known to exist
        self._clock_offset = 0.0

    @property
    def is_behind(self) -> bool:
        """Whether the log is known to have frames that the state lacks."""
        return not self.state or self.state.position < self._head or self.state.is_damaged

    def clear(self) -> None:
        """Forget an experiment that no longer exists."""
        self.state = self.last_known = None

    def redis_time(self) -> float:
        """Return Redis's clock, in seconds. All times in the log are on it, so workers' clocks need not agree."""
        return time.monotonic() + self._clock_offset

    async def synced(self) -> State:
        """Return the state, with every write that anyone has had acknowledged. It may change at the next `await`."""
        return await self._synced_since(time.monotonic())

    async def ready(self) -> State:
        """Return the state, with every frame that this worker knows to exist."""
        return await self._synced_since(time.monotonic() if self.is_behind else 0.0)

    def fold(self, state: State, position: int, tail: Tail, asked_at: float) -> None:
        """Fold the frames that a script returned, when it was asked what follows that position of that state."""
        head, frames = tail.head, tail.frames
        self._clock_offset = tail.now / MICROSECONDS - time.monotonic()
        # Another reply may have moved the state on meanwhile, and after a failover the two may not agree.
        if state is not self.state or (state.position != position and state.position not in dict(frames or ())):
            self._head = max(self._head, head)
            return
        if frames is False or (not frames and head != position):
            self.state = None
            return
        self._head = head
        for at, frame in frames:
            if at > state.position:
                state.fold(at, frame)
        self.last_known = state.model
        if state.position >= head:
            state.pass_time(tail.now)
            self.synced_at = max(self.synced_at, asked_at)

    async def _synced_since(self, moment: float) -> State:
        async with self._reading:
            reloaded_at = None
            try:
                while not (state := self.state) or state.is_damaged or self.synced_at < moment:
                    if not state or state.is_damaged:
                        state = await self._store.load(self._name)
                        if state.position == reloaded_at:
                            raise damaged(self._name, "its log does not go on from its snapshot")
                        self.state, self.synced_at, reloaded_at = state, 0.0, state.position
                        self._head, moment = state.position + 1, time.monotonic()  # behind, until Redis says not
                    position, asked_at = state.position, time.monotonic()
                    self.fold(state, position, await self._store.read(self._name, position), asked_at)
            except UnknownExperimentError:
                self.clear()
                raise
            return state
