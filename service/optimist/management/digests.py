"""Makes each experiment's digest, and keeps those that are still current."""

import asyncio
import heapq
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib.metadata import version

from optimist.engine.engine import Engine
from optimist.errors import UnavailableError, UnknownExperimentError, UnreadableError
from optimist.exposition import Exposition
from optimist.management import automation
from optimist.models.model import Model
from optimist.reports import gauges
from optimist.reports.assessment import assess
from optimist.reports.summary import Listed
from optimist.store.digest import REFUSALS, Digest, Progress
from optimist.store.state import State
from optimist.store.store import Usage

RELEASE = version("optimist")
ALWAYS_LOADED, ALWAYS_FRESH = 50, 10  # of the experiments with the latest traffic
STEPS_A_WINDOW = 20  # while rewards can still come, a digest is made again this often


async def of_all(engine: Engine) -> dict[str, Digest | UnreadableError]:
    """Return every experiment's digest, with all acknowledged writes.

    Those of the latest are made anew, since their findings change by the second. Others are kept while current.
    """
    names = await engine.store.registry.names()
    progress, now = await engine.store.survey(names), time.time()
    fresh = latest(progress, ALWAYS_FRESH)

    def current(name: str) -> Digest | None:
        digest = None if name in fresh else engine.digests.get(name)
        return digest if digest and digest.is_current(progress.get(name), now) else None

    await fetch(engine, [name for name in names if name not in engine.queues and not current(name)])
    found: dict[str, Digest | UnreadableError] = {}
    for name in names:
        try:
            found[name] = current(name) or await make(engine, name)
        except UnreadableError as error:
            found[name] = error
        except UnknownExperimentError:
            continue
    return found


def latest(progress: dict[str, Progress], count: int) -> set[str]:
    """Return that many experiments with the latest traffic."""
    return set(heapq.nlargest(count, progress, key=progress.__getitem__))


async def fetch(engine: Engine, names: Iterable[str]) -> None:
    """Take up the digests that Redis has of these experiments."""
    engine.digests.update(await _stored(engine, names))


async def stand_in(engine: Engine, names: Iterable[str]) -> set[str]:
    """Give experiments a digest that has only their definition, to fall back on. Returns those that got one."""
    definitions = await engine.store.saved_definitions(names)
    engine.digests.update({name: Digest.of_definition(each) for name, each in definitions.items()})
    return set(definitions)


async def keep_stored(engine: Engine, name: str, progress: Progress) -> None:
    """Take up the digest that Redis has of an experiment or, if that is out of date, make one and store it."""
    stored = (await _stored(engine, [name])).get(name)
    if stored and stored.is_current(progress, time.time()):
        engine.digests[name] = stored
        return
    digest = engine.digests.get(name)
    if not (digest and digest.is_current(progress, time.time())):
        digest = await make(engine, name)
    with suppress(UnavailableError):  # a full Redis can do without it
        await engine.store.save_digest(name, digest)


async def _stored(engine: Engine, names: Iterable[str]) -> dict[str, Digest]:
    return {name: each for name, each in (await engine.store.digests(names)).items() if each.release == RELEASE}


async def make(engine: Engine, name: str) -> Digest:
    """Make an experiment's digest from its model."""
    usage = await engine.store.usage(name)
    digest = engine.digests[name] = await engine.read(name, partial(_digest, engine, usage))
    await asyncio.sleep(0)
    return digest


def _digest(engine: Engine, usage: Usage, state: State) -> Digest:
    model, now, outcomes = state.model, engine.now(state.name), usage.outcomes
    assessment, exposition = assess(model, now, outcomes), Exposition(gauges.FAMILIES)
    own: list[gauges.Sample] = [("stored_bytes", {}, usage.bytes_held), ("experiment_readable", {}, 1)]
    for family, labels, value in [*gauges.samples_of(model, now, assessment, outcomes), *own]:
        exposition.add(family, {"experiment": state.name, **labels}, value)
    listed = Listed.assessed(state.name, model, assessment)
    return Digest(
        release=RELEASE,
        head=state.position,
        revision=state.revision,
        refused=sum(getattr(outcomes, name) for name in REFUSALS),
        expires=time.time() + _lifetime(model, now),
        is_automated=automation.is_pending(model.definition),
        definition=model.definition.model_dump_json().encode(),
        means={name: arm.mean for name, arm in listed.arms.items() if arm.mean is not None},
        listing=listed.model_dump_json().encode(),
        samples={family: lines for family, (_, lines) in exposition.rendered().items() if lines},
    )


def _lifetime(model: Model, now: float) -> float:
    """Return for how many seconds an experiment without traffic will look the same."""
    config = model.config
    kept_s = max(config.retention_s or 0, 2 * config.reward.window_s)
    if not model.started:
        return math.inf
    return config.reward.window_s / STEPS_A_WINDOW if now < model.history.ends.max(initial=0) + 2 * kept_s else 86_400
