"""Routes for load balancers, Prometheus, and callers that check their key."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from optimist.api.dependencies import Admin, TheEngine
from optimist.api.documentation import failures
from optimist.api.routes.decisions import ROUTE_NAMES
from optimist.api.scrape import scrape
from optimist.errors import UnavailableError
from optimist.metrics import ReplicaMetrics
from optimist.store.checks import check_writable

probes = APIRouter(tags=["Monitoring"])
guarded = APIRouter(tags=["Monitoring"])


class Health(BaseModel):
    """The answer of a health check that passed."""

    status: Literal["ok"] = "ok"


@probes.get("/healthz", summary="Is it alive?")
async def healthz() -> Health:
    """Succeeds while the process runs."""
    return Health()


@probes.get("/readyz", summary="Can it record decisions?", responses={503: failures()[503]})
async def readyz(engine: TheEngine) -> Health:
    """Succeeds while Redis would take a write."""
    await check_writable(engine.store.router)
    return Health()


@probes.get("/servingz", summary="Can it answer choices?", responses={503: failures()[503]})
async def servingz(engine: TheEngine) -> Health:
    """Succeeds once the replica has loaded the experiments, and so can fall back on them. For load balancers."""
    if not engine.has_loaded:
        raise UnavailableError("This replica has yet to load the experiments.")
    return Health()


class Rights(BaseModel):
    """What the caller's key allows, beyond reading."""

    may_edit: bool


@guarded.get("/access", summary="What may this key do?", responses=failures())
async def get_access(admin: Admin) -> Rights:
    """Says whether the key is an admin key."""
    return Rights(may_edit=bool(admin))


@guarded.get("/metrics", response_class=PlainTextResponse, responses=failures())
async def get_metrics(request: Request, engine: TheEngine) -> Response:
    """Prometheus metrics. Those of experiments come from Redis, so every replica reports the same totals."""
    families = await scrape(engine, ReplicaMetrics.of_all_workers(request.app.state.runtime, ROUTE_NAMES))
    return StreamingResponse(families, media_type=CONTENT_TYPE_PLAIN_0_0_4)
