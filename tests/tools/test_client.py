import asyncio
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from optimist.client import AsyncClient, Client, ClientError
from optimist.client.testing import FakeAsyncClient
from tests.harness.caller import Caller
from tests.harness.helpers import at_once, command, total
from tests.harness.servers import ROOT, Service, free_port


@pytest.fixture
def errors():
    return []


@pytest.fixture
def client(service, errors):
    with Client(service.url, deadline=10, reward_deadline=10, on_error=errors.append) as client:
        yield client


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )


def test_importing_it_loads_none_of_the_server():
    loaded = python("import sys, optimist.client; print(*sys.modules)").stdout.split()
    assert not {"fastapi", "numpy", "pydantic", "redis", "uvicorn", "prometheus_client", "rich"} & set(loaded)


def test_it_chooses_exposes_and_rewards_from_many_threads(experiment, client, errors):
    experiment.put(arms=[{"id": "a", "value": 1}, {"id": "b", "value": 1}], policy="linucb")
    decisions = at_once(
        lambda n: client.choose(experiment.name, default="z", unit=uuid.uuid4(), context=np.ones(2), top=2, defer=True),
        range(20),
    )
    assert {(decision.value, decision.reason) for decision in decisions} == {(1, "policy")}
    assert client.expose(decisions[0]).status == "applied"
    assert [
        client.reward(target).status for target in (decisions[1].ranking[1], decisions[2].decision_id, decisions[2])
    ] == ["applied", "applied", "duplicate"]
    assert (experiment.get()["decisions"], errors) == (3, [])


def test_a_named_feature_that_is_nan_counts_as_missing(experiment, client):
    experiment.put(arms=["a"], policy="linucb")
    assert client.choose(experiment.name, default="z", context={"age": np.float32("nan"), "cart": 3}).arm == "a"
    assert experiment.get("/log")["context"] == {"age": None, "cart": 3}


def test_nan_in_an_actions_features_counts_as_missing_too(experiment, client):
    actions = [{"id": "x", "features": {"price": Decimal("sNaN"), "stock": float("nan"), "kind": "book"}}]
    assert client.choose(experiment.put(policy="linucb").name, default="z", actions=actions).arm == "x"


def test_a_reward_takes_the_apis_field_names_and_reports_a_wrong_one(experiment, client, errors):
    decision_id = experiment.put(arms=["a"]).choose(unit="u")["decision_id"]
    assert client.reward(decision_id=decision_id).status == "applied"
    assert client.reward(decision_id, decision_id=None).status == "duplicate"
    assert client.reward(decision_id=None, reward_id=1).status == "skipped"
    assert client.reward(experiment=experiment.name, user_id="u").status == "failed"
    assert ["Did you mean unit?" in error.message for error in errors] == [True]


def test_a_background_reward_that_is_not_text_spoils_no_other(experiment, client, errors):
    first, second = experiment.put(arms=["a"]).choose_many(2)
    client.reward_later(first["decision_id"])
    client.reward_later(experiment=experiment.name, unit="\udc80")
    client.reward_later(second["decision_id"])
    assert client.flush(20)
    assert (experiment.get()["arms"]["a"]["rewards"], len(errors)) == (2, 1)


def test_closing_ends_though_on_error_queues_the_reward_again(errors):
    def again(error):
        errors.append(error)
        if len(errors) < 10:
            client.reward_later(**error.request)

    async def close():
        client.reward_later("lost")
        await client.close(0.1)

    client = AsyncClient(f"http://127.0.0.1:{free_port()}", on_error=again)
    asyncio.run(close())
    assert len(errors) == 1


def test_a_mistake_is_visible_but_fails_no_page(experiment, client, errors, service, caplog):
    decision = client.choose("absent", default="z", default_value=9)
    assert (decision.arm, decision.value, decision.reason, decision.error.code) == (
        "z",
        9,
        "default",
        "unknown_experiment",
    )
    assert client.reward(decision).status == "skipped"
    assert client.choose("absent", default="z", context=[float("nan")]).error.code == "invalid_request"
    assert len(errors) == 2
    with Client(service.url, deadline=10) as quiet:
        quiet.choose("absent", default="z")
    assert "unknown_experiment" in caplog.text
    with Client(service.url, deadline=10, strict=True) as strict, pytest.raises(ClientError, match="absent"):
        strict.choose("absent", default="z")


