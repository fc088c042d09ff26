"""Creates, changes and deletes experiments."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from optimist.engine.engine import Engine
from optimist.errors import ConflictError, UnknownExperimentError, VersionMismatchError
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.experiments.differences import differences
from optimist.store.store import Authored

MAX_LINES, MAX_LINE_LENGTH = 20, 300  # of one entry in the history of changes


@dataclass(frozen=True, slots=True)
class Edit:
    """What an edit did, or would do."""

    config: Config  # as it is stored
    creates: bool = False
    restarts: Sequence[str] = ()  # in a dry run: the arms whose evidence would start again


async def put(engine: Engine, name: str, config: Config, by: str, version: int | None, dry_run: bool) -> Edit:
    """Make `config` the experiment's configuration, and create the experiment if need be."""
    while True:
        try:
            return await edit(engine, name, lambda definition: definition.completed(config), by, version, dry_run)
        except UnknownExperimentError:
            _check_version(0, version)
            definition = Definition.first(config)
            if dry_run or await engine.store.create(name, definition, Authored(by, "created")):
                return Edit(config, creates=True)


async def edit(
    engine: Engine,
    name: str,
    change: Callable[[Definition], Config],
    by: str,
    version: int | None,
    dry_run: bool = False,
) -> Edit:
    """Apply `change` to the latest definition: again if another edit gets in first, unless `version` forbids it."""
    while True:
        state = await engine.current(name)
        model, definition = state.model, state.model.definition
        revision, position = state.revision, state.position  # the state moves on at the next `await`
        _check_version(definition.version, version)
        config, summary = await asyncio.to_thread(_changed, definition, change)  # its values can take megabytes
        if summary is None:
            return Edit(config)
        authored = Authored(by, summary)
        try:
            revised = await asyncio.to_thread(definition.revised, config, model.learner.dimensions)
            stored = dry_run or await engine.store.define(name, revised, revision, change=authored)
        except ConflictError:
            if model.started:
                raise
            # There are no statistics to lose, unless a first decision gets in before this does.
            fresh = Definition.first(config, definition.version + 1)
            stored = dry_run or await engine.store.create(name, fresh, authored, replaces=position)
        if stored:
            return Edit(config, restarts=definition.revalued_by(config) if dry_run and model.started else ())


async def reset(engine: Engine, name: str, by: str, version: int | None) -> None:
    """Discard an experiment's evidence, and keep its configuration."""
    while True:
        state = await engine.current(name)
        definition = state.model.definition
        _check_version(definition.version, version)
        fresh, finish = Definition.first(definition.config, definition.version + 1), definition.config.finish
        if finish and finish.by and finish.by.timestamp() <= engine.now(name):  # it was meant for the earlier run
            fresh = fresh.model_copy(update={"automatic": [finish.key]})
        if await engine.store.create(name, fresh, Authored(by, "reset"), replaces=state.revision, is_reset=True):
            return


async def delete(engine: Engine, name: str) -> None:
    """Remove an experiment."""
    if not await engine.store.delete(name):
        raise UnknownExperimentError(name)


def _changed(definition: Definition, change: Callable[[Definition], Config]) -> tuple[Config, str | None]:
    """Return the changed configuration, and what has changed in words, or None if nothing has."""
    config = change(definition)
    is_same = config.model_dump_json() == definition.config.model_dump_json()
    return config, None if is_same else described(definition.config, config)


def described(old: Config, new: Config) -> str:
    """Say what an edit changes, in a line for each setting."""
    lines = list(differences(old.model_dump(mode="json"), new.model_dump(mode="json")))
    shown = [line if len(line) <= MAX_LINE_LENGTH else f"{line[:MAX_LINE_LENGTH]}…" for line in lines[:MAX_LINES]]
    return "\n".join(shown + [f"and {len(lines) - MAX_LINES:,} more"] * (len(lines) > MAX_LINES))


def _check_version(actual: int, expected: int | None) -> None:
    if expected not in (None, actual):
        raise VersionMismatchError(
            f"If-Match: the experiment is at version {actual}, not {expected}. Someone has changed it: read it again."
        )
