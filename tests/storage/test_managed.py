"""What managed Redis services do, imitated on real servers."""

import asyncio
import subprocess
import time

import pytest

from optimist.errors import StartupError
from optimist.store.connection.address import Address
from optimist.store.connection.node import UnconfirmedError
from optimist.store.connection.router import Router
from tests.harness import topologies
from tests.harness.caller import Caller
from tests.harness.clocked import DAY
from tests.harness.helpers import command, total
from tests.harness.ledger import Ledger
from tests.harness.proxy import LossyProxy
from tests.harness.servers import RedisServer, Service, free_port, wait_for


def failed_start(url):
    return command("serve", "--port", free_port(), "--redis-url", url, fails=True).stderr


def without(folder, *commands):
    return RedisServer(folder, *(word for name in commands for word in ("--rename-command", name, "")))


@pytest.mark.parametrize("how", ["demoted", "demoted for good", "killed"])
def test_after_a_failover_behind_one_address_choices_are_soon_recorded_again(tmp_path, how):
    with topologies.one_address(tmp_path) as redis, Service(redis_url=redis.proxy.url, deadline_ms=250) as service:
        caller = Caller(service.http, "hero").put(arms=["a"])
        with Ledger(service.url) as ledger:
            ledger.wait(2000)
            if how == "killed":
                redis.primary.kill()
            redis.fail_over(keeps_replica=how == "demoted")
            began = time.monotonic()
            wait_for(lambda: caller.try_choose().json().get("reason") == "policy", 9)  # it trusts a lone primary at 10
            print(f"Recorded again after {time.monotonic() - began:.1f} s.")
            ledger.wait(2000)
            ledger.audit()
        assert total(service, "optimist_redis_up") == 1


def test_it_works_without_the_commands_that_serverless_redis_lacks(tmp_path):
    with without(tmp_path, "WAIT", "MEMORY", "CONFIG", "SCRIPT") as redis, Service(redis_url=redis.url) as service:
        with Ledger(service.url) as ledger:
            ledger.wait(2000)
            ledger.audit()
            assert ledger.caller.get("/report")["arms"]
        assert total(service, "optimist_stored_bytes") > 50_000
        assert "does not allow WAIT" in service.output
        assert "does not allow CONFIG" in service.output
        assert "ERROR" not in service.output


@pytest.mark.parametrize("name", ["XADD", "TIME", "EVAL", "EVALSHA"])
def test_it_refuses_to_start_without_a_command_that_it_needs(tmp_path, name):
    with without(tmp_path, name) as redis:
        assert f"does not allow {name}" in failed_start(redis.url)


def test_behind_a_proxy_for_shards_each_script_keeps_to_one_experiment(tmp_path):
    options = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    with RedisServer(tmp_path, *options) as redis, LossyProxy(redis.port) as proxy:
        redis.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_for(lambda: "'ok'" in str(redis.client.execute_command("CLUSTER INFO")))
        redis.client.execute_command("ACL", "SETUSER", "default", "-cluster")
        with Service(redis_url=proxy.url) as service:
            requests = [{"experiment": Caller(service.http, f"e{n}").put(arms=["a"]).name} for n in range(10)]
            for _ in range(5):
                results = service.http.post("/choose/batch", json={"requests": requests}).json()["results"]
                assert {result["reason"] for result in results} == {"policy"}
            assert "ERROR" not in service.output


def test_a_connection_error_names_its_cause_and_a_cluster_may_announce_addresses(tmp_path):
    authority, certificate, port = tmp_path / "authority.pem", tmp_path / "certificate.pem", free_port()
    issued = f"-CA {authority} -CAkey {authority}.key -addext subjectAltName=DNS:localhost"
    for path, options in ((authority, "-subj /CN=authority"), (certificate, f"-subj /CN=localhost {issued}")):
        request = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {path}.key -out {path} {options}"
        subprocess.run(request.split(), check=True, capture_output=True)
    tls = f"--tls-port {port} --tls-cert-file {certificate} --tls-key-file {certificate}.key --tls-auth-clients no"
    cluster = f"--tls-cluster yes --tls-ca-cert-file {authority} --cluster-enabled yes --cluster-port {free_port()}"
    with RedisServer(tmp_path / "redis", *f"{tls} {cluster} --cluster-announce-ip 127.0.0.1".split()) as redis:
        redis.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        assert "not trusted" in failed_start(f"rediss://localhost:{port}")
        assert "another host name" in failed_start(f"rediss://127.0.0.1:{port}?ssl_ca_certs={authority}")
        with Service(redis_url=f"rediss://localhost:{port}?ssl_ca_certs={authority}") as service:
            assert Caller(service.http, "hero").put(arms=["a"]).choose()["reason"] == "policy"


def test_a_wrong_database_or_port_is_named(own_redis):
    assert "no database of that number" in failed_start(f"{own_redis.url}/99")
    assert "refused" in failed_start(f"redis://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("url", ["unix://redis.sock", "redis://localhost?max_connections=5", "redis://localhost?x=1"])
def test_a_url_that_cannot_work_is_refused_with_the_forms_that_do(url):
    with pytest.raises(StartupError, match="Its forms are"):
        Address.parse(url)


def test_a_probe_that_fails_once_does_not_end_the_wait_for_a_replica(tmp_path):
    async def write_after_failed_probe(redis):
        async with Router(redis.proxy.url) as router:
            await router.probe()
            redis.primary.client.execute_command("ACL", "SETUSER", "default", "-wait")
            await router.probe()
            redis.primary.client.execute_command("ACL", "SETUSER", "default", "+wait")
            redis.replica.kill()
            await router.owner(b"key").write(("SET", "key", 1))

    with topologies.one_address(tmp_path) as redis, pytest.raises(UnconfirmedError):
        asyncio.run(write_after_failed_probe(redis))


@pytest.mark.parametrize("has_traffic", [False, True])
def test_decisions_are_accepted_after_the_clock_jumps_ahead_and_back(clocked, has_traffic):
    clocked.put(arms=["a"], reward={"window_s": 60}).choose(1)
    clocked.wait(DAY / 24)
    clocked.choose(int(has_traffic))
    clocked.wait(-DAY / 24)
    (decision,) = clocked.choose(1)
    clocked.wait(1)
    assert clocked.reward([{"decision_id": decision["decision_id"]}]) == [{"status": "applied"}]
