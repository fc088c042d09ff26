"""Clients for an app's own tests, which need no service.

>>> with FakeClient({"hero": "green"}) as optimist:
...     decision = optimist.choose("hero", default="blue", unit="user-42")
...     optimist.reward_later(decision, 0.5)
...     decision.arm, optimist.rewards[0]["reward"]
('green', 0.5)
"""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from optimist.client.asynchronous import AsyncClient
from optimist.client.options import RewardOptions, Target
from optimist.client.results import ClientError
from optimist.client.synchronous import Client
from optimist.client.transport import Transport

Request = dict[str, Any]
Arms = Mapping[str, str | Mapping[str, Any]]  # each experiment's arm: its id, or {"id", "value"}


class _Service(Transport):
    """Answers as the service would, from a table of arms."""

    def __init__(self, arms: Arms | None) -> None:
        self.arms = dict(arms or {})
        self.received: dict[str, list[Request]] = {"choose": [], "reward": [], "expose": []}

    async def close(self) -> None:
        pass

    async def post[Answer](self, path: str, body: bytes, deadline: float, read: Callable[[Any], Answer]) -> Answer:
        route, content = path.split("/")[1], json.loads(body)
        if path.endswith("/batch"):
            return read({"results": [self._answer(route, request) for request in content["requests"]]})
        if "error" in (answer := self._answer(route, content)):
            raise ClientError.of(answer)
        return read(answer)

    def _answer(self, route: str, request: Request) -> dict[str, Any]:
        self.received[route].append(request)
        if route != "choose":
            return {"status": "applied"}
        if (arm := self.arms.get(request["experiment"])) is None:
            return {"error": {"code": "unknown_experiment", "message": "The fake client has no arm for it."}}
        arm = {"id": arm} if isinstance(arm, str) else arm
        decision_id = f"{request['experiment']}.{len(self.received[route])}"
        rank = {"arm": arm["id"], "value": arm.get("value"), "decision_id": decision_id}
        return {**rank, "probability": 1.0, "reason": "policy", "ranking": [rank] * bool(request.get("top"))}


class _Recording:
    """The requests that a fake client has made, each as the JSON that the service would get."""

    def _record(self, service: _Service) -> None:
        self._service, self.arms = service, service.arms
        self.choices, self.rewards, self.exposures = service.received.values()


class FakeAsyncClient(AsyncClient, _Recording):
    """An `AsyncClient` that serves the given arms, and for any other experiment the caller's default."""

    def __init__(self, arms: Arms | _Service | None = None) -> None:
        self._record(arms if isinstance(arms, _Service) else _Service(arms))
        super().__init__(on_error=lambda _: None)

    def _connect(self, url: str, key: str) -> Transport:
        return self._service


class FakeClient(Client, _Recording):
    """The same for `Client`. A background reward is in `rewards` at once."""

    def __init__(self, arms: Arms | None = None) -> None:
        self._record(_Service(arms))
        self._make, self._runners = functools.partial(FakeAsyncClient, self._service), {}

    def reward_later(self, decision: Target = None, reward: float = 1, **options: Unpack[RewardOptions]) -> None:
        self.reward(decision, reward, **options)
