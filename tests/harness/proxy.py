"""A TCP proxy in front of Redis that can lose or delay replies."""

import socket
import socketserver
import threading
import time
from contextlib import suppress

from optimist.store.scripts import assembled


class LossyProxy(socketserver.ThreadingTCPServer):
    """After `lose(n)`, the next n commits reach Redis, and their connections are cut in place of the reply."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, redis_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.redis_port = redis_port
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        self.lost = 0
        self.delay = 0.0  # seconds, for every reply
        self._signs: list[bytes] = []
        self._to_lose = 0
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()

    def lose(self, replies: int, script: str = "commit") -> None:
        self._signs = [text.encode() for text in assembled(script)]  # it is called by its source or by its digest
        self._to_lose = replies

    def should_lose(self, request: bytes, reply: bytes) -> bool:
        with self._lock:
            if not self._to_lose or not any(sign in request for sign in self._signs) or reply.startswith(b"-"):
                return False
            self._to_lose -= 1
            self.lost += 1
            return True


class _Relay(socketserver.BaseRequestHandler):
    server: LossyProxy

    def handle(self) -> None:
        self.asked = b""
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.redis_port)) as upstream:
            for side in (upstream, self.request):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._forward, args=(upstream,), daemon=True).start()
            while reply := upstream.recv(2**16):
                asked, self.asked = self.asked, b""
                if self.server.should_lose(asked, reply):
                    break
                time.sleep(self.server.delay)
                self.request.sendall(reply)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def _forward(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while request := self.request.recv(2**16):
                self.asked += request
                upstream.sendall(request)
            upstream.shutdown(socket.SHUT_RDWR)
