"""Creates, changes and lists experiments."""

from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from optimist.engine.engine import Engine
from optimist.errors import ConflictError, UnknownExperimentError, UnreadableError
from optimist.experiment.config import Config
from optimist.experiment.definition import Definition
from optimist.experiment.model import Model

View = TypeVar("View")


async def put(engine: Engine, name: str, config: Config) -> bool:
    """Make `config` the experiment's configuration. Returns whether that created it."""
    while True:
        try:
            await edit(engine, name, lambda definition: definition.completed(config))
            return False
        except UnknownExperimentError:
            if await engine.store.create(name, Definition.first(config)):
                return True


async def edit(engine: Engine, name: str, change: Callable[[Definition], Config]) -> None:
    """Apply `change` to the latest definition: again, if someone else's edit gets in first."""
    while True:
        async with engine.current(name) as state:
            definition, config = state.model.definition, change(state.model.definition)
            if config.model_dump_json() == definition.config.model_dump_json():
                return
            try:
                revised = definition.revised(config, state.model.space.dimensions if state.model.space else 0)
                stored = await engine.store.define(name, revised, state.revision)
            except ConflictError:
                if state.model.tally.decisions.any():
                    raise
                # There are no statistics to lose, unless a first decision gets in before this does.
                fresh = Definition.first(config, definition.version + 1)
                stored = await engine.store.create(name, fresh, replaces=state.position)
            if stored:
                return


async def delete(engine: Engine, name: str) -> None:
    if not await engine.store.delete(name):
        raise UnknownExperimentError(name)


async def view(engine: Engine, name: str, look: Callable[[str, Model], View]) -> View:
    async with engine.current(name) as state:
        return look(name, state.model)


async def view_all(
    engine: Engine, look: Callable[[str, Model], View]
) -> AsyncIterator[tuple[str, View | UnreadableError]]:
    """Every experiment by name. One that is damaged hides no other."""
    for name in await engine.store.names():
        try:
            yield name, await view(engine, name, look)
        except UnknownExperimentError:
            continue
        except UnreadableError as error:
            yield name, error
