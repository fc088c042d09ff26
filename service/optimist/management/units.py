"""Forgets units."""

from contextlib import suppress

from optimist.engine.engine import Engine
from optimist.errors import UnknownExperimentError


async def erase(engine: Engine, name: str, unit: str) -> bool:
    """Forget a unit in one experiment, and say whether it was known there."""
    state = await engine.current(name)
    return await engine.store.erase(name, state.signer.digest(unit))


async def erase_everywhere(engine: Engine, unit: str) -> list[str]:
    """Forget a unit in every experiment, and return those that knew it."""
    found = []
    for name in await engine.store.registry.names():
        with suppress(UnknownExperimentError):
            if await erase(engine, name, unit):
                found.append(name)
    return found
