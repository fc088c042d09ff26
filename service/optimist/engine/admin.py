"""Creates, changes and lists experiments."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TypeVar

from optimist.engine.engine import Engine
from optimist.errors import ConflictError, UnknownExperimentError, UnreadableError, VersionMismatchError
from optimist.experiment.config import Config
from optimist.experiment.definition import Definition
from optimist.experiment.model import Model

View = TypeVar("View")


async def put(engine: Engine, name: str, config: Config, version: int | None, dry_run: bool) -> tuple[Config, bool]:
    """Make `config` the experiment's configuration. Returns it as it is stored, and whether that created it."""
    while True:
        try:
            return await edit(engine, name, lambda definition: definition.completed(config), version, dry_run), False
        except UnknownExperimentError:
            _check_version(0, version)
            definition = Definition.first(config)
            if dry_run or await engine.store.create(name, definition):
                return config, True


async def edit(
    engine: Engine, name: str, change: Callable[[Definition], Config], version: int | None, dry_run: bool = False
) -> Config:
    """Apply `change` to the latest definition: again if another edit gets in first, unless `version` forbids it."""
    while True:
        async with engine.current(name) as state:
            model, definition = state.model, state.model.definition
            _check_version(definition.version, version)
            config = change(definition)
            if config.model_dump_json() == definition.config.model_dump_json():
                return config
            try:
                revised = definition.revised(config, model.space.dimensions if model.space else 0)
                stored = dry_run or await engine.store.define(name, revised, state.revision)
            except ConflictError:
                if model.started:
                    raise
                # There are no statistics to lose, unless a first decision gets in before this does.
                fresh = Definition.first(config, definition.version + 1)
                stored = dry_run or await engine.store.create(name, fresh, replaces=state.position)
            if stored:
                return config


async def reset(engine: Engine, name: str, version: int | None) -> None:
    while True:
        async with engine.current(name) as state:
            definition = state.model.definition
            _check_version(definition.version, version)
            fresh = Definition.first(definition.config, definition.version + 1)
            if await engine.store.create(name, fresh, replaces=state.revision, whatever_followed=True):
                return


async def delete(engine: Engine, name: str) -> None:
    if not await engine.store.delete(name):
        raise UnknownExperimentError(name)


async def erase(engine: Engine, name: str, unit: str) -> bool:
    async with engine.current(name) as state:
        return await engine.store.erase(name, state.signer.digest(unit))


async def erase_everywhere(engine: Engine, unit: str) -> list[str]:
    """Returns the experiments that knew the unit."""
    found = []
    for name in await engine.store.names():
        with suppress(UnknownExperimentError):
            found += [name] * await erase(engine, name, unit)
    return found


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


def _check_version(actual: int, expected: int | None) -> None:
    if expected not in (None, actual):
        raise VersionMismatchError(
            f"If-Match: the experiment is at version {actual}, not {expected}. Someone has changed it: read it again."
        )
