"""The decisions of one batch: made before the commit, and answered after it."""

import numpy as np

from optimist.engine.task import Task
from optimist.errors import OptimistError
from optimist.experiment.ask import Ask, ask_for
from optimist.experiment.decide import Decider, Pick
from optimist.schema.answers import Decision
from optimist.store.frames import HEADER, MICROSECONDS, pack_record
from optimist.store.ids import POSITION
from optimist.store.memo import Memo, Served
from optimist.store.messages import Claim, Receipt
from optimist.store.store import Loaded


class Choosing:
    def __init__(self, state: Loaded, tasks: list[Task], now: float, rng: np.random.Generator) -> None:
        self._signer, self._config = state.signer, state.model.definition.config
        self._refused: list[tuple[Task, OptimistError]] = []
        self._plain: list[tuple[Task, Ask, Pick, int]] = []
        self._keyed: list[tuple[Task, Ask, Pick, int]] = []
        self.claims: list[Claim] = []

        accepted, asks = [], []
        for task in tasks:
            try:
                asks.append(ask_for(state.model, task.request))
                accepted.append(task)
            except OptimistError as error:
                self._refused.append((task, error))

        records = []
        for task, ask, pick in zip(accepted, asks, Decider(state.model, now, rng).decide(asks), strict=True):
            record = pack_record(pick)
            if task.request.request_id is None:
                self._plain.append((task, ask, pick, len(record)))
                records.append(record)
            else:
                self._keyed.append((task, ask, pick, len(record)))
                served = Served(ask.menu.ids[pick.arm], pick.probability, pick.reason, len(record))
                key = self._signer.digest(task.request.request_id)
                self.claims.append((key, False, task.held, record, Memo.note([served], False, None)))
        self.records = b"".join(records)

    def settle(self, receipt: Receipt) -> list[Task]:
        """Answer the tasks, and return those that need another round."""
        for task, error in self._refused:
            task.finish(error)
        offset = HEADER.size
        for task, ask, pick, size in self._plain:
            task.finish(self._answer(ask, pick, POSITION.pack(receipt.at, offset, size)))
            offset += size

        again = []
        for (task, ask, pick, size), outcome in zip(self._keyed, receipt.claims, strict=True):
            if isinstance(outcome, int):
                task.finish(self._answer(ask, pick, POSITION.pack(receipt.at, outcome, size)))
            elif (memo := Memo.parse(outcome)).at > receipt.at - self._config.reward.window_s * MICROSECONDS:
                task.finish(self._repeat(ask, pick, memo))
            else:
                task.held = outcome
                again.append(task)
        return again

    def _answer(self, ask: Ask, pick: Pick, position: bytes) -> Decision:
        arm = ask.menu.ids[pick.arm]
        decision: Decision = {
            "decision_id": self._signer.decision_id(position),
            "arm": arm,
            "value": ask.menu.values.get(arm),
            "probability": pick.probability,
            "reason": pick.reason,
        }
        if pick.explanation:
            decision["scores"], drivers = pick.explanation
            if drivers is not None:
                decision["drivers"] = drivers
        return decision

    def _repeat(self, ask: Ask, pick: Pick, memo: Memo) -> Decision:
        served = memo.served[0]
        decision = self._answer(ask, pick, POSITION.pack(memo.at, memo.offset, served.size))
        decision["arm"], decision["value"] = served.arm, ask.menu.values.get(served.arm)
        decision["probability"], decision["reason"] = served.probability, served.reason
        return decision
