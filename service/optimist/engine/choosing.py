"""The decisions of one batch: made before the commit, and answered after it."""

from dataclasses import dataclass

from optimist.engine.keyed import Keyed
from optimist.engine.task import Result, Task
from optimist.errors import OptimistError
from optimist.experiment.ask import Ask, ask_for
from optimist.experiment.decide import Decider, Pick
from optimist.experiment.explanation import Explanation
from optimist.experiment.fallback import forced
from optimist.experiment.stock import Stock
from optimist.schema.answers import Decision
from optimist.stats.events import REASON_BITS, REASONS
from optimist.store.frames import HEADER, pack_record
from optimist.store.ids import POSITION
from optimist.store.memo import Served
from optimist.store.messages import Claim, Receipt
from optimist.store.store import Loaded


@dataclass(slots=True)
class _Choice:
    task: Task
    ask: Ask
    served: list[Served]  # one for each rank
    records: bytes
    explanation: Explanation | None = None


class Choosing:
    """A request under a unit or request id is scored like any other, in case that it turns out to be new."""

    def __init__(self, state: Loaded, tasks: list[Task], now: float, stock: Stock) -> None:
        self._signer, self._keyed = state.signer, Keyed(state, now)
        self._unrecorded: list[tuple[Task, Result]] = []
        self._unkeyed: list[_Choice] = []
        self._claimed: list[_Choice] = []

        model, waiting, asks = state.model, [], []
        for task in tasks:
            request = task.request
            try:
                if request.force:
                    self._unrecorded.append((task, forced(model, request)))
                    continue
                ask = ask_for(model, request)
            except OptimistError as error:
                self._unrecorded.append((task, error))
                continue
            choice = _Choice(task, ask, [], b"")
            waiting.append(choice)
            asks.append(self._keyed.keeping_arm(task, ask) if task.held else ask)
            (self._unkeyed if request.unit is None and request.request_id is None else self._claimed).append(choice)

        if picks := stock.take(model, now, asks):
            waiting, asks = self._add_rank(waiting, asks, picks)
        if waiting:
            decider = Decider(model, now, stock.rng)
            while waiting:
                waiting, asks = self._add_rank(waiting, asks, decider.decide(asks))
        self.records = b"".join([choice.records for choice in self._unkeyed])
        self.claims: list[Claim] = [
            self._keyed.claim(choice.task, choice.served, choice.records) for choice in self._claimed
        ]

    def settle(self, receipt: Receipt) -> list[Task]:
        """Answer the tasks, and return those that need another round."""
        for task, result in self._unrecorded:
            task.finish(result)
        at, offset = receipt.at, HEADER.size
        for choice in self._unkeyed:
            choice.task.finish(self._answer(choice, choice.served, at, offset))
            offset += len(choice.records)

        again = []
        for choice, outcome in zip(self._claimed, receipt.claims, strict=True):
            task = choice.task
            if isinstance(outcome, int):
                task.finish(self._answer(choice, choice.served, at, outcome))
            elif memo := self._keyed.reusable(task, choice.ask, len(choice.served), outcome, receipt.closed):
                decision = self._answer(choice, memo.served, memo.at, memo.offset)
                if memo.deferred and not task.request.defer:
                    task.found = decision
                    again.append(task)
                else:
                    task.finish(decision)
            else:
                task.held = outcome
                again.append(task)
        return again

    def _add_rank(self, choices: list[_Choice], asks: list[Ask], picks: list[Pick]) -> tuple[list[_Choice], list[Ask]]:
        """Each rank is a decision of its own, among the arms that are left. Returns those that want another."""
        waiting, next_asks = [], []
        for choice, ask, pick in zip(choices, asks, picks, strict=True):
            request = choice.task.request
            record = pack_record(pick, request.defer)
            choice.records += record
            choice.served.append(
                (ask.menu.ids[pick.arm], pick.probability, REASONS[pick.flags & REASON_BITS], len(record))
            )
            if pick.explanation:
                choice.explanation = pick.explanation
            if request.top and len(choice.served) < request.top and (rest := ask.without(pick.arm)).eligible.any():
                waiting.append(choice)
                next_asks.append(self._keyed.keeping_arm(choice.task, rest) if choice.task.held else rest)
        return waiting, next_asks

    def _answer(self, choice: _Choice, served: list[Served], at: int, offset: int) -> Decision:
        arm, probability, reason, size = served[0]
        values, top = choice.ask.menu.values, choice.task.request.top
        decision: Decision = {
            "decision_id": self._signer.decision_id(POSITION.pack(at, offset, size)),
            "arm": arm,
            "value": values.get(arm),
            "probability": probability,
            "reason": reason,
        }
        if top:
            decision["ranking"] = []
            for arm, _, _, size in served[:top]:
                decision_id = self._signer.decision_id(POSITION.pack(at, offset, size))
                decision["ranking"].append({"arm": arm, "decision_id": decision_id, "value": values.get(arm)})
                offset += size
        if choice.explanation:
            decision["scores"], drivers = choice.explanation
            if drivers is not None and choice.served[0][0] == decision["arm"]:
                decision["drivers"] = drivers
        return decision
