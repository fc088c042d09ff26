"""The decisions of one batch: made before the commit, and answered after it."""

import numpy as np

from optimist.engine.keyed import Keyed
from optimist.engine.task import Result, Task
from optimist.errors import OptimistError
from optimist.experiment.ask import Ask, ask_for
from optimist.experiment.decide import Decider, Pick
from optimist.experiment.fallback import forced
from optimist.schema.answers import Decision
from optimist.store.frames import HEADER, pack_record
from optimist.store.ids import POSITION
from optimist.store.memo import Served
from optimist.store.messages import Receipt
from optimist.store.store import Loaded


class Choosing:
    """A request under a unit or request id is scored like any other, in case that it turns out to be new."""

    def __init__(self, state: Loaded, tasks: list[Task], now: float, rng: np.random.Generator) -> None:
        self._signer, self._keyed = state.signer, Keyed(state, now)
        self._unrecorded: list[tuple[Task, Result]] = []
        self._unkeyed: list[tuple[Task, Ask, list[Pick], list[bytes]]] = []
        self._claimed: list[tuple[Task, Ask, list[Pick], list[bytes]]] = []

        accepted, asks = [], []
        for task in tasks:
            try:
                if task.request.force:
                    self._unrecorded.append((task, forced(state.model, task.request)))
                    continue
                asks.append(ask_for(state.model, task.request))
                accepted.append(task)
            except OptimistError as error:
                self._unrecorded.append((task, error))

        self.claims = []
        for task, ask, picks in zip(
            accepted, asks, self._rank(Decider(state.model, now, rng), accepted, asks), strict=True
        ):
            request = task.request
            records = [pack_record(pick, request.defer) for pick in picks]
            if request.unit is None and request.request_id is None:
                self._unkeyed.append((task, ask, picks, records))
            else:
                self._claimed.append((task, ask, picks, records))
                self.claims.append(self._keyed.claim(task, _served(ask, picks, records), b"".join(records)))
        self.records = b"".join([record for *_, records in self._unkeyed for record in records])

    def settle(self, receipt: Receipt) -> list[Task]:
        """Answer the tasks, and return those that need another round."""
        for task, result in self._unrecorded:
            task.finish(result)
        offset = HEADER.size
        for task, ask, picks, records in self._unkeyed:
            served = _served(ask, picks, records)
            task.finish(self._answer(task, ask, picks[0], served, receipt.at, offset))
            offset += sum(map(len, records))

        again = []
        for (task, ask, picks, records), outcome in zip(self._claimed, receipt.claims, strict=True):
            if isinstance(outcome, int):
                task.finish(self._answer(task, ask, picks[0], _served(ask, picks, records), receipt.at, outcome))
            elif memo := self._keyed.reusable(task, ask, len(picks), outcome):
                decision = self._answer(task, ask, picks[0], memo.served, memo.at, memo.offset)
                if memo.deferred and not task.request.defer:
                    task.found = decision
                    again.append(task)
                else:
                    task.finish(decision)
            else:
                task.held = outcome
                again.append(task)
        return again

    def _rank(self, decider: Decider, tasks: list[Task], asks: list[Ask]) -> list[list[Pick]]:
        """Each rank is a choice of its own, among the arms that are left."""
        rankings: list[list[Pick]] = [[] for _ in tasks]
        places = list(range(len(tasks)))
        while places:
            for place, ask in zip(places, asks, strict=True):
                if tasks[place].held:
                    self._keyed.keep_arm(tasks[place], ask)
            next_places, next_asks = [], []
            for place, ask, pick in zip(places, asks, decider.decide(asks), strict=True):
                rankings[place].append(pick)
                top = tasks[place].request.top
                if top and len(rankings[place]) < top and (rest := ask.without(pick.arm)).eligible.any():
                    next_places.append(place)
                    next_asks.append(rest)
            places, asks = next_places, next_asks
        return rankings

    def _answer(self, task: Task, ask: Ask, pick: Pick, served: list[Served], at: int, offset: int) -> Decision:
        arm, probability, reason, size = served[0]
        values = ask.menu.values
        decision: Decision = {
            "decision_id": self._signer.decision_id(POSITION.pack(at, offset, size)),
            "arm": arm,
            "value": values.get(arm),
            "probability": probability,
            "reason": reason,
        }
        if task.request.top:
            decision["ranking"] = []
            for arm, _, _, size in served[: task.request.top]:
                decision_id = self._signer.decision_id(POSITION.pack(at, offset, size))
                decision["ranking"].append({"arm": arm, "decision_id": decision_id, "value": values.get(arm)})
                offset += size
        if pick.explanation:
            decision["scores"], drivers = pick.explanation
            if drivers is not None and ask.menu.ids[pick.arm] == decision["arm"]:
                decision["drivers"] = drivers
        return decision


def _served(ask: Ask, picks: list[Pick], records: list[bytes]) -> list[Served]:
    ids = ask.menu.ids
    return [
        (ids[pick.arm], pick.probability, pick.reason, len(record)) for pick, record in zip(picks, records, strict=True)
    ]
