"""Returning visitors who get an arm from one of a fleet of experiments and, a moment later, may convert.

    locust -f loadtests/locustfile.py --headless --host http://127.0.0.1:8000

That runs 50 visitors for 30 seconds on 100 experiments. `--users`, `--run-time` and `--experiments` change that.
If the service has keys, set OPTIMIST_ADMIN_KEY.
"""

import os
import random

import gevent
import requests
from locust import FastHttpUser, between, events, task

ARMS = [f"arm-{number}" for number in range(5)]
FEATURES = 8
KEY = os.environ.get("OPTIMIST_ADMIN_KEY", "").split(",")[0].strip()
HEADERS = {"X-API-Key": KEY} if KEY else {}
UNITS = 1_000_000


def name_of(rank):
    return {1: "locust-plain", 2: "locust-contextual"}.get(rank, f"locust-{rank}")


@events.init_command_line_parser.add_listener
def set_defaults(parser):
    parser.add_argument("--experiments", type=int, default=100, help="Every second one has a context.")
    parser.set_defaults(num_users=50, spawn_rate=50, run_time="30s", stop_timeout="2s")


@events.test_start.add_listener
def create_experiments(environment, **_):
    for rank in range(1, environment.parsed_options.experiments + 1):
        config = {"arms": ARMS, "policy": "ucb" if rank % 2 else "linucb", "reward": {"window_s": 600}, "sticky_s": 600}
        url = f"{environment.host.rstrip('/')}/experiments/{name_of(rank)}"
        requests.put(url, json=config, headers=HEADERS, timeout=10).raise_for_status()


class Visitor(FastHttpUser):
    wait_time = between(0.01, 0.05)
    default_headers = HEADERS

    @task
    def view_page(self):
        """The experiments get traffic in proportion to 1, 1/2, 1/3 and so on."""
        ranks = range(1, self.environment.parsed_options.experiments + 1)
        (rank,) = random.choices(ranks, [1 / each for each in ranks])
        request = {"experiment": name_of(rank), "unit": random.randrange(UNITS)}
        if rank % 2:  # later arms convert better
            self.visit("plain", request, lambda arm: 0.05 + 0.04 * arm)
        else:  # each arm suits the visitors who are high on one feature
            context = [round(random.random(), 3) for _ in range(FEATURES)]
            self.visit("contextual", request | {"context": context}, lambda arm: 0.4 * context[arm])

    def visit(self, kind, request, conversion_rate):
        trace = {"traceparent": f"00-{random.getrandbits(128):032x}-{random.getrandbits(64):016x}-01"}
        response = self.client.post("/choose", json=request, headers=HEADERS | trace, name=f"/choose {kind}")
        if response.status_code != 200:
            return
        decision = response.json()
        if decision["decision_id"] and random.random() < conversion_rate(ARMS.index(decision["arm"])):
            gevent.sleep(random.uniform(0.05, 0.2))
            self.client.post("/reward", json={"decision_id": decision["decision_id"]})
