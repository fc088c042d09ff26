"""The routes in the path of every page view.

FastAPI's machinery costs more than a whole decision, so `front.py` serves these itself.
They are also registered with FastAPI, which documents them from the same models.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from optimist.api.documentation import failures
from optimist.engine.engine import Engine
from optimist.errors import OptimistError
from optimist.schema.answers import Decision, Outcome, Results
from optimist.schema.fields import Strict
from optimist.schema.problems import parsed
from optimist.schema.requests import BatchRequest, ChooseRequest, RewardRequest

# Gives an answer or an `OptimistError`.
Handler = Callable[[Engine, Any], asyncio.Future[Any]]


@dataclass(frozen=True, slots=True)
class HotRoute:
    name: str
    request: type[BaseModel]
    answer: Any
    handler: Handler
    summary: str
    statuses: tuple[int, ...] = ()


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
    raise AssertionError("a request that was invalid as JSON is valid as Python")


ROUTES = {
    "/choose": HotRoute("choose", ChooseRequest, Decision, Engine.choose, "Choose an arm", (404, 429)),
    "/reward": HotRoute("reward", RewardRequest, Outcome, Engine.reward, "Reward a decision", (404, 410, 429)),
    "/choose/batch": HotRoute(
        "choose_batch",
        BatchRequest[ChooseRequest],
        Results[Decision],
        _batched(Engine.choose, ChooseRequest),
        "Choose many arms",
    ),
    "/reward/batch": HotRoute(
        "reward_batch",
        BatchRequest[RewardRequest],
        Results[Outcome],
        _batched(Engine.reward, RewardRequest),
        "Reward many decisions",
    ),
}


find_route = ROUTES.get


def documented() -> APIRouter:
    router = APIRouter(tags=["Decisions"])
    for path, route in ROUTES.items():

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
            responses=failures(413, *route.statuses),
        )
    return router
