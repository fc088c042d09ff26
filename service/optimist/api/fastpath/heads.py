"""Recognises the head of an ordinary request to a decision route."""

import re
from collections.abc import Callable
from operator import itemgetter
from string import ascii_letters, digits
from typing import NamedTuple

from optimist import limits
from optimist.api.access import Headers
from optimist.api.fastpath.route import DecisionRoute

MAX_HEADS, MAX_HEAD_BYTES = 1_024, 16_384

# Stricter than RFC 9112, so that no other parser could read it differently. Anything else is left to uvicorn.
_match_head = re.compile(rb"POST (/[\w./-]+)(?:\?[\w=&.-]*+)? HTTP/1\.1(?:\r\n[\w-]++:[\t -~]*+)++").fullmatch

# The headers that frame a request, and those that `Access` reads.
_READ_HEADERS = frozenset(
    b"content-length connection transfer-encoding content-encoding expect authorization "
    b"x-api-key ocp-apim-subscription-key host origin sec-fetch-site".split()
)
_find_headers = re.compile(rb"\n([^:]+):([^\r]*)").finditer

# A head's shape is its bytes with every letter and digit made the same. In heads of one shape the values lie at the
# same places, and are either all ordinary or none.
_TO_SHAPE = bytes.maketrans((ascii_letters + digits).encode(), b"0" * len(ascii_letters + digits))

# Returns the route at a path, and the path without any prefix, if a request with those headers may use it.
RouteFor = Callable[[str, Headers], tuple[DecisionRoute, str] | None]


class Head(NamedTuple):
    """What is needed to serve a request."""

    route: DecisionRoute
    path: str
    body_size: int


class KnownHeads:
    """The heads that have been admitted. A client's differ only in headers that do not matter, such as a trace's."""

    def __init__(self) -> None:
        self._heads: dict[object, Head] = {}  # by all their bytes but the values that do not matter
        self._keys: dict[bytes, Callable[[bytes], object]] = {}  # by shape: what cuts those values out

    def find(self, head: bytes, route_for: RouteFor) -> Head | None:
        """Return what a head asks for, if it is ordinary and its caller is admitted."""
        shape = head.translate(_TO_SHAPE)
        if (key_of := self._keys.get(shape)) and (known := self._heads.get(key_of(head))):
            return known
        if len(head) > MAX_HEAD_BYTES or not (match := _match_head(head)):
            return None
        headers, bounds = [], [0]
        for header in _find_headers(head):
            if (name := header[1].lower()) in _READ_HEADERS:
                headers.append((name, header[2].strip()))
            else:
                bounds += header.span(2)
        if known := _admitted(match[1].decode(), headers, route_for):
            if max(len(self._heads), len(self._keys)) >= MAX_HEADS:
                self._heads, self._keys = {}, {}
            key_of = self._keys[shape] = itemgetter(*map(slice, bounds[::2], [*bounds[1::2], None], strict=True))
            self._heads[key_of(head)] = known
        return known


def _admitted(path: str, headers: list[tuple[bytes, bytes]], route_for: RouteFor) -> Head | None:
    values = dict(headers)
    if len(values) < len(headers) or values.keys() & {b"transfer-encoding", b"content-encoding", b"expect"}:
        return None
    size = values.get(b"content-length", b"")
    if b"host" not in values or not size.isdigit() or len(size) > 10 or not 0 < int(size) <= limits.BODY_BYTES:
        return None
    routed = b"close" not in values.get(b"connection", b"").lower() and route_for(path, headers)
    return Head(*routed, int(size)) if routed else None
