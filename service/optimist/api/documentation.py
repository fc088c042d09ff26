"""The parts of the OpenAPI document that routes share."""

from typing import Any

from fastapi import Security
from fastapi.security import APIKeyHeader, HTTPBearer

from optimist.schema.answers import Failure

DESCRIPTION = """\
Create an experiment, call `/choose` to get an arm, and `/reward` to say how it went.
Traffic shifts to what works. An answer is sent only once Redis has the write, and a reward counts exactly once.
"""

# These only describe the keys. `access.py` checks them, before FastAPI sees a request.
KEYS = [Security(HTTPBearer(auto_error=False)), Security(APIKeyHeader(name="X-API-Key", auto_error=False))]

_MEANINGS = {
    401: "The key is missing or unknown.",
    403: "The key may not do this or, with no keys set, the request came from a foreign web page.",
    404: "No such experiment or decision.",
    409: "That does not fit the experiment as it stands. The message says what to do.",
    410: "The reward window has closed.",
    412: "The experiment is no longer at the version in `If-Match`.",
    413: "The body is too large.",
    422: "The request is not valid. The message names the field and the fix, and nothing has changed.",
    429: "Too many requests are waiting. Try again after `Retry-After` seconds.",
    503: "Redis cannot confirm it. Repeating is safe.",
}


def failures(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the given error responses, and those that any route can give."""
    return {
        status: {"model": Failure, "description": _MEANINGS[status]}
        for status in sorted({401, 403, 422, 503, *statuses})
    }
