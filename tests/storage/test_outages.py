"""A page is served whatever happens to Redis."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.harness.caller import Caller
from tests.harness.helpers import (
    TEXTBOOK_LINUCB,
    at_once,
    frozen,
    refusal,
    teach,
    total,
    wait_for_snapshot,
    with_contexts,
)
from tests.harness.proxy import LossyProxy
from tests.harness.servers import Service, wait_for


@contextmanager
def stopped(redis):
    redis.kill()
    yield
    redis.start()


@contextmanager
def full(redis):
    redis.client.config_set("maxmemory", 1)
    yield
    redis.client.config_set("maxmemory", 0)


def recorded(caller, **fields):
    """A decision, though a busy machine may cause a fallback or two first."""
    decisions = (caller.choose(request_id=str(key), **fields) for key in [time.time()] * 100)
    return next(decision for decision in decisions if decision["decision_id"] or time.sleep(0.1))


@pytest.mark.parametrize("fault", [stopped, frozen, full])
def test_choices_fall_back_and_recovery_needs_no_help(own_redis, fault):
    with Service(redis_url=own_redis.url) as trainer, Service(redis_url=own_redis.url, deadline_ms=250) as service:
        hero = Caller(trainer.http, "hero").put(arms=list("abcd"), default_arm="d")
        for arm, rewarded in zip("abcd", (10, 90, 50, 0), strict=True):
            teach(hero, arm, 100, rewarded)
        Caller(trainer.http, "pinned").put(arms=["a", "b"], policy="linucb", pinned="b")
        hero, pinned = hero.on(service), Caller(service.http, "pinned")
        decision = recorded(hero)
        # This replica has had no request for `pinned`, and must come to know it all the same. It has found that one
        # once it has saved a snapshot of a later one.
        trainer.stop()
        recorded(Caller(service.http, "later").put(arms=["a"]))
        wait_for_snapshot(own_redis, "later")

        with fault(own_redis):
            for caller, fields, arm in [
                (hero, {}, "b"),
                (hero, {"eligible": ["a", "c"]}, "c"),
                (hero, {"unit": "u"}, "d"),
                (pinned, {"context": [1]}, "b"),
            ]:
                answer = caller.choose(**fields)
                assert (answer["arm"], answer["reason"], answer["decision_id"]) == (arm, "fallback", None)
            response = hero.try_reward(decision)
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")
            assert [service.http.get(path).status_code for path in ("/healthz", "/servingz", "/readyz")] == [
                200,
                200,
                503,
            ]
            assert total(service, "optimist_fallbacks_total") >= 4

        recorded(hero)
        assert hero.reward(decision) == "applied"
        assert hero.get()["decisions"] == 402


def test_a_replica_can_fall_back_on_new_experiments_before_it_has_loaded_them(own_redis):
    with Service(redis_url=own_redis.url, deadline_ms=250) as service:
        wait_for(lambda: service.http.get("/servingz").is_success)
        with frozen(service):  # so that it finds them all at once
            with Service(redis_url=own_redis.url) as creator:
                for number in range(200):
                    Caller(creator.http, f"page-{number}").put(arms=["a", "b"], default_arm="b")
            own_redis.client.config_resetstat()
        wait_for(lambda: "cmdstat_evalsha" in own_redis.client.info("commandstats"), what="its first visit")
        with frozen(own_redis):
            answer = Caller(service.http, "page-99").choose()
        assert (answer["arm"], answer["reason"]) == ("b", "fallback")


def test_a_choice_falls_back_while_its_call_to_redis_is_still_under_way(own_redis):
    """`test_deadline.py` has the timing. Here the order of events shows that the service is held to it."""
    with Service(redis_url=own_redis.url, deadline_ms=100) as service, ThreadPoolExecutor(1) as pool:
        hero = Caller(service.http, "hero").put(arms=["a"])
        decision = recorded(hero)
        with frozen(own_redis):
            reward = pool.submit(hero.try_reward, decision)  # it waits for all of the call's time
            answers = []
            while not reward.done():
                answers.append(hero.choose()["reason"])
        assert reward.result().status_code == 503
        assert set(answers) == {"fallback"}
        assert len(answers) > 3  # without the deadline, each would wait as long as the reward


def test_round_trips_that_are_each_in_time_do_not_add_up_past_the_deadline(own_redis):
    with LossyProxy(own_redis.port) as proxy, Service(redis_url=proxy.url, deadline_ms=1300) as service:
        hero = Caller(service.http, "hero").put(arms=["a"])
        recorded(hero)
        proxy.delay = 1.0

        def visit(pause):
            time.sleep(pause)
            return hero.try_choose()

        # Most queue behind one round trip, and then have their own ahead of them.
        responses = at_once(visit, [n / 10 for n in range(20)])
        assert "fallback" in [response.json()["reason"] for response in responses]
        proxy.delay = 0
        assert hero.reward(recorded(hero)) == "applied"


def test_a_choice_that_has_nothing_to_fall_back_on_is_refused_in_time(own_redis):
    with Service(redis_url=own_redis.url, deadline_ms=250) as service, frozen(own_redis):
        assert "yet to load" in refusal(Caller(service.http, "new").try_choose(), 503)  # only the deadline says so


@pytest.mark.parametrize(
    "damage",
    [
        ("HSET", "snapshot", "tally.decisions.npy", "junk"),
        ("DEL", "snapshot"),
        ("SET", "log", "junk"),
        ("HSET", "meta", "head", "x"),
    ],
    ids=lambda damage: "-".join(damage[:2]),
)
def test_one_damaged_experiment_spoils_no_other_and_says_what_is_wrong(own_redis, damage):
    with Service(redis_url=own_redis.url) as service:
        broken, sound = (Caller(service.http, name).put(arms=["a"]) for name in ("broken", "sound"))
        broken.choose()
        wait_for_snapshot(own_redis, "broken")
        service.stop()
        own_redis.client.execute_command(damage[0], f"optimist:{{broken}}:{damage[1]}", *damage[2:])
        service.start()

        assert "damaged" in refusal(broken.try_choose(), 503)
        assert sound.reward(sound.choose()) == "applied"
        assert list(service.http.get("/experiments").json()["unreadable"]) == ["broken"]
        assert total(service, "optimist_experiment_readable") == total(service, "optimist_decisions_total") == 1
        service.http.delete(broken.path)
        assert broken.put(arms=["b"]).choose()["arm"] == "b"


def send_choice(port, name, **fields):
    body = json.dumps({"experiment": name, **fields}).encode()
    connection = socket.create_connection(("127.0.0.1", port), timeout=20)
    connection.sendall(b"POST /choose HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
    return connection


def test_callers_who_hang_up_on_a_slow_redis_cross_no_answers_and_leak_no_connections(own_redis):
    with Service(redis_url=own_redis.url, deadline_ms=100) as service:
        arms = [f"arm-{n}" for n in range(60)]
        callers = [Caller(service.http, f"e{n}").put(arms=arms) for n in range(6)]

        def visit(n):
            with send_choice(service.port, callers[n % 6].name, eligible=[arms[n]]) as connection:
                return n % 2 or f'"arm":"{arms[n]}"'.encode() in connection.recv(4096)

        for pause_ms in (50, 300, 1700, 50):
            own_redis.client.client_pause(pause_ms)
            assert all(at_once(visit, range(60), 20))
            own_redis.client.ping()
        for caller in callers:
            assert caller.reward(recorded(caller, eligible=["arm-7"])) == "applied"
        assert own_redis.client.info("clients")["connected_clients"] <= 10
        wait_for(lambda: len(service.connections()) <= 12)


def test_sigterm_answers_what_is_in_flight(own_redis):
    with Service(redis_url=own_redis.url) as service:
        Caller(service.http, "hero").put(arms=["a"]).choose()
        own_redis.client.client_pause(700)
        with send_choice(service.port, "hero") as connection:
            for _ in range(3):  # turns of the event loop, in which it accepts the connection and reads the request
                service.http.get("/healthz")
            service.process.terminate()
            assert b'"reason":"policy"' in connection.recv(4096)
        assert service.process.wait(15) == 0


def test_a_heavy_experiment_leaves_the_others_their_turns(new_experiment):
    heavy = new_experiment().put(arms=list("abc"), policy=TEXTBOOK_LINUCB)
    light = new_experiment().put(arms=["a"])
    heavy.choose(context=[0] * 600)
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(heavy.choose_many, with_contexts([[n % 7] * 600 for n in range(500)]))
        wait_for(lambda: heavy.get()["decisions"] > 1)
        light.choose()
        assert heavy.get()["decisions"] < 501  # the light request did not wait for the whole batch
        assert all("arm" in decision for decision in batch.result())