@pytest.mark.parametrize("body", [b'{"arm": "a"}', b"[]", b"<html>"])
def test_an_answer_from_something_else_fails_no_page_and_no_command_crashes(errors, body):
    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with Client(url, key="from a file\n", deadline=1, reward_deadline=1, on_error=errors.append) as client:
            assert client.choose("hero", default="z").arm == "z"
            assert client.reward("hero.1").status == "failed"
        assert [error.code for error in errors] == ["bad_answer"] * 2
        if body == b"<html>":
            assert "other than Optimist" in command("list", "--url", url, fails=True).stderr
        server.shutdown()


def test_it_serves_the_default_when_the_service_is_frozen_or_stopped(own_redis, errors):
    async def choose_async():
        async with AsyncClient(service.url, deadline=0.2, on_error=errors.append) as client:
            return await client.choose("hero", default="z")

    with (
        Service(redis_url=own_redis.url, admin_key="right") as service,
        Client(service.url, key="wrong", deadline=0.2, on_error=errors.append) as client,
    ):
        with Client(service.url, key="wrong", deadline=10, on_error=errors.append) as patient:
            assert patient.choose("hero", default="z").error.code == "unauthorized"
        for halt, code in [
            (lambda: service.process.send_signal(signal.SIGSTOP), "timeout"),
            (service.kill, "unreachable"),
        ]:
            halt()
            for choose in (lambda: client.choose("hero", default="z"), lambda: asyncio.run(choose_async())):
                decision = choose()
                assert (decision.arm, decision.error.code) == ("z", code)


class SkippingSelector(selectors.DefaultSelector):
    """Keeps a clock of its own, which jumps to the next timer whenever no socket is ready."""

    now = 0.0

    def select(self, timeout=None):
        if not (ready := super().select(0.01)):
            self.now += timeout or 0
        return ready


@pytest.mark.parametrize("is_listening", [True, False], ids=["silent", "refusing"])
def test_a_choice_ends_within_its_deadline_with_its_retries(errors, is_listening):
    async def choose(url):
        async with AsyncClient(url, deadline=3, on_error=errors.append) as client:
            return await client.choose("hero", default="z"), selector.now

    selector = SkippingSelector()
    with closing(asyncio.SelectorEventLoop(selector)) as loop, socket.create_server(("127.0.0.1", 0)) as silent:
        loop.time = lambda: selector.now
        port = silent.getsockname()[1] if is_listening else free_port()
        decision, seconds = loop.run_until_complete(choose(f"http://127.0.0.1:{port}"))
    assert (decision.arm, decision.error.code) == ("z", "timeout" if is_listening else "unreachable")
    assert 0 < seconds <= 3 + 1e-6


def test_a_retry_after_a_lost_answer_counts_once(experiment, errors):
    seen = set()

    class DropsFirstAnswers(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            answer = experiment.http.post(self.path, content=body)
            if body in seen:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.content)
            seen.add(body)

    experiment.put(arms=["a"], reward={"range": [0, None], "combine": "sum"})
    with ThreadingHTTPServer(("127.0.0.1", 0), DropsFirstAnswers) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        with Client(
            f"http://127.0.0.1:{proxy.server_port}", deadline=10, reward_deadline=10, on_error=errors.append
        ) as client:
            decision = client.choose(experiment.name, default="z")
            client.reward(decision, 5)
            client.reward_later(decision, 2)
        proxy.shutdown()
    assert (len(seen), errors) == (3, [])
    assert experiment.get()["arms"]["a"] == {"decisions": 1, "rewards": 1, "reward_sum": 7, "mean": 7}


@pytest.mark.parametrize(
    "code",
    [
        "c = Client()\nfor d in ids: c.reward_later(d)",
        "async def main():\n c = AsyncClient()\n for d in ids: c.reward_later(d)\n"
        " await asyncio.sleep(0)\nasyncio.run(main())",
        # The loop cancels its tasks in any order, and each client's name lookup is one of them.
        "async def main():\n clients = [AsyncClient() for _ in range(20)]\n"
        " for n, d in enumerate(ids): clients[n % 20].reward_later(d)\n await asyncio.sleep(0)\n"
        "import socket, time; look_up = socket.getaddrinfo\n"
        "socket.getaddrinfo = lambda *given: time.sleep(0.05) or look_up(*given)\nasyncio.run(main())",
        "c = Client(); c.reward(ids[0])\nif not os.fork():\n for d in ids[1:]: c.reward_later(d)\nelse: os.wait()",
    ],
    ids=["sync", "async", "during a lookup", "forked"],
)
def test_background_rewards_are_flushed_at_exit(experiment, service, code):
    ids = [decision["decision_id"] for decision in experiment.put(arms=["a"]).choose_many(1200)]
    prelude = "import asyncio, json, os\nfrom optimist.client import *\nids = json.loads(os.environ['IDS'])\n"
    python(prelude + code, IDS=json.dumps(ids), OPTIMIST_URL=f"http://localhost:{service.port}")
    assert experiment.get()["arms"]["a"]["rewards"] == 1200


