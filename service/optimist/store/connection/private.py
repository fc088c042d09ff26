"""The Redis that `optimist serve` runs for itself when it is given no URL."""

import ctypes
import fcntl
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from optimist.errors import StartupError
from optimist.store.connection.disk import Disk

logger = logging.getLogger(__name__)

_INSTALLERS = {
    "apt-get": "sudo apt-get install redis-server",
    "brew": "brew install redis",
    "dnf": "sudo dnf install valkey",
    "apk": "sudo apk add redis",
    "pacman": "sudo pacman -S valkey",
}
_LINK = "redis.sock"  # leads to the socket, whose own path has to be short
_PR_SET_PDEATHSIG = 1
MEMORY_SHARE = 0.4  # of the machine's or the container's. A rewrite of its files can double what Redis uses
TICK_S, MAX_RESTART_PAUSE_S = 0.1, 2.0
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@contextmanager
def private_redis(folder: Path, runtime: Path, max_memory: int | None) -> Iterator[str]:
    """Run a durable Redis on the files in `folder`, and yield its URL. It listens only on a socket in `runtime`."""
    program = _find_program()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        owner, holder = (folder / "optimist.lock").open("a"), (folder / "redis.lock").open("a")
        if holds_data(folder):
            (folder / "appendonlydir").chmod(0o700)
    except OSError as error:
        raise StartupError(f"The data folder {folder} cannot be used: {error.strerror}.") from None
    with owner, holder:
        server = _Server(program, folder.resolve(), runtime, max_memory or round(MEMORY_SHARE * _available_memory()))
        if not _lock(owner, timeout_s=2):
            raise StartupError(f"Another Optimist is using {folder}. Stop it, or choose another --data-dir.")
        if not _lock(holder, timeout_s=0):
            server.stop_orphan()
            if not _lock(holder, timeout_s=30):
                raise StartupError(f"A Redis from an earlier run is still using {folder}. Stop it first.")
        try:
            server.start(holder)
            (folder / _LINK).unlink(missing_ok=True)
            (folder / _LINK).symlink_to(server.socket)
            yield _url(server.socket)
        finally:
            server.stop()


def running_url(folder: Path) -> str | None:
    """Return the URL of the Redis that is running on `folder`, if one is."""
    path = (folder / _LINK).resolve()
    with socket.socket(socket.AF_UNIX) as probe:
        return _url(path) if path.is_socket() and probe.connect_ex(str(path)) == 0 else None


def holds_data(folder: Path) -> bool:
    """Say whether a private Redis has stored anything in a folder."""
    return (folder / "appendonlydir").is_dir()


def _url(path: Path) -> str:
    return f"unix://{quote(str(path))}"


class _Server:
    def __init__(self, program: str, folder: Path, runtime: Path, max_memory: int) -> None:
        self._program, self._folder, self.socket = program, folder, runtime / "redis.sock"
        self._disk, self._max_memory = Disk(folder, runtime), max_memory
        self._client: Any = redis.Redis(
            unix_socket_path=str(self.socket), retry=Retry(NoBackoff(), 0), protocol=2, socket_timeout=5
        )
        self._memory_limit = 0  # that Redis has now
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._changing = threading.Lock()

    @property
    def _wanted_limit(self) -> int:
        return 1 if self._disk.is_full else self._max_memory

    def start(self, holder: IO[str]) -> None:
        self._disk.check()
        process = self._spawn(holder)
        while process.poll() is None:
            # While it replays its files it answers LOADING, which is a kind of connection error.
            with suppress(redis.ConnectionError, redis.TimeoutError):
                self._client.ping()
                threading.Thread(target=self._supervise, args=(holder,), daemon=True).start()
                return
            time.sleep(0.02)
        raise StartupError(f"Redis stopped while starting. {self._folder / 'redis.log'} says why.")

    def stop(self) -> None:
        with self._changing:
            self._stopping.set()
        if self._process:
            self._process.terminate()
            self._process.wait()
        self._client.close()

    def stop_orphan(self) -> None:
        """Stop the Redis of a service that was killed. It holds the lock, so the id in its pid file is current."""
        with suppress(OSError, ValueError):
            os.kill(int((self._folder / "redis.pid").read_text()), signal.SIGTERM)

    def _supervise(self, holder: IO[str]) -> None:
        """Keep Redis running within its disk until it is stopped, whatever goes wrong meanwhile."""
        pause = TICK_S
        while not self._stopping.wait(pause):
            try:
                is_well = self._look_after(holder)
            except redis.ConnectionError, redis.TimeoutError:
                is_well = True  # it is starting, or has just exited
            except Exception:
                logger.exception("The private Redis could not be looked after. Trying again.")
                is_well = False
            pause = max(pause / 1.5, TICK_S) if is_well else min(2 * pause, MAX_RESTART_PAUSE_S)

    def _look_after(self, holder: IO[str]) -> bool:
        """Return whether Redis was running."""
        with self._changing:
            if self._stopping.is_set():
                return True
            self._disk.check()
            if self._process and (status := self._process.poll()) is not None:
                logger.error("The private Redis exited with status %s. Starting it again.", status)
                self._spawn(holder)
                return False
        if self._memory_limit != (wanted := self._wanted_limit):
            self._client.config_set("maxmemory", wanted)
            self._memory_limit = wanted
        if self._disk.is_full:
            self._disk.compact(self._client)
        return True

    def _spawn(self, holder: IO[str]) -> subprocess.Popen[bytes]:
        self._memory_limit = self._wanted_limit
        options = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory": str(self._memory_limit),
            "maxmemory-policy": "noeviction",
            "pidfile": "redis.pid",
            "logfile": "redis.log",
        }
        self._process = subprocess.Popen(
            [self._program, *(word for name, value in options.items() for word in (f"--{name}", value))],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            umask=0o077,
            pass_fds=[holder.fileno()],  # so the lock is held for as long as Redis lives
            start_new_session=True,  # so Ctrl-C reaches the service alone, which drains first
            preexec_fn=_end_with_parent(),
        )
        return self._process


def _end_with_parent() -> Callable[[], object] | None:
    """Have Linux stop Redis even if the service is killed. Elsewhere, the next start stops it."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _available_memory() -> int:
    """Return the memory of the machine, or of the container if that has less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _find_program() -> str:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return str(Path(program).absolute())
    command = next(
        (command for tool, command in _INSTALLERS.items() if shutil.which(tool)),
        "conda install -c conda-forge redis-server",
    )
    raise StartupError(f"Neither redis-server nor valkey-server is on PATH. Pass --redis-url, or run: {command}")


def _lock(file: IO[str], timeout_s: float) -> bool:
    give_up = time.monotonic() + timeout_s
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= give_up:
            return False
        time.sleep(0.05)
