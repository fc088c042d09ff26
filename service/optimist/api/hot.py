"""The routes in the path of every page view. `front.py` serves them, and FastAPI documents them."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from optimist.api import ofrep
from optimist.api.route import Handler, HotRoute
from optimist.engine.engine import Engine
from optimist.errors import InvalidRequestError, OptimistError
from optimist.schema.answers import Decision, Outcome, Results
from optimist.schema.fields import Strict
from optimist.schema.problems import parsed
from optimist.schema.requests import BatchRequest, ChooseRequest, ExposeRequest, RewardRequest


def _batched(handler: Handler, item: type[BaseModel]) -> Handler:
    async def handle(engine: Engine, batch: BatchRequest[Strict]) -> Results[Any]:
        pending = [handler(engine, request) if isinstance(request, item) else None for request in batch.requests]
        results = [
            await answer if answer else _why_invalid(item, request)
            for answer, request in zip(pending, batch.requests, strict=True)
        ]
        return {"results": [result.body() if isinstance(result, OptimistError) else result for result in results]}

    return lambda engine, batch: asyncio.ensure_future(handle(engine, batch))


def _why_invalid(model: type[BaseModel], request: Any) -> OptimistError:
    try:
        parsed(model, request)
    except OptimistError as error:
        return error
    return InvalidRequestError("body: a key appears twice in this request.")


def _with_batch(route: HotRoute) -> dict[str, HotRoute]:
    generic: Any = BatchRequest, Results
    batch = HotRoute(
        f"{route.name}_batch",
        f"{route.summary}, many at once",
        generic[0][route.request],
        generic[1][route.answer],
        _batched(route.handler, route.request),
    )
    return {f"/{route.name}": route, f"/{route.name}/batch": batch}


ROUTES = {
    **_with_batch(HotRoute("choose", "Choose an arm", ChooseRequest, Decision, Engine.choose, (404, 429))),
    **_with_batch(HotRoute("reward", "Reward a decision", RewardRequest, Outcome, Engine.report, (404, 410, 429))),
    **_with_batch(
        HotRoute("expose", "Count a deferred decision", ExposeRequest, Outcome, Engine.report, (404, 410, 429))
    ),
    ofrep.PATH: ofrep.BULK,
}


def find_route(path: str) -> HotRoute | None:
    return ROUTES.get(path) or (ofrep.SINGLE if path.startswith(ofrep.PREFIX) else None)


def documented() -> APIRouter:
    router = APIRouter(tags=["Decisions"])
    for path, route in (ROUTES | {ofrep.PREFIX + "{key}": ofrep.SINGLE}).items():

        def endpoint(body: Any) -> None:
            raise AssertionError("the front serves this route")

        endpoint.__annotations__["body"] = route.request
        router.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            name=route.name,
            summary=route.summary,
            response_model=route.answer,
            responses=route.responses(),
            openapi_extra={"parameters": [ofrep.KEY_PARAMETER]} if route is ofrep.SINGLE else None,
        )
    return router
