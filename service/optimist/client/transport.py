"""Posts JSON within a deadline. Only requests that are safe to repeat may be given to it."""

import asyncio
import json
import random
from collections.abc import Callable, Mapping, Set
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import aiohttp

from optimist.client.proxies import proxy_for
from optimist.client.results import ClientError


def encode(request: Mapping[str, Any]) -> bytes:
    """Encode a request as JSON. Text that is not Unicode fails here, where it cannot spoil a batch."""
    try:
        return _ENCODER.encode(request).encode()
    except (TypeError, ValueError) as error:
        raise ClientError("invalid_request", f"It cannot be sent as JSON: {error}.") from None


def _plain(value: Any) -> Any:
    """Convert what apps often have at hand: NumPy's arrays and numbers, decimals, sets, UUIDs and dates."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return list(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat() if value.tzinfo is None else value.isoformat()
    if isinstance(value, Decimal | UUID | date):
        return float(value) if isinstance(value, Decimal) else str(value)
    raise TypeError(f"convert the {type(value).__name__} to a string or a number")


_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_plain)


class Transport:
    """The client's HTTP connections."""

    def __init__(self, url: str, key: str | None) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("The service's URL must start with http:// or https://.")
        if key and not (key.isascii() and key.isprintable()):
            raise ValueError("The key must be printable ASCII.")
        self._url = url.rstrip("/")
        # The key has a header of its own, because credentials in the URL take `Authorization`.
        self._headers = {"Content-Type": "application/json"} | ({"X-API-Key": key} if key else {})
        self._proxy = proxy_for(url)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        """Close the connections."""
        session, self._session = self._session, None
        if session:
            await session.close()

    async def post[Answer](self, path: str, body: bytes, deadline: float, read: Callable[[Any], Answer]) -> Answer:
        """Post a body, with retries until the deadline.

        `read` makes sense of a successful answer's JSON. Whatever goes wrong is a `ClientError`.
        """
        last = ClientError("timeout", "The service did not answer within the deadline.")
        pause = 0.0
        try:
            async with asyncio.timeout(deadline) as timeout:
                while True:
                    try:
                        return await self._attempt(path, body, read)
                    except ClientError as error:
                        last = error
                        if not error.is_retryable or asyncio.get_running_loop().time() + 4 * pause > (
                            timeout.when() or 0
                        ):
                            raise
                    await asyncio.sleep(pause * random.uniform(0.5, 1.5))
                    pause = min(3 * pause + 0.02, 1.0)
        except TimeoutError:
            raise last from None

    async def _attempt[Answer](self, path: str, body: bytes, read: Callable[[Any], Answer]) -> Answer:
        if not self._session:
            self._session = aiohttp.ClientSession(headers=self._headers, cookie_jar=aiohttp.DummyCookieJar())
        try:
            async with self._session.post(
                self._url + path, data=body, allow_redirects=False, proxy=self._proxy
            ) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ClientError("unreachable", f"The service cannot be reached ({type(error).__name__}).") from None
        try:
            answer = json.loads(content)
            if response.status == 200:
                return read(answer)
            raise ClientError.of(answer)
        except ValueError, TypeError, KeyError:
            raise ClientError(
                "bad_answer", f"Status {response.status} came from something other than Optimist."
            ) from None
