"""The edits that the service makes by itself: pausing an arm that breaks a guardrail, and `finish`.

Each is noted in the definition that it produces, and a definition is stored only on top of the one that it came from.
So an action happens once however many replicas find it due, and not again after a person has undone it.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from optimist.engine.engine import Engine
from optimist.experiments.change import Change
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.management.admin import described
from optimist.models.actions import identity
from optimist.models.model import Model
from optimist.reports.assessment import Assessment, assess
from optimist.reports.standing import Standing
from optimist.stats.events import RewardOutcomes
from optimist.store.state import State
from optimist.store.store import Authored

LOOKS_A_WINDOW, MAX_QUIET_S = 20, 60.0  # a report changes as reward windows close, even without traffic


class _Action(NamedTuple):
    key: str  # in `Definition.automatic`
    by: str
    change: Change | None  # None if a person has done something else first


def is_pending(definition: Definition) -> bool:
    """Say whether an experiment has an automatic action that may yet be due."""
    config = definition.config
    has_guardrail = any(metric.guardrail for metric in config.metrics.values())
    return has_guardrail or bool(config.finish and config.finish.key not in definition.automatic)


async def act(engine: Engine, name: str) -> float:
    """Take every action that is due, and return for how many seconds no other can be, unless there is traffic."""
    while True:
        outcomes = (await engine.store.usage(name)).outcomes
        if not (edit := await engine.read(name, partial(_next_edit, engine, outcomes))):
            return _quiet_s((await engine.synced(name)).model.config, engine.now(name))
        definition, revision, change = edit
        await engine.store.define(name, definition, revision, change=change)


def _quiet_s(config: Config, now: float) -> float:
    times = [each for each in (config.finish.not_before, config.finish.by) if each] if config.finish else []
    ahead = [each.timestamp() - now for each in times if each.timestamp() > now - 1]
    return min(config.reward.window_s / LOOKS_A_WINDOW, MAX_QUIET_S, *ahead)


def _next_edit(
    engine: Engine, outcomes: RewardOutcomes, state: State
) -> tuple[Definition, int, Authored | None] | None:
    model, definition, now = state.model, state.model.definition, engine.now(state.name)
    assessment = assess(model, now, outcomes)
    for action in (*_pauses(model, assessment.standing), *_launches(model, assessment, now)):
        if action.key not in definition.automatic:
            revised, change = definition, None
            if action.change:
                revised = definition.revised(action.change.applied_to(definition), model.learner.dimensions)
                change = Authored(action.by, described(definition.config, revised.config))
            return revised.model_copy(update={"automatic": [*definition.automatic, action.key]}), state.revision, change
    return None


def _pauses(model: Model, standing: Standing) -> Iterator[_Action]:
    served = {arm.id for arm in model.config.arms if not arm.paused}
    for metric in model.config.metrics:
        for arm in standing.breaking(metric):
            key, by = f"guardrail {identity(arm, model.definition)}", f"the guardrail on {metric}"
            if arm not in served:
                yield _Action(key, by, None)
            elif arm != model.pinned and len(served) > 1:
                yield _Action(key, by, Change(pause=[arm]))


def _launches(model: Model, assessment: Assessment, now: float) -> Iterator[_Action]:
    config, finish = model.config, model.config.finish
    if not finish or (finish.not_before and now < finish.not_before.timestamp()):
        return
    recommended = assessment.standing.recommended if assessment.is_final else None
    is_last_chance = finish.by is not None and now >= finish.by.timestamp()
    arm = None
    if is_last_chance:
        arm = recommended or config.default_arm
    elif finish.when == "recommended" or (finish.when == "winner" and assessment.standing.winner):
        arm = recommended
    can_pin = not config.pinned and arm in {each.id for each in config.arms if not each.paused}
    if can_pin or is_last_chance or (arm and config.pinned):
        yield _Action(finish.key, "finish", Change(pinned=arm) if can_pin else None)
