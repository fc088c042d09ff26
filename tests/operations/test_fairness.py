"""No request may cost the service more than its caller can use."""

import json
import socket
import threading
import zlib

import msgspec
import pytest

from optimist.experiments.definition import Definition
from optimist.management.digests import ALWAYS_LOADED
from optimist.models.shared import SharedLearner
from optimist.stats.calibration import Calibration
from optimist.store.digest import Digest
from optimist.store.keys import digest_key, keys_of
from tests.harness.caller import Caller
from tests.harness.helpers import frozen, refusal, total, wait_for_snapshot
from tests.harness.servers import Service, wait_for


@pytest.mark.parametrize("fields", [{"top": 100}, {"explain": True}], ids=["values", "scores"])
def test_a_batch_whose_answer_would_be_huge_is_refused_whole(experiment, replica, fields):
    experiment.put(arms=[{"id": str(n), "value": "x" * 16_000 * (n < 100)} for n in range(200)])
    batch = {"requests": [{"experiment": experiment.name, **fields}] * 1000}
    assert "33,554,432" in refusal(replica.http.post("/choose/batch", json=batch), 422)
    assert experiment.get()["decisions"] == 0
    assert all("arm" in each for each in experiment.choose_many([fields] * 10))


def test_a_large_batch_of_rankings_with_small_values_is_served(experiment):
    decisions = experiment.put(arms=list("abcdef")).choose_many([{"top": 5}] * 1000)
    assert {len(decision["ranking"]) for decision in decisions} == {5}


def test_a_ranking_is_scored_once(clocked, monkeypatch):
    actions, scored, vectors = [{"id": str(n), "features": {"size": n}} for n in range(200)], [], SharedLearner._vectors
    clocked.put(policy="linucb").choose([{"actions": actions[:2]}])
    monkeypatch.setattr(SharedLearner, "_vectors", lambda self, requests: scored.append(1) or vectors(self, requests))
    (decision,) = clocked.choose([{"actions": actions, "top": 50}])
    assert (len({rank["arm"] for rank in decision["ranking"]}), len(scored)) == (50, 1)


@pytest.mark.parametrize("headers", [b"", b"Connection: close\r\n"], ids=["fast path", "ASGI"])
def test_choices_whose_callers_have_left_are_dropped_and_their_rewards_count(own_redis, headers):
    with Service(redis_url=own_redis.url, deadline_ms=60_000) as service:
        caller = Caller(service.http, "hero").put(arms=["a"])
        decision = caller.choose()

        def send(path, **fields):
            body, connection = json.dumps(fields).encode(), socket.create_connection(("127.0.0.1", service.port))
            head = b"POST %b HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d" % (path, headers, len(body))
            connection.sendall(head + b"\r\n\r\n" + body)
            service.http.get("/healthz")  # by its answer, the request has been read
            return connection

        with frozen(own_redis), send(b"/choose", experiment="hero"):  # the others queue up behind this one
            for unit in range(5):
                send(b"/choose", experiment="hero", unit=unit).close()
            send(b"/reward", decision_id=decision["decision_id"]).close()
            service.http.get("/healthz")
        wait_for(lambda: caller.get()["arms"]["a"]["rewards"])
        assert caller.get()["decisions"] == 2
        refusal(service.http.get("/experiments/hero/units/0"), 404)


def test_a_refit_of_a_wide_model_runs_off_the_event_loop(clocked, monkeypatch):
    threads, calibrate = set(), Calibration.fit
    clocked.put(arms=list("abcd"), policy="linucb").choose([{"context": [0.5] * 768}])
    monkeypatch.setattr(Calibration, "fit", lambda *given: threads.add(threading.current_thread()) or calibrate(*given))
    clocked.choose([{"context": [n % 3] * 768} for n in range(60)])
    assert clocked.model.tally.decisions.sum() == 61
    assert threads
    assert threading.main_thread() not in threads


def has_current_digest(redis, name):
    stored, head = redis.client.get(digest_key(name)), redis.client.hget(keys_of(name).meta, "head")
    return stored and msgspec.msgpack.decode(zlib.decompress(stored), type=Digest).head == int(head)


@pytest.mark.long
def test_idle_experiments_are_scraped_listed_and_fallen_back_on_without_being_loaded(own_redis):
    with Service(redis_url=own_redis.url) as service:
        idle = Caller(service.http, "idle").put(arms=["a", "b"], policy="uniform")
        idle.reward_many([each for each in idle.choose_many(20) if each["arm"] == "b"], [1] * 20)
        for number in range(ALWAYS_LOADED):
            Caller(service.http, f"later-{number}").put(arms=["a"])
        wait_for(lambda: has_current_digest(own_redis, "idle"), 60)
        wait_for_snapshot(own_redis, "idle")
    own_redis.client.hset("optimist:{idle}:snapshot", "checksum", "so that loading it would show")
    with Service(redis_url=own_redis.url, deadline_ms=250) as service:
        idle = idle.on(service)
        wait_for(lambda: service.http.get("/servingz").is_success)
        assert total(service, "optimist_decisions_total", experiment="idle") == 20
        assert service.http.get("/experiments").json()["experiments"][0]["decisions"] == 20
        with frozen(own_redis):
            assert {"arm": "b", "reason": "fallback"}.items() <= idle.choose().items()
        wait_for(lambda: idle.try_choose().status_code == 503)
        wait_for(lambda: total(service, "optimist_experiment_readable", experiment="idle") == 0)


def test_a_new_replica_can_fall_back_on_experiments_that_have_no_digest_yet(clocked):
    clocked.put(arms=["a", "b"], default_arm="b")
    assert clocked.as_new_replica_knows_it().config.default_arm == "b"
    clocked.patch(pinned="a")  # which the snapshot lacks
    assert clocked.as_new_replica_knows_it() is None


def test_a_large_body_is_validated_as_a_small_one_is(experiment, service):
    arms = [{"id": str(n), "value": "x" * 10_000} for n in range(60)]
    assert experiment.put(arms=arms).choose()["value"] == "x" * 10_000
    for few in (arms, arms[:2]):
        answer = service.http.put(experiment.path, json={"arms": few, "holdout": 20})
        assert (answer.status_code, answer.json()["error"]["message"][:21]) == (422, "holdout: give a share")
        answer = service.http.put(experiment.path, content=json.dumps({"arms": few})[:-1])
        assert "not valid JSON" in answer.json()["error"]["message"]


def test_megabytes_of_values_are_encoded_off_the_event_loop(clocked, monkeypatch):
    threads, encode = set(), Definition.model_dump_json
    monkeypatch.setattr(
        Definition, "model_dump_json", lambda self: threads.add(threading.current_thread()) or encode(self)
    )
    arms = [{"id": str(n), "value": "x" * 10_000} for n in range(60)]
    clocked.put(arms=arms).put(arms=arms, holdout=0.1).choose(1)
    assert clocked.read(lambda state: state.snapshot()).definition.config.holdout == 0.1
    assert threads
    assert threading.main_thread() not in threads
