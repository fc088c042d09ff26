"""Calls one experiment over HTTP, with none of a real client's retries or defaults."""

from collections.abc import Iterable
from itertools import islice

import httpx
import orjson


class Caller:
    def __init__(self, http: httpx.Client, name: str) -> None:
        self.http, self.name, self.path = http, name, f"/experiments/{name}"

    def on(self, service) -> Caller:
        """The same experiment through another replica."""
        return Caller(service.http, self.name)

    def put(self, **config) -> Caller:
        ok(self.try_put(**config))
        return self

    def try_put(self, **config) -> httpx.Response:
        return self.http.put(self.path, json=config)

    def patch(self, **change) -> dict:
        return ok(self.http.patch(self.path, json=change))

    def get(self, part: str = "") -> dict:
        return ok(self.http.get(self.path + part))

    def choose(self, **fields) -> dict:
        return ok(self.try_choose(**fields))

    def try_choose(self, **fields) -> httpx.Response:
        return self.http.post("/choose", json={"experiment": self.name, **fields})

    def reward(self, decision: dict, reward: float = 1, **fields) -> str:
        return ok(self.try_reward(decision, reward, **fields))["status"]

    def try_reward(self, decision: dict, reward: float = 1, **fields) -> httpx.Response:
        return self.http.post("/reward", json={"decision_id": decision["decision_id"], "reward": reward, **fields})

    def choose_many(self, requests: int | Iterable[dict]) -> list[dict]:
        each = [{}] * requests if isinstance(requests, int) else requests
        return self._batches("/choose/batch", ({"experiment": self.name, **fields} for fields in each))

    def reward_many(self, decisions: Iterable[dict], rewards: Iterable[float]) -> list[dict]:
        pairs = zip(decisions, rewards, strict=False)
        return self._batches("/reward/batch", ({"decision_id": d["decision_id"], "reward": r} for d, r in pairs))

    def _batches(self, path: str, requests: Iterable[dict]) -> list[dict]:
        results, remaining = [], iter(requests)
        while batch := list(islice(remaining, 1000)):
            body = orjson.dumps({"requests": batch}, option=orjson.OPT_SERIALIZE_NUMPY)
            results += ok(self.http.post(path, content=body))["results"]
        return results


def ok(response: httpx.Response):
    if not response.is_success:
        raise RuntimeError(f"{response.status_code}: {response.text}")
    return orjson.loads(response.content)
