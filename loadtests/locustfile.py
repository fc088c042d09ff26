"""Visitors who get an arm and, a moment later, may convert.

    locust -f loadtests/locustfile.py --headless --host http://127.0.0.1:8000

That runs 50 visitors for 30 seconds, unless `--users` or `--run-time` say otherwise.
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
EXPERIMENTS = {"locust-plain": "ucb", "locust-contextual": "linucb"}


@events.init_command_line_parser.add_listener
def set_defaults(parser):
    parser.set_defaults(num_users=50, spawn_rate=50, run_time="30s", stop_timeout="2s")


@events.test_start.add_listener
def create_experiments(environment, **_):
    for name, policy in EXPERIMENTS.items():
        config = {"arms": ARMS, "policy": policy, "reward": {"window_s": 600}}
        url = f"{environment.host.rstrip('/')}/experiments/{name}"
        requests.put(url, json=config, headers=HEADERS, timeout=10).raise_for_status()


class Visitor(FastHttpUser):
    wait_time = between(0.01, 0.05)
    default_headers = HEADERS

    @task
    def plain(self):
        """Later arms convert better."""
        self.visit({"experiment": "locust-plain"}, lambda arm: 0.05 + 0.04 * arm)

    @task
    def contextual(self):
        """Each arm suits the visitors who are high on one feature."""
        context = [round(random.random(), 3) for _ in range(FEATURES)]
        self.visit({"experiment": "locust-contextual", "context": context}, lambda arm: 0.4 * context[arm])

    def visit(self, request, conversion_rate):
        response = self.client.post("/choose", json=request, name=f"/choose {request['experiment']}")
        if response.status_code != 200:
            return
        decision = response.json()
        if decision["decision_id"] and random.random() < conversion_rate(ARMS.index(decision["arm"])):
            gevent.sleep(random.uniform(0.05, 0.2))
            self.client.post("/reward", json={"decision_id": decision["decision_id"]})