def test_a_reward_that_cannot_be_delivered_is_reported_with_its_request(client, errors):
    client.reward_later("made-up", 1)
    client.flush()
    offline = Client(f"http://127.0.0.1:{free_port()}", on_error=errors.append)
    offline.reward_later("lost", 0.5)
    offline.close(0.1)
    assert [(error.code, error.request["decision_id"]) for error in errors] == [
        ("unknown_decision", "made-up"),
        ("timeout", "lost"),
    ]


@pytest.mark.long
def test_the_examples_learn_what_they_say(own_redis):
    expected = {
        "headline": ["shown: How we did it"],
        "pricing": ["quoted: $29"],
        "routing": ["code: coder", "chat: small"],
        "catalogue": ["fan: sport", "saver: money"],
    }
    with Service(redis_url=own_redis.url) as service:
        command("apply", ROOT / "examples/experiments.yaml", OPTIMIST_URL=service.url)
        for name, lines in expected.items():
            code = f"import random, runpy; random.seed(0); runpy.run_path({str(ROOT / 'examples' / name)!r} + '.py')"
            output = python(code, OPTIMIST_URL=service.url).stdout
            assert all(line in output for line in lines), output
            assert Caller(service.http, name).get()["decisions"] > 900


GEVENT = """
from gevent import monkey; monkey.patch_all()
import asyncio, gevent, os, socket
from optimist.client import Client

look_up = socket.getaddrinfo
socket.getaddrinfo = lambda *given: gevent.sleep(0.2) or look_up(*given)  # so that it ends while nothing else goes on
clients = [Client(deadline=10), Client(deadline=10)]
def visit(n):
    decision = clients[n % 2].choose(os.environ["NAME"], default="z")
    assert asyncio._get_running_loop() is None  # Django refuses a query otherwise
    clients[n % 2].reward_later(decision)
    return decision.arm
print(*{job.get() for job in [gevent.spawn(visit, n) for n in range(40)]})
"""


def test_it_works_under_gevent(experiment, service):
    run = python(GEVENT, NAME=experiment.put(arms=["a"]).name, OPTIMIST_URL=f"http://localhost:{service.port}")
    assert (run.stdout, run.stderr, experiment.get()["arms"]["a"]["rewards"]) == ("a\n", "", 40)


def test_it_follows_the_environments_proxy_except_to_loopback_and_sends_both_credentials(
    experiment, service, monkeypatch
):
    seen = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append((self.path, self.headers["Authorization"], self.headers["X-API-Key"]))
            answer = service.http.post("/choose", content=self.rfile.read(int(self.headers["content-length"])))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.content)

    experiment.put(arms=["a"])
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        for url in (service.url, "http://app:p%40ss@optimist.invalid"):
            with Client(url, key="key", deadline=10) as client:
                assert client.choose(experiment.name, default="z").arm == "a"
        command("show", experiment.name, "--url", service.url)
        proxy.shutdown()
    assert seen == [("http://optimist.invalid/choose", "Basic YXBwOnBAc3M=", "key")]


def test_choices_at_the_same_moment_share_a_request_and_each_gets_its_own_answer(experiment, service, errors):
    async def choose_all():
        async with AsyncClient(service.url, deadline=10, on_error=errors.append) as client:
            return await asyncio.gather(
                *(client.choose(experiment.name, default="-", eligible=[arm]) for arm in "abz" * 50)
            )

    experiment.put(arms=["a", "b"])
    before = total(service, "optimist_request_duration_seconds_count", route="choose")
    assert "".join(decision.arm for decision in asyncio.run(choose_all())) == "ab-" * 50
    assert (len(errors), experiment.get()["decisions"]) == (50, 100)
    assert total(service, "optimist_request_duration_seconds_count", route="choose") - before < 5


def test_the_test_double_needs_no_service():
    async def choose():
        async with FakeAsyncClient({"price": {"id": "high", "value": 19}}) as client:
            decision = await client.choose("price", default="low", segment="phone")
            await client.reward(decision, 3, metric="pages", time=datetime(2027, 1, 1, tzinfo=UTC))
            return client, decision, await client.choose("other", default="low")

    client, decision, other = asyncio.run(choose())
    assert (decision.value, other.arm, other.reason, client.choices[0]["segment"]) == (19, "low", "default", "phone")
    assert {"metric": "pages", "time": "2027-01-01T00:00:00+00:00"}.items() <= client.rewards[0].items()
