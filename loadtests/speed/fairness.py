"""How long a choice waits beside heavy work: `python -m loadtests.speed.fairness`."""

import gc
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import orjson
import typer

from loadtests.speed.bench import experiment, heading, row, running
from tests.harness.caller import Caller
from tests.harness.helpers import at_once
from tests.harness.servers import Service

rng = np.random.default_rng(0)


def heavy_work(service: Service) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield calls whose bodies are made already, so that this process is idle while they run."""

    def post(path: str, *bodies: dict) -> Callable[[], object]:
        encoded = [orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY) for body in bodies]
        return lambda: [service.http.post(path, content=body).raise_for_status() for body in encoded]

    def get(path: str) -> Callable[[], object]:
        return lambda: service.http.get(path).raise_for_status()

    shop = experiment(service, "shop", 0, policy="linucb")
    actions = [
        {"id": str(n), "features": {"price": rng.random(), "kind": f"k{n % 30}", "title": f"item {n} of many"}}
        for n in range(1000)
    ]
    request = {"experiment": shop.name, "context": {"country": "DE", "cart": 7.5}, "actions": actions, "top": 100}
    yield "1,000 actions with `top: 100`", post("/choose", *[request] * 5)
    experiment(service, "vectors", 0, policy="linucb")
    actions = [{"id": str(n), "features": rng.normal(size=768).round(4)} for n in range(1000)]
    yield "1,000 actions of 768 numbers", post("/choose", *[{"experiment": "vectors", "actions": actions}] * 3)
    experiment(service, "wide", 4, policy={"name": "linucb", "alpha": 1})
    experiment(service, "refit", 4, policy="linucb")
    for name, title in (("wide", "Batches of 768 features, with `alpha`"), ("refit", "The same, with refits")):
        batch = {"requests": [{"experiment": name, "context": rng.normal(size=768).round(4)} for _ in range(200)]}
        yield title, post("/choose/batch", batch, batch)
    yield "Its `/model`", get("/experiments/wide/model")
    experiment(service, "many", 1000, holdout=0.5)
    yield (
        "1,000 rankings of 100 among 1,000 arms, in 5 batches",
        post("/choose/batch", *[{"requests": [{"experiment": "many", "top": 100}] * 200}] * 5),
    )
    yield "Its report", get("/experiments/many/report")
    yield "Its log", get("/experiments/many/log")
    rows = [{"arm": "a0", "context": rng.normal(size=768).round(4)} for _ in range(1000)]
    yield "An import of 1,000 rows of 768 features", post("/experiments/refit/import", {"id": "past", "rows": rows})
    arms = [{"id": str(n), "value": [{"block": k, "text": "word " * 8} for k in range(110)]} for n in range(1000)]
    bodies = [orjson.dumps({"arms": arms, "holdout": holdout}) for holdout in (0, 0.1)]
    yield (
        "Creating and editing 1,000 arms with 7 MB of values",
        lambda: [service.http.put("/experiments/pages", content=body).raise_for_status() for body in bodies],
    )
    yield "Reading it", get("/experiments/pages")


def beside(service: Service, small: Caller, title: str, work: Callable[[], object]) -> None:
    before = peak = service.resident_bytes
    slowest = 0.0
    gc.freeze()  # or collecting among the bodies would hold this process up, and pass for the service's delay
    with ThreadPoolExecutor(1) as pool:
        running_work = pool.submit(work)
        while not running_work.done():
            asked = time.perf_counter()
            small.choose()
            slowest, peak = max(slowest, time.perf_counter() - asked), max(peak, service.resident_bytes)
            time.sleep(0.005)
        running_work.result()
    row(title, f"{slowest * 1000:.0f}", f"{(peak - before) / 1e6:.0f}")


def main(experiments: int = 3000) -> None:
    with running() as service:
        small = experiment(service, "small")
        heading("Beside", "Slowest choice, ms", "Added MB")
        beside(service, small, "Nothing", partial(time.sleep, 2))
        for title, work in heavy_work(service):
            beside(service, small, title, work)
    with running() as service:
        at_once(lambda n: experiment(service, f"e{n}").choose_many(20), range(experiments), threads=8)
        scrape = partial(service.http.get, "/metrics", timeout=300)
        beside(service, experiment(service, "small"), f"A scrape of {experiments:,} experiments", scrape)


if __name__ == "__main__":
    typer.run(main)
