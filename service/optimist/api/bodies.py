"""Has large request bodies parsed and validated on a thread, so that decisions go on meanwhile."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from optimist.api.middleware import LARGE_BODY
from optimist.schema.validation import adapter, invalid


class _ParsedRequest(Request):
    """A request whose JSON has been read already. If that is a model, FastAPI takes it as it is."""

    def __init__(self, request: Request, body: bytes, content: object) -> None:
        super().__init__(request.scope, request.receive)
        self._raw, self._content = body, content

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> object:
        return self._content


class LargeBodyRoute(APIRoute):
    """A route whose body may be large."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_any_size(request: Request) -> Response:
            if self.body_field:
                body, model = await request.body(), self.body_field.field_info.annotation
                with suppress(
                    msgspec.DecodeError, ValueError, RecursionError
                ):  # FastAPI then says what is wrong with the JSON
                    is_large = len(body) >= LARGE_BODY
                    content = (
                        await asyncio.to_thread(_validated, model, body) if is_large else msgspec.json.decode(body)
                    )
                    request = _ParsedRequest(request, body, content)
            return await handle(request)

        return handle_any_size


def _validated(model: Any, body: bytes) -> object:
    # Each call of the hook lets another thread run.
    content = json.loads(body, object_hook=lambda fields: fields)
    try:
        return adapter(model).validate_python(content)
    except ValidationError as error:
        raise invalid(error.errors(include_url=False, include_input=False)) from None
