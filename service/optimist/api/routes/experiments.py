"""Routes that manage experiments."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from optimist.api.bodies import LargeBodyRoute
from optimist.api.dependencies import Admin, NameInPath, TheEngine, Version
from optimist.api.documentation import failures
from optimist.api.responses import LargeJson
from optimist.errors import ConflictError
from optimist.experiments.change import Change
from optimist.experiments.config import Config
from optimist.management import admin, digests, units
from optimist.reports.summary import Listed, Summary
from optimist.schema.fields import Parameters
from optimist.schema.statistics import LinearStatistics
from optimist.store.digest import Digest
from optimist.store.records import MICROSECONDS
from optimist.store.state import State

router = APIRouter(prefix="/experiments", tags=["Experiments"], responses=failures(), route_class=LargeBodyRoute)
unit_router = APIRouter(tags=["Units"], responses=failures(404))


class Erased(BaseModel):
    """Where a unit was erased."""

    experiments: list[str] = Field(description="Those that knew the unit.")


class UnitArm(BaseModel):
    """A unit's own arm, which a pin, a pause or `eligible` overrides only while it lasts."""

    arm: str


class Preview(Config):
    """What a `PUT` would store."""

    notes: list[str] = Field(
        default=[], exclude_if=lambda notes: not notes, description="What else it would do. Left out if nothing."
    )


class Entry(BaseModel):
    """One change to an experiment."""

    time: datetime
    by: str = Field(description="A fingerprint of the admin key, or the automatic action.")
    change: str = Field(description="A line for each setting that was added (+), removed (-) or changed (~).")


class Changes(BaseModel):
    """Every change to an experiment, oldest first."""

    changes: list[Entry]


class Listing(BaseModel):
    """Every experiment."""

    experiments: list[Listed] = []
    unreadable: dict[str, str] = Field(default={}, description="What is wrong with each that cannot be shown.")


@router.get("", response_model=Listing)
async def list_experiments(engine: TheEngine) -> Response:
    """Lists every experiment, with its totals and the gist of its report."""
    found = await digests.of_all(engine)
    listing = {
        "experiments": [orjson.Fragment(each.listing) for each in found.values() if isinstance(each, Digest)],
        "unreadable": {name: str(each) for name, each in found.items() if not isinstance(each, Digest)},
    }
    return Response(orjson.dumps(listing), media_type="application/json")


@router.put(
    "/{name}",
    response_model=Summary,
    responses={201: {"model": Summary, "description": "Created."}, **failures(404, 409, 412, 413)},
)
async def put_experiment(name: NameInPath, config: Config, by: Admin, version: Version, engine: TheEngine) -> Response:
    """Creates or updates an experiment, and is safe to repeat on every deploy.

    It leaves a pause or a pin alone unless it names that field. Only a new `value` for an arm discards evidence.
    """
    edit = await admin.put(engine, name, config, by, version, dry_run=False)
    return await engine.read(name, partial(_summary, 201 if edit.creates else 200))


@router.post("/{name}/preview", responses=failures(409, 412, 413))
async def preview_experiment(name: NameInPath, config: Config, version: Version, engine: TheEngine) -> Preview:
    """What a `PUT` of this would store, or the error that it would get. Nothing changes."""
    edit = await admin.put(engine, name, config, "", version, dry_run=True)
    notes = [
        f"The new value of {arm!r} restarts its evidence and its comparisons. Its totals stay." for arm in edit.restarts
    ]
    return Preview.model_construct(**dict(edit.config), notes=notes)


@router.patch("/{name}", response_model=Summary, responses=failures(404, 409, 412, 413))
async def change_experiment(
    name: NameInPath, change: Change, by: Admin, version: Version, engine: TheEngine
) -> Response:
    """Adds, drops, restores, pauses, resumes or pins arms, or sets `traffic` or `finish`."""
    await admin.edit(engine, name, change.applied_to, by, version)
    return await get_experiment(name, engine)


@router.post("/{name}/reset", response_model=Summary, responses=failures(404, 412))
async def reset_experiment(name: NameInPath, by: Admin, version: Version, engine: TheEngine) -> Response:
    """Keeps the configuration, and discards the statistics, the log and the units. Old decision ids become void."""
    await admin.reset(engine, name, by, version)
    return await get_experiment(name, engine)


@router.get("/{name}", response_model=Summary, responses=failures(404))
async def get_experiment(name: NameInPath, engine: TheEngine) -> Response:
    """An experiment's configuration and totals, with every write that any replica has acknowledged."""
    return await engine.read(name, partial(_summary, 200))


def _summary(status: int, state: State) -> Response:
    summary = Summary.of(state.name, state.model)
    headers = {"etag": f'"{summary.version}"', "cache-control": "no-store"}
    return Response(summary.model_dump_json(by_alias=True), status, headers, "application/json")


@router.get("/{name}/history", responses=failures(404))
async def get_history(name: NameInPath, engine: TheEngine) -> Changes:
    """Who changed what, over the experiment's whole life. A reset does not clear it."""
    changes = await engine.store.changes(name)
    return Changes(
        changes=[Entry(time=datetime.fromtimestamp(at / MICROSECONDS, UTC), **each._asdict()) for at, each in changes]
    )


@router.delete("/{name}", status_code=204, responses=failures(404))
async def delete_experiment(name: NameInPath, engine: TheEngine) -> None:
    """Removes every key of the experiment. Its decision ids become void."""
    await admin.delete(engine, name)


class ModelQuery(Parameters):
    """The parameters of a model's statistics."""

    matrices: bool = True


@router.get("/{name}/model", response_model=LinearStatistics, responses=failures(404, 409))
async def get_model(name: NameInPath, query: Annotated[ModelQuery, Query()], engine: TheEngine) -> Response:
    """A linear experiment's Σ, its inverse, b and θ̂, unless `matrices` is false, and each feature's importance."""
    if not (await engine.synced(name)).model.config.policy.works_with_features:
        raise ConflictError(f"{name!r} has no linear model. Its totals are at /experiments/{name}.")
    statistics = await engine.read(name, lambda state: state.model.learner.statistics())
    return LargeJson(statistics if query.matrices else statistics.model_copy(update={"arms": None, "shared": None}))


@unit_router.get("/experiments/{name}/units/{unit:path}")
async def get_unit(name: NameInPath, unit: str, engine: TheEngine) -> UnitArm:
    """The arm that a unit has. Asking counts nothing, and assigns nothing."""
    return UnitArm(arm=await units.arm_of(engine, name, unit))


@unit_router.delete("/units/{unit:path}")
async def erase_unit(unit: str, engine: TheEngine) -> Erased:
    """Forgets a unit's arm and decision in every experiment. The totals, which name no one, stay."""
    return Erased(experiments=await units.erase_everywhere(engine, unit))


@unit_router.delete("/experiments/{name}/units/{unit:path}")
async def erase_unit_in_experiment(name: NameInPath, unit: str, engine: TheEngine) -> Erased:
    """Forgets a unit's arm and decision in one experiment."""
    return Erased(experiments=[name] if await units.erase(engine, name, unit) else [])
