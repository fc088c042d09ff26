"""What every line of an experiment's log has. `docs/files.md` describes the fields."""

from msgspec import Struct


class LoggedDecision[Json](Struct, gc=False):
    """A decision with its reward so far. Its context is any JSON, as objects or as text."""

    decision_id: str
    time: str
    context: Json
    arm: str
    probability: float
    reward: float | None
    rewarded: bool
    open: bool
    reason: str
    restricted: bool
