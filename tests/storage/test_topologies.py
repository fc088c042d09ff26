import asyncio
import subprocess

import pytest

from loadtests.faults import chaos
from optimist.errors import UnavailableError
from optimist.store.connection.router import Router
from tests.harness import topologies
from tests.harness.caller import Caller
from tests.harness.helpers import command, frozen, refusal
from tests.harness.ledger import Ledger
from tests.harness.servers import RedisServer, Service, free_port


@pytest.mark.long
def test_a_short_chaos_run_loses_nothing_and_counts_nothing_twice(capsys):
    chaos.main(operations=30_000, faults=8)
    assert "Nothing was lost" in capsys.readouterr().out


def test_a_cluster_serves_on_while_a_slot_moves(tmp_path):
    with (
        topologies.cluster(tmp_path) as cluster,
        Service(redis_url=cluster.url, deadline_ms=250) as service,
        Ledger(service.url) as ledger,
    ):
        others = [Caller(service.http, f"other-{n}").put(arms=["a"]) for n in range(6)]
        assert all(node.client.dbsize() for node in cluster.nodes)
        for _ in range(3):
            ledger.wait(2000)
            cluster.move_slot_of("ledger")
        ledger.wait(2000)
        ledger.audit()

        command("backup", tmp_path / "backup", "--redis-url", cluster.url)
        for each in [*others, ledger.caller]:
            assert service.http.delete(each.path).status_code == 204
        assert sum(node.client.dbsize() for node in cluster.nodes) == 0
        command("restore", tmp_path / "backup", "--redis-url", cluster.url)
        ledger.audit()


@pytest.mark.parametrize("how", ["killed", "demoted"])
def test_a_sentinel_failover_under_load_loses_nothing(tmp_path, how):
    with (
        topologies.sentinel(tmp_path) as watched,
        Service(redis_url=watched.url, deadline_ms=250) as service,
        Ledger(service.url) as ledger,
    ):
        ledger.wait(3000)
        watched.replica.client.script_flush()
        if how == "killed":
            watched.primary.kill()
        else:  # the old primary goes on taking writes for a while
            watched.fail_over()
        ledger.wait(6000)
        ledger.audit()
        assert watched.replica.client.info("replication")["role"] == "master"
        assert watched.replica.client.exists("optimist:{ledger}:meta")


def test_a_reward_is_acknowledged_only_once_a_replica_has_it(tmp_path):
    with topologies.sentinel(tmp_path) as watched, Service(redis_url=watched.primary.url) as service:
        caller = Caller(service.http, "safe").put(arms=["a"])
        decision = caller.choose()
        with frozen(watched.replica):
            refusal(caller.try_reward(decision), 503)
        caller.reward(decision)
        assert caller.get()["arms"]["a"]["rewards"] == 1


def test_a_replica_that_is_slow_at_start_up_is_still_waited_for(tmp_path):
    with topologies.sentinel(tmp_path) as watched:

        async def write():
            async with Router(watched.primary.url) as router:
                await router.with_retries(b"", lambda node: node.redis.set("lagging", 1))
                await router.probe()
                await router.with_retries(b"", lambda node: node.write(("SET", "key", 1)))

        with frozen(watched.replica), pytest.raises(UnavailableError):
            asyncio.run(write())


def test_tls_and_an_acl_user_are_chosen_by_the_url(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*request, *subject], check=True, capture_output=True)
    tls = f"--tls-port {port} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no"
    with RedisServer(tmp_path / "redis", *tls.split()) as redis:
        redis.client.execute_command(
            *["ACL", "SETUSER", "app", "on", ">p@ss", "~optimist:*", "+@all", "-@dangerous", "+info"]
        )
        url = f"rediss://app:p%40ss@127.0.0.1:{port}"
        assert "cannot be reached" in command("serve", "--port", free_port(), "--redis-url", url, fails=True).stderr
        with Service(redis_url=f"{url}?ssl_ca_certs={certificate}") as service, Ledger(service.url) as ledger:
            ledger.wait(500)
            ledger.audit()
            assert "optimist_redis_up 1" in service.http.get("/metrics").text
            assert service.http.delete(ledger.caller.path).status_code == 204
            assert "ERROR" not in service.output


@pytest.mark.parametrize(
    ("setting", "named"),
    [(("maxmemory-policy", "allkeys-lru"), "noeviction"), (("appendonly", "no"), "persists nothing")],
)
def test_a_redis_that_would_lose_statistics_is_caught_at_start_up(own_redis, setting, named):
    own_redis.client.config_set(*setting)
    assert named in command("serve", "--port", free_port(), "--redis-url", own_redis.url, fails=True).stderr
