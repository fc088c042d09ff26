"""Routes that manage experiments."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from optimist.api.dependencies import NameInPath, TheEngine
from optimist.api.documentation import failures
from optimist.engine import admin
from optimist.experiment.config import Config
from optimist.experiment.summary import LinearStatistics, Summary

router = APIRouter(prefix="/experiments", tags=["Experiments"], responses=failures())


class Listing(BaseModel):
    experiments: list[Summary] = []
    unreadable: dict[str, str] = Field(default={}, description="What is wrong with each that cannot be shown.")


@router.get("")
async def list_experiments(engine: TheEngine) -> Listing:
    listing = Listing()
    async for name, summary in admin.view_all(engine, Summary.of):
        if isinstance(summary, Summary):
            listing.experiments.append(summary)
        else:
            listing.unreadable[name] = str(summary)
    return listing


@router.put("/{name}", responses={201: {"model": Summary, "description": "Created."}, **failures(404, 409, 413)})
async def put_experiment(name: NameInPath, config: Config, engine: TheEngine, response: Response) -> Summary:
    """Creates or updates an experiment, and is safe to repeat on every deploy. It never resets statistics."""
    if await admin.put(engine, name, config):
        response.status_code = 201
    return await admin.view(engine, name, Summary.of)


@router.get("/{name}", responses=failures(404))
async def get_experiment(name: NameInPath, engine: TheEngine) -> Summary:
    """Reflects every write that any replica has acknowledged."""
    return await admin.view(engine, name, Summary.of)


@router.delete("/{name}", status_code=204, responses=failures(404))
async def delete_experiment(name: NameInPath, engine: TheEngine) -> None:
    """Removes every key of the experiment. Its decision ids become void."""
    await admin.delete(engine, name)


@router.get("/{name}/model", response_model_exclude_none=True, responses=failures(404, 409))
async def get_model(name: NameInPath, engine: TheEngine) -> LinearStatistics:
    """A linear experiment's Σ, its inverse, b and θ̂."""
    return await admin.view(engine, name, LinearStatistics.of)
