"""Drives a server with wrk."""

import json
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loadtests.learning.catalogues import Shop

KEY = "benchmark"


@dataclass(frozen=True)
class Run:
    requests: int
    seconds: float
    p50_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def choose_bodies(experiment: str, features: int | str = 0, **fields: object) -> list[dict]:
    """With a list of that many numbers as context or, for "named", five raw numbers and five categories.

    For "catalogue", each is a request of the shop, with 20 actions.
    """
    shop, rng = Shop(0), np.random.default_rng(0)

    def context() -> dict:
        if features == "catalogue":
            return shop.request(rng, random.randrange(shop.requests))[0]
        if features == "named":
            numbers = {f"n{place}": round(random.lognormvariate(place, 1), 2) for place in range(5)}
            return {"context": numbers | {f"c{place}": f"v{random.randrange(4)}" for place in range(5)}}
        return {"context": [round(random.random(), 4) for _ in range(features)]} if features else {}

    return [{"experiment": experiment, **context(), **fields} for _ in range(1000)]


def fleet_policies(experiments: int) -> dict[str, str]:
    return {f"fleet-{rank}": "ucb" if rank % 2 else "linucb" for rank in range(1, experiments + 1)}


def fleet_bodies(experiments: int) -> list[dict]:
    """Traffic in proportion to 1, 1/2, 1/3 and so on, each time with a new unit. `linucb` gets 32 features."""
    policies, contexts = fleet_policies(experiments), choose_bodies("", 32)
    names = random.choices(list(policies), [1 / rank for rank in range(1, experiments + 1)], k=20_000)
    return [
        (random.choice(contexts) if policies[n] == "linucb" else {}) | {"experiment": n, "unit": "@@"} for n in names
    ]


def drive(
    port: int, bodies: list[dict], seconds: int, *, path: str = "/choose", rewarded: float = 0, connections: int = 64
) -> Run:
    """Send the bodies in random order, as fast as they are answered. Any failed request is an error."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(body, separators=(",", ":")) + "\n" for body in bodies)
        file.flush()
        script = Path(__file__).with_name("traffic.lua")
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", str(script)]
        arguments = [path, file.name, str(float(rewarded)), KEY]
        command = ["wrk", *options, f"http://127.0.0.1:{port}", "--", *arguments]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    result = json.loads(output.splitlines()[-1])
    if result.pop("failed"):
        raise RuntimeError(f"Some requests failed:\n{output}")
    return Run(**result)
