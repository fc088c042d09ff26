"""Calls a running service on behalf of a command."""

import os
import re
from typing import Annotated, Any
from urllib.parse import quote

import httpx
from typer import Argument, Option

from optimist.errors import InputError

LOCAL = "http://127.0.0.1:8000"
Url = Annotated[str, Option(envvar="OPTIMIST_URL", help="The service. Its key is read from OPTIMIST_ADMIN_KEY.")]
Experiment = Annotated[str, Argument(help="The experiment's name.")]


class ServiceError(InputError):
    """An error that the service answered with."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Remote:
    """The service that a command talks to."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError("--url or OPTIMIST_URL: it must start with http:// or https://.")
        keys = os.environ.get("OPTIMIST_ADMIN_KEY") or os.environ.get("OPTIMIST_READ_KEY") or ""
        key = keys.split(",")[0].strip()
        self._url = url.rstrip("/")
        self._http = httpx.Client(headers={"X-API-Key": key} if key else {}, timeout=120, trust_env=not _is_local(url))

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Make a request, and raise unless it succeeds."""
        try:
            response = self._http.request(method, self._url + path, **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(
                f"The service at {self._url.rpartition('@')[2]} cannot be reached ({type(error).__name__}). "
                "Start it, or set --url or OPTIMIST_URL."
            ) from None
        response.stream = httpx.ByteStream(b"")  # httpx's own refers back to it, so large bodies would pile up
        if response.is_success:
            return response
        if response.status_code == 401:
            raise ServiceError(401, "The service wants a key. Set OPTIMIST_ADMIN_KEY to a valid one.")
        try:
            message = content_of(response)["error"]["message"]
        except TypeError, KeyError:
            raise _foreign(response) from None
        raise ServiceError(response.status_code, message)

    def call(self, method: str, path: str, body: object = None, version: int | None = None) -> Any:
        """Send JSON and return the answer's. With a `version`, the experiment must still be at it."""
        headers = {} if version is None else {"If-Match": f'"{version}"'}
        response = self.send(method, path, json=body, headers=headers)
        return None if response.status_code == 204 else content_of(response)


def _is_local(url: str) -> bool:
    """Say whether a URL is on loopback, which no proxy can reach."""
    return bool(re.match(r"https?://([^/]*@)?(localhost|127(\.\d+){3}|\[::1])(:|/|$)", url))


def content_of(response: httpx.Response) -> Any:
    """Return a response's JSON."""
    try:
        return response.json()
    except ValueError:
        raise _foreign(response) from None


def _foreign(response: httpx.Response) -> InputError:
    return InputError(f"Status {response.status_code} came from something other than Optimist. Check --url.")


def path_of(experiment: str) -> str:
    """Return an experiment's path."""
    return f"/experiments/{escaped(experiment)}"


def escaped(text: str) -> str:
    """Escape text as one part of a path. Left as they are, "." and ".." would lead to another route."""
    return quote(text, safe="").replace(".", "%2E")
