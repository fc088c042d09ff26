"""Reads a Redis URL. No error here repeats it, since it may hold a password."""

import ssl
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import Connection, parse_url

from optimist.errors import StartupError

Host = tuple[str, int]  # a Unix socket is its path and 0

_FORMS = (
    "The Redis URL is not valid. Its forms are redis://[user:password@]host[:port][/db], the same with several hosts "
    "of a Cluster, and redis+sentinel://host[:port],…/primary[/db]. Use rediss for TLS. Percent-encode the password. "
    "A socket is unix:///path. Options after `?` are those of one redis-py connection, and not of its pool."
)


@dataclass(frozen=True)
class Address:
    """The hosts in a Redis URL, and the options to connect with."""

    hosts: list[Host]
    options: dict[str, Any]  # for each connection, as redis-py takes them
    primary: str | None = None  # its name, if the hosts are Sentinels
    sentinel_options: dict[str, Any] | None = None

    @classmethod
    def parse(cls, url: str) -> Self:
        """Read a URL, or raise `StartupError`."""
        try:
            address = cls._parse(url)
            options = address.options.copy()
            options.pop("connection_class", Connection)(**options)  # refuses unknown options, and connects to nothing
        except ValueError, TypeError, KeyError:
            raise StartupError(_FORMS) from None
        return address

    @classmethod
    def _parse(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        scheme, _, kind = scheme.partition("+")
        if scheme == "unix":
            options = dict(parse_url(url))
            return cls([(str(options.pop("path")), 0)], options)
        if kind not in ("", "cluster", "sentinel"):
            raise ValueError(kind)

        parts = urlsplit(f"{scheme}://{rest}")
        credentials, at, hosts = parts.netloc.rpartition("@")
        primary, _, database = parts.path[1:].partition("/") if kind == "sentinel" else (None, "", parts.path[1:])
        if primary == "" or not (database or "0").isdigit():
            raise ValueError("path")
        options = dict(parse_url(parts._replace(netloc=f"{credentials}{at}host", path=f"/{database}").geturl()))
        del options["host"]
        if "ssl_ca_certs" in options:  # many private authorities lack extensions that the strict checks ask for
            options.setdefault("ssl_exclude_verify_flags", [ssl.VERIFY_X509_STRICT])
        found = [urlsplit(f"//{host}") for host in hosts.split(",")]
        listed = [(host.hostname or "localhost", host.port or (26379 if primary else 6379)) for host in found]
        if not primary:
            return cls(listed, options)
        own = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        return cls(listed, options, unquote(primary), options | own | {"db": 0})
