"""One real Redis and two replicas, shared by the tests that do not break them."""

import os
import zlib

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the service, and before numpy is imported

from tests.harness import topologies
from tests.harness.caller import Caller
from tests.harness.clocked import ClockedExperiment
from tests.harness.servers import RedisServer, Service

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

TOPOLOGIES = {"single": RedisServer, "cluster": topologies.cluster, "sentinel": topologies.sentinel}


def pytest_addoption(parser):
    parser.addoption("--topology", choices=TOPOLOGIES, default="single", help="What the shared Redis is.")


def pytest_collection_modifyitems(config, items):
    """On another topology, only the tests that use a shared Redis have anything new to show."""
    if config.getoption("topology") != "single":
        items[:] = [item for item in items if {"redis", "clocked_redis"} & set(item.fixturenames)]


@pytest.fixture(scope="session")
def redis(pytestconfig, tmp_path_factory):
    with TOPOLOGIES[pytestconfig.getoption("topology")](tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def clocked_redis(pytestconfig, tmp_path_factory):
    """A Redis without a service, whose housekeeper would expire and save experiments by the real clock."""
    with TOPOLOGIES[pytestconfig.getoption("topology")](tmp_path_factory.mktemp("clocked")) as server:
        yield server


@pytest.fixture(scope="session")
def service(redis):
    with Service(redis_url=redis.url) as server:
        yield server
        assert "Traceback" not in server.output


@pytest.fixture(scope="session")
def replica(redis):
    with Service(redis_url=redis.url, seed=1) as server:
        yield server
        assert "Traceback" not in server.output


@pytest.fixture
def new_experiment(request, service, redis):
    """Names experiments that do not exist yet. Afterwards they are deleted, and must leave no key behind.

    A name is part of the service's seed, so it depends on the test and not on those that ran before.
    """
    names = []

    def name_one():
        names.append(f"test-{zlib.crc32(request.node.name.encode())}-{len(names)}")
        return Caller(service.http, names[-1])

    yield name_one
    for name in names:
        service.http.delete(f"/experiments/{name}")
        assert redis.client.keys(f"*{{{name}}}*") == []


@pytest.fixture
def experiment(new_experiment):
    return new_experiment()


@pytest.fixture
def own_redis(tmp_path):
    """A Redis that the test is free to break."""
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def clocked(request, clocked_redis):
    """An experiment that does not exist yet, on a clock that the test moves."""
    with ClockedExperiment(clocked_redis.url, f"clocked-{zlib.crc32(request.node.name.encode())}") as experiment:
        yield experiment
