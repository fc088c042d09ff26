"""One worker's copy of one experiment. It holds nothing that cannot be rebuilt from Redis."""

import asyncio
import logging
import struct
import time

from optimist.experiment.model import Model
from optimist.store import frames
from optimist.store.fold import fold
from optimist.store.messages import Tail
from optimist.store.snapshot import damaged
from optimist.store.store import Loaded, Store

logger = logging.getLogger(__name__)


class Mirror:
    """Hold `lock` around any use that spans a call to Redis."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name = store, name
        self.lock = asyncio.Lock()
        self.state: Loaded | None = None
        self.last_known: Model | None = None  # outlives `state`, for fallbacks while that is reloaded
        self.synced_at = 0.0  # on this process's monotonic clock: the state has all that was logged before then
        self._behind = True
        self._clock_offset = 0.0

    def clear(self) -> None:
        self.state = self.last_known = None

    def redis_time(self) -> float:
        """Redis's clock, in seconds. All times in the log are on it, so workers' clocks need not agree."""
        return time.monotonic() + self._clock_offset

    async def current(self) -> Loaded:
        """The state, with every write that anyone has had acknowledged."""
        self._behind = True
        return await self.ready()

    async def ready(self) -> Loaded:
        """The state, with every frame that this worker knows to exist."""
        reloaded_at = None
        while self._behind or not self.state:
            if not self.state:
                self.state = await self._store.load(self.name)
                if self.state.position == reloaded_at:
                    self.state = None
                    raise damaged(self.name, "its log does not go on from its snapshot")
                reloaded_at = self.state.position
            asked_at = time.monotonic()
            self.absorb(await self._store.read(self.name, self.state.position), asked_at)
        return self.state

    def absorb(self, tail: Tail, asked_at: float) -> None:
        """Fold the frames that a script returned for this state's position."""
        self._clock_offset = tail.now / frames.MICROSECONDS - time.monotonic()
        state, self.state, self._behind = self.state, None, True
        if not state or tail.frames is False or (not tail.frames and tail.head != state.position):
            return
        for at, frame in tail.frames:
            try:
                fold(state.model, at, frame)
            except (ValueError, IndexError, struct.error):
                logger.exception("Experiment %r: the frame at %d cannot be folded.", self.name, at)
                raise damaged(self.name, f"the log's frame at {at} cannot be read") from None
            state.position = at
            if frames.is_definition(frame):
                state.revision = at
        self.state, self._behind = state, state.position != tail.head
        self.last_known = state.model
        if not self._behind:
            self.synced_at = asked_at
