"""The shortcut past ASGI must be invisible, however a client frames its requests."""

import gzip
import http.client
import json
import socket
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.harness.caller import Caller
from tests.harness.helpers import refusal
from tests.harness.servers import Service


def request(name, headers=b"", version=b"1.1"):
    body = json.dumps({"experiment": name}).encode()
    return b"POST /choose HTTP/%b\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n%b" % (
        version,
        headers,
        len(body),
        body,
    )


class Connection:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=10)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def answer(self):
        status = int(self.file.readline().split()[1])
        body = self.file.read(int(http.client.parse_headers(self.file).get("content-length", 0)))
        return status, body


@pytest.fixture
def connection(service):
    connection = Connection(service.port)
    with connection.socket, connection.file:
        yield connection


@pytest.mark.parametrize("together", [True, False])
def test_pipelined_requests_are_answered_in_order(new_experiment, connection, together):
    one, two = new_experiment().put(arms=["one"]), new_experiment().put(arms=["two"])
    health = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    requests = [request(one.name), health, request(two.name), request("none")] * 10
    for data in [b"".join(requests)] if together else requests:
        connection.socket.sendall(data)
    for expected in [b'"one"', b'"ok"', b'"two"', b"unknown_experiment"] * 10:
        assert expected in connection.answer()[1]


def test_a_request_may_arrive_in_pieces(experiment, connection):
    data = request(experiment.put(arms=["a"]).name)
    for cut in (3, 14, 40, len(data) - 5, len(data)):
        connection.socket.sendall(data[:cut])
        time.sleep(0.01)
        connection.socket.sendall(data[cut:])
        assert connection.answer()[0] == 200
    assert experiment.get()["decisions"] == 5


