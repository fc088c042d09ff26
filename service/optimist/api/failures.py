"""Gives every failure inside FastAPI the same form as those of the decision routes."""

from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.routing import Match

from optimist.api.middleware import extra_headers
from optimist.errors import InternalError, InvalidRequestError, MethodNotAllowedError, NotFoundError, OptimistError
from optimist.schema.validation import invalid


async def _refuse(request: Request, error: OptimistError) -> JSONResponse:
    response = JSONResponse(error.body(), error.status)
    response.raw_headers += extra_headers(error.status)
    return response


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    # FastAPI starts each path with "body", "path" or "query", and gives a position for broken JSON.
    problems = [
        {**problem, "loc": () if problem["type"] == "json_invalid" else problem["loc"][1:]}
        for problem in error.errors()
    ]
    return await _refuse(request, invalid(problems))


async def _unrouted(request: Request, error: HTTPException) -> JSONResponse:
    if error.status_code == 404:
        return await _refuse(request, NotFoundError("No such route. /docs lists them."))
    if error.status_code != 405:
        return await _refuse(request, InvalidRequestError("body: it cannot be read as JSON."))
    allowed = ", ".join(
        method
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        if any(route.matches({**request.scope, "method": method})[0] is Match.FULL for route in request.app.routes)
    )
    response = await _refuse(request, MethodNotAllowedError(f"This route takes {allowed}."))
    response.headers["allow"] = allowed
    return response


async def _crashed(request: Request, error: Exception) -> JSONResponse:
    return await _refuse(request, InternalError())


HANDLERS: dict[Any, Any] = {
    OptimistError: _refuse,
    RequestValidationError: _invalid,
    HTTPException: _unrouted,
    Exception: _crashed,
}
