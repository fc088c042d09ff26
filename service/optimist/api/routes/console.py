"""Serves the console's files. They hold no data, so they need no key."""

from importlib.resources import files

from fastapi import APIRouter, Response

from optimist.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_FOLDER = files("optimist") / "console"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILES = {file.name: file for file in _FOLDER.iterdir() if file.name.rpartition(".")[2] in _TYPES}
_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


@router.get("/")
async def page() -> Response:
    """Serve the console's page."""
    return await asset("index.html")


@router.get("/console/{name}")
async def asset(name: str) -> Response:
    """Serve one of the console's files."""
    if name not in _FILES:
        raise NotFoundError("The console has no such file.")
    return Response(_FILES[name].read_bytes(), media_type=_TYPES[name.rpartition(".")[2]], headers=_HEADERS)