def test_a_body_that_looks_like_a_request_is_only_a_body(experiment, connection):
    inner = request(experiment.put(arms=["a"]).name)
    connection.socket.sendall(b"POST /reward HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(inner))
    time.sleep(0.02)
    connection.socket.sendall(inner)
    assert connection.answer()[0] == 422
    assert experiment.get()["decisions"] == 0


@pytest.mark.parametrize("options", [{"headers": b"Connection: close\r\n"}, {"version": b"1.0"}])
def test_a_connection_closes_when_the_client_expects_it(experiment, connection, options):
    connection.socket.sendall(request(experiment.put(arms=["a"]).name, **options))
    assert connection.answer()[0] == 200
    assert connection.file.read() == b""


def test_broken_http_is_a_400(connection):
    connection.socket.sendall(b"POST /choose HTTP/1.1\r\nContent-Length: x\r\n\r\n")
    assert connection.answer()[0] == 400


def test_a_request_without_a_host_is_a_400_though_it_is_otherwise_ordinary(experiment, connection):
    connection.socket.sendall(request(experiment.put(arms=["a"]).name).replace(b"Host: localhost\r\n", b""))
    assert connection.answer()[0] == 400


def test_a_body_may_follow_its_head_in_pieces_with_the_next_request_behind_it(experiment, connection):
    data = request(experiment.put(arms=["a"]).name, b"traceparent: 00-1\r\n")
    body_starts = data.index(b"{")
    for piece in (data[:body_starts], data[body_starts:-3], data[-3:] + data + data[:9], data[9:]):
        connection.socket.sendall(piece)
        time.sleep(0.01)
    assert [connection.answer()[0] for _ in range(3)] == [200] * 3
    assert experiment.get()["decisions"] == 3


@pytest.mark.parametrize(
    ("header", "status"),
    [
        (b"traceparent: 00-2\r\n", 200),
        (b"Origin: https://example.com\r\n", 403),
        (b"Content-Length: 3\r\n", 400),
        (b"Transfer-Encoding: chunked\r\n", 400),
        (b"Transfer-Encoding : chunked\r\n", 400),
        (b"Note: x\nTransfer-Encoding: chunked\r\n", 400),
    ],
)
def test_a_head_is_not_taken_for_a_known_one_that_it_resembles(experiment, connection, header, status):
    for each, expected in ((b"traceparent: 00-1\r\n", 200), (header, status)):
        connection.socket.sendall(request(experiment.put(arms=["a"]).name, each))
        assert connection.answer()[0] == expected


def test_heads_that_differ_only_in_letters_and_digits_are_each_checked(own_redis):
    with Service(redis_url=own_redis.url, admin_key="right-key") as service:
        Caller(service.http, "e").put(arms=["a"])
        for headers, status in [
            (b"X-API-Key: right-key\r\nX-Any-One: wrong-key\r\n", 200),
            (b"X-API-Key: right-key\r\nX-Any-One: other-one\r\n", 200),
            (b"X-API-Key: wrong-key\r\nX-Any-One: right-key\r\n", 401),
            (b"X-Any-One: right-key\r\nX-API-Key: wrong-key\r\n", 401),
            (b"X-Any-One: wrong-key\r\nX-API-Key: right-key\r\n", 200),
            (b"X-API-Key: wrong-key\r\nX-API-Kez: right-key\r\n", 401),
            (b"X-API-Key: right-key\r\nX-Any-One: wrong-key\r\n", 200),
        ]:
            connection = Connection(service.port)
            with connection.socket, connection.file:
                connection.socket.sendall(request("e", headers))
                assert connection.answer()[0] == status


UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAMAAABk\r\nUpgrade: h2c\r\n"


@pytest.mark.parametrize("cut", [0, 20, -5])
def test_an_offer_to_upgrade_is_ignored_on_both_paths(experiment, connection, cut):
    put = b'PUT %b HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: 15\r\n\r\n{"arms": ["a"]}' % (
        experiment.path.encode(),
        UPGRADE,
    )
    choose = request(experiment.name, UPGRADE)
    for data, statuses in [(put, [201]), (choose, [200]), (choose + put + choose, [200] * 3)]:
        for piece in (data[:cut], data[cut:]):
            connection.socket.sendall(piece)
            time.sleep(0.01)
        assert [connection.answer()[0] for _ in statuses] == statuses
    assert experiment.get()["decisions"] == 3


@pytest.mark.parametrize(("size", "status"), [(40_000, 200), (70_000, 431), (40_000_000, 431)])
def test_headers_have_a_limit(experiment, connection, size, status):
    connection.socket.sendall(request(experiment.put(arms=["a"]).name, b"Cookie: %b\r\n" % (b"x" * size)))
    assert connection.answer()[0] == status
    assert experiment.get()["decisions"] == (status == 200)


@pytest.mark.parametrize("path", ["/choose", "/experiments/hero/import"])
def test_a_compressed_body_is_refused_by_name(service, path):
    answer = service.http.post(path, content=gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"})
    assert "Content-Encoding" in refusal(answer, 415)


def test_silent_and_half_sent_connections_time_out_but_idle_ones_stay(own_redis):
    with Service(redis_url=own_redis.url, request_timeout_s=1) as service, ExitStack() as stack:
        data = request(Caller(service.http, "hero").put(arms=["a"]).name)
        idle, *stalled = connections = [Connection(service.port) for _ in range(6)]
        for each, sent in zip(
            connections, [data, b"", b"\r\n", data[:20], data[:-5], b"PUT" + data[4:-5]], strict=True
        ):
            stack.enter_context(each.socket), stack.enter_context(each.file)
            each.socket.sendall(sent)
        assert idle.answer()[0] == 200
        for each in stalled:
            with suppress(ConnectionResetError):
                assert each.file.read() == b""
        idle.socket.sendall(data)
        assert idle.answer()[0] == 200


def test_more_silent_connections_than_it_has_files_keep_no_caller_out(tmp_path):
    service = Service(data_dir=tmp_path, request_timeout_s=600)
    service.command = ["sh", "-c", 'ulimit -n 400 && exec "$@"', "sh", *service.command]
    with service, ExitStack() as stack:
        Caller(service.http, "hero").put(arms=["a"])
        for _ in range(500):
            stack.enter_context(socket.create_connection(("127.0.0.1", service.port)))
        assert (
            httpx.post(f"{service.url}/choose", json={"experiment": "hero"}, trust_env=False).json()["reason"]
            == "policy"
        )


def test_a_path_prefix_works_on_both_paths(own_redis):
    with Service(redis_url=own_redis.url, path_prefix="/bandits/") as service:
        assert service.http.put("/bandits/experiments/hero", json={"arms": ["a"]}).status_code == 201
        for path, headers in [("/bandits/choose", {}), ("/bandits/choose", {"Connection": "close"}), ("/choose", {})]:
            assert service.http.post(path, json={"experiment": "hero"}, headers=headers).json()["arm"] == "a"
        assert service.http.get("/bandits", follow_redirects=True).url.path == "/bandits/"


def test_a_decision_id_that_could_not_be_a_key_is_unknown(service):
    refusal(service.http.post("/reward", json={"decision_id": "}x." + "0" * 50}), 404)
