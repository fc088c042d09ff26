"""A route that is served without FastAPI, whose machinery costs more than a whole decision."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from optimist.api.documentation import failures
from optimist.engine.engine import Engine
from optimist.errors import OptimistError

# The future's result is an answer or an `OptimistError`.
Handler = Callable[[Engine, Any], asyncio.Future[Any]]


@dataclass(frozen=True)
class HotRoute:
    name: str
    summary: str
    request: type[BaseModel]
    answer: Any
    handler: Handler
    statuses: tuple[int, ...] = ()

    def start(self, engine: Engine, path: str, body: bytes) -> asyncio.Future[Any]:
        return self.handler(engine, self.request.__pydantic_validator__.validate_json(body))

    def present(self, path: str, result: Any) -> tuple[int, object]:
        """The status and the JSON for a result."""
        return (result.status, result.body()) if isinstance(result, OptimistError) else (200, result)

    def responses(self) -> dict[int | str, dict[str, Any]]:
        return failures(413, *self.statuses)
