import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from optimist.store.keys import keys_of
from tests.harness.servers import wait_for

TEXTBOOK_LINUCB = {"name": "linucb", "alpha": 1, "lambda": 1, "intercept": False}


def at_once(call, items, threads=50):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(call, items))


def shares(decisions):
    counts = Counter(decision["arm"] for decision in decisions)
    return Counter({arm: count / len(decisions) for arm, count in counts.items()})


def teach(caller, arm, decisions, rewarded):
    """Reward that many of an arm's decisions, evenly. Rewarding only the first would look like drift."""
    made = caller.choose_many([{"eligible": [arm]}] * decisions)
    caller.reward_many([made[n * decisions // rewarded] for n in range(rewarded)], [1] * rewarded)


def refusal(response, status):
    """The message of an error, having checked its status and its form."""
    assert response.status_code == status, response.text
    assert set(response.json()["error"]) == {"code", "message"}
    return response.json()["error"]["message"]


def ridge(contexts, rewards, penalty=1.0):
    """Σ, b and θ̂ by a direct solve."""
    contexts = np.array(contexts, float)
    sigma = penalty * np.eye(contexts.shape[1]) + contexts.T @ contexts
    b = contexts.T @ np.array(rewards, float)
    return sigma, b, np.linalg.solve(sigma, b)


def assert_fits(statistics, contexts, rewards, penalty=1.0, tolerance=1e-8):
    sigma, b, theta = ridge(contexts, rewards, penalty)
    for name, expected in {"sigma": sigma, "sigma_inv": np.linalg.inv(sigma), "b": b, "theta": theta}.items():
        np.testing.assert_allclose(statistics[name], expected, atol=tolerance * max(abs(expected).max(), 1e-9))


def assert_arms_fit(model, decisions, contexts, rewards, **options):
    arms = np.array([decision["arm"] for decision in decisions])
    for arm, statistics in model["arms"].items():
        assert_fits(statistics, np.array(contexts)[arms == arm], np.array(rewards)[arms == arm], **options)


def with_contexts(contexts):
    return [{"context": context} for context in np.asarray(contexts).tolist()]


def samples(service, name, **labels):
    """The samples of one metric that have these labels."""
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    return [s for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()]


def total(service, name, **labels):
    return sum(sample.value for sample in samples(service, name, **labels))


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def wait_for_snapshot(redis, name):
    wait_for(lambda: len(set(redis.client.hmget(keys_of(name).meta, "head", "saved"))) == 1)


def command(*arguments, fails=False, **environment):
    """Run `optimist`, which must end as expected and never with a traceback."""
    words = [sys.executable, "-m", "optimist", *map(str, arguments)]
    run = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True, timeout=120, input="")
    assert (run.returncode != 0) == fails, run.stdout + run.stderr
    assert "Traceback" not in run.stderr, run.stderr
    return run
