import shutil

import pytest

from optimist.store.keys import keys_of
from tests.harness.caller import Caller
from tests.harness.helpers import at_once, frozen, refusal, total, wait_for_snapshot
from tests.harness.proxy import LossyProxy
from tests.harness.servers import Service, wait_for


@pytest.fixture
def caller(own_redis):
    with Service(redis_url=own_redis.url) as service:
        yield Caller(service.http, "faults").put(arms=["a"], reward={"range": [0, None], "combine": "sum"})


def test_a_lost_reply_counts_once_and_gets_its_first_answer(own_redis):
    with LossyProxy(own_redis.port) as proxy, Service(redis_url=proxy.url) as service:
        caller = Caller(service.http, "lossy").put(arms=["a"])
        proxy.lose(2)
        decision = caller.choose()
        proxy.lose(2)
        assert caller.reward(decision) == "applied"
        proxy.lose(2)
        assert caller.reward(decision) == "duplicate"
        proxy.lose(2)
        assert caller.choose(unit="u")["decision_id"] == caller.choose(unit="u")["decision_id"]
        assert proxy.lost == 8
        assert total(service, "optimist_reward_outcomes_total", outcome="duplicate") == 1
        assert caller.get()["arms"]["a"] == {"decisions": 2, "rewards": 1, "reward_sum": 1, "mean": 0.5}


def test_an_edit_whose_reply_was_lost_does_not_conflict_with_itself(own_redis):
    with LossyProxy(own_redis.port) as proxy, Service(redis_url=proxy.url) as service:
        caller = Caller(service.http, "lossy").put(arms=["a"])
        proxy.lose(1, "define")
        edited = service.http.patch(caller.path, json={"add": ["b"]}, headers={"If-Match": '"1"'})
        assert (proxy.lost, edited.status_code, edited.json()["version"]) == (1, 200, 2)


def test_an_experiment_that_redis_refuses_holds_up_no_others_housekeeping(own_redis):
    with Service(redis_url=own_redis.url) as service:
        callers = [Caller(service.http, name).put(arms=["a"]) for name in [*"abcdefgh", "sound"]]
        own_redis.client.execute_command(
            "ACL", "SETUSER", "default", "resetkeys", "~*experiments", "~*{sound}*", "~*{\\?*"
        )
        service.stop()
        service.start()
        callers[-1].choose()
        wait_for_snapshot(own_redis, "sound")
        wait_for(lambda: service.http.get("/servingz").is_success)
        assert "refused" in refusal(callers[0].try_choose(), 503)


def test_acknowledged_writes_survive_a_killed_redis_and_flushed_scripts(caller, own_redis):
    first, second = caller.choose_many(2)
    caller.reward(first)
    own_redis.kill()
    own_redis.start()
    assert caller.reward(second) == "applied"
    own_redis.client.script_flush()
    assert caller.get()["arms"]["a"]["reward_sum"] == 2


def test_a_write_that_timed_out_does_not_land_when_redis_resumes(caller, own_redis):
    decision = caller.choose()
    with frozen(own_redis):
        # More than one queue holds, so the last are shed at once.
        batches = at_once(lambda _: caller.reward_many([decision] * 1000, [1] * 1000), range(13))
        assert {result["error"]["code"] for batch in batches for result in batch} == {"unavailable", "overloaded"}
    assert caller.get()["arms"]["a"]["rewards"] == 0
    assert caller.reward(decision) == "applied"


def test_a_worker_drops_what_a_rewound_log_never_had(caller, own_redis, tmp_path):
    kept = caller.choose()
    shutil.copytree(tmp_path / "redis", tmp_path / "earlier")
    lost = caller.choose_many(10)
    own_redis.kill()
    shutil.rmtree(tmp_path / "redis")
    (tmp_path / "earlier").rename(tmp_path / "redis")
    own_redis.start()

    caller.choose_many(20)
    refusal(caller.try_reward(lost[0]), 404)
    assert caller.reward(kept) == "applied"
    assert caller.get()["decisions"] == 21


def test_a_newer_format_is_refused_by_name_and_left_alone(experiment, redis, replica):
    decision = experiment.put(arms=["a"]).choose()
    keys = keys_of(experiment.name)
    redis.client.hset(keys.snapshot, "format", 99)
    # One replica has the experiment in memory already, as it would in a rolling upgrade.
    for caller in (experiment, experiment.on(replica)):
        responses = [caller.try_choose(), caller.try_reward(decision), caller.try_put(arms=["b"])]
        assert all("Upgrade" in refusal(response, 503) for response in [*responses, caller.http.get(caller.path)])
    assert (redis.client.hget(keys.snapshot, "format"), redis.client.xlen(keys.log)) == (b"99", 1)
