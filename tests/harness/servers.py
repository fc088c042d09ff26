"""Starts real servers on loopback, and stops them again."""

import atexit
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import redis

ROOT = Path(__file__).parents[2]


def free_port() -> int:
    """A port that stays free until its server starts, and while that restarts.

    It lies below the range of outgoing connections. Holding its UDP twin keeps other test processes off it.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    atexit.register(claim.close)
    while True:
        address = ("127.0.0.1", 10_000 + secrets.randbelow(22_000))
        with suppress(OSError), socket.create_server(address):
            claim.bind(address)
            return address[1]


def redis_program() -> str:
    """`REDIS_SERVER` names another build to test against."""
    return os.environ.get("REDIS_SERVER") or shutil.which("redis-server") or "valkey-server"


def wait_for(condition: Callable[[], object], seconds: float = 30, what: str = "a condition") -> None:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.02)


class Server:
    """A process that listens on a port. It can be killed and started again."""

    def __init__(
        self, command: list[str], port: int, environment: dict[str, str] | None = None, folder: Path = ROOT
    ) -> None:
        self.command, self.port, self._folder = command, port, folder
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPTIMIST_")}
        self._environment = inherited | {"OPENBLAS_NUM_THREADS": "1"} | (environment or {})
        self._output = tempfile.TemporaryFile()  # noqa: SIM115

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        self._output.close()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.command, env=self._environment, cwd=self._folder, stdout=self._output, stderr=subprocess.STDOUT
        )
        wait_for(lambda: self.process.poll() is not None or self.is_ready(), 60, self.command[0])
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command} did not start:\n{self.output}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def is_ready(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    @property
    def output(self) -> str:
        file = self._output.fileno()  # whose offset is the process's too, and so must not move
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def connections(self) -> list:
        return psutil.Process(self.process.pid).net_connections()

    @property
    def resident_bytes(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss


class RedisServer(Server):
    """Durable as the service's own is."""

    def __init__(self, folder: Path, *options: str, port: int | None = None) -> None:
        port = port or free_port()
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(
            [redis_program(), "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder), *durable, *options],
            port,
        )
        self.url = f"redis://127.0.0.1:{port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)

    def __exit__(self, *_) -> None:
        self.client.close()
        super().__exit__()

    def is_ready(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.ConnectionError as error:
            return isinstance(error, redis.AuthenticationError)


class Service(Server):
    """`optimist serve`. Keyword arguments become its variables.

    A busy machine must not turn an exact count into fallbacks, so the deadline is long unless it is given.
    Its random choices are seeded.
    """

    def __init__(self, *options: str, environment: dict[str, str] | None = None, **settings: object) -> None:
        port = free_port()
        settings = {"deadline_ms": 20_000, "seed": 0} | settings
        environment = (environment or {}) | {f"OPTIMIST_{name.upper()}": str(value) for name, value in settings.items()}
        super().__init__([sys.executable, "-m", "optimist", "serve", "--port", str(port), *options], port, environment)
        self.url = f"http://127.0.0.1:{port}"
        key = str(settings.get("admin_key", "")).split(",")[0]
        self.http = httpx.Client(
            base_url=self.url, timeout=60, trust_env=False, headers={"X-API-Key": key} if key else {}
        )

    def __exit__(self, *_) -> None:
        self.http.close()
        super().__exit__()

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success
        return False


@contextmanager
def fresh_redis() -> Iterator[RedisServer]:
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        yield server
