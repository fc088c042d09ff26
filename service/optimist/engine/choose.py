"""The decisions of one batch: made before the commit, and answered after it."""

from optimist.decisions.fallback import forced
from optimist.decisions.request import ask_for
from optimist.engine.choice import Choice, decision_of
from optimist.engine.prefetch import Stock, make
from optimist.engine.tasks import Result, Task
from optimist.errors import OptimistError
from optimist.models.actions import Ask
from optimist.store.assignment import Served
from optimist.store.frames import HEADER
from optimist.store.messages import Claim, Receipt
from optimist.store.state import State

# A request with no fields but these needs no `Choice`, which would cost as much as its decision.
_SIMPLE = frozenset({"experiment", "context", "actions", "eligible"})


class Choosing:
    __slots__ = ("_asks", "_choices", "_served", "_simple", "_state", "_unrecorded", "claims", "records")

    def __init__(self, state: State, tasks: list[Task], now: float, stock: Stock) -> None:
        self._state = state
        self._unrecorded: list[tuple[Task, Result]] = []
        self._simple: list[Task] = []
        self._asks: list[Ask] = []  # of the simple ones
        self._served: list[Served] = []
        self._choices: list[Choice] = []
        self.records = b""  # of all but the claims
        self.claims: list[Claim] = []
        if (usual := state.model.usual_ask) and not [task for task in tasks if len(task.request) > 1]:
            self._simple, self._asks = tasks, [usual] * len(tasks)
        else:
            self._sort(tasks, now)
        if self._asks or self._choices:
            self._decide(now, stock)

    def settle(self, receipt: Receipt) -> list[Task]:
        """Answer the tasks, and return those that need another round."""
        for task, result in self._unrecorded:
            task.finish(result)
        signer, at, offset = self._state.signer, receipt.at, HEADER.size
        for task, ask, served in zip(self._simple, self._asks, self._served, strict=False):
            task.finish(decision_of(signer, ask.menu, served, at, offset))
            offset += served[3]
        outcomes = iter(receipt.claims)
        for choice in self._choices:
            if choice.key is None:
                choice.recorded(at, offset)
                offset += len(choice.records)
            elif isinstance(outcome := next(outcomes), int):
                choice.recorded(at, outcome)
            else:
                choice.lost_to(outcome, receipt.closed)
        return [choice.task for choice in self._choices if choice.task.result is None]

    def _sort(self, tasks: list[Task], now: float) -> None:
        state, model = self._state, self._state.model
        for task in tasks:
            request = task.request
            try:
                if not self._choices and _SIMPLE.issuperset(request):  # the simple ones are decided first
                    self._asks.append(ask_for(model, request))
                    self._simple.append(task)
                elif request.get("force"):
                    self._unrecorded.append((task, forced(model, request)))
                else:
                    self._choices.append(Choice(state, task, ask_for(model, request), now))
            except OptimistError as error:
                self._unrecorded.append((task, error))

    def _decide(self, now: float, stock: Stock) -> None:
        state, choices, simple = self._state, self._choices, len(self._asks)
        asks = self._asks + [choice.next_ask() for choice in choices] if choices else self._asks
        decider = None
        made = stock.take(state, now, asks) or make(decider := stock.decider(state, now), asks)
        served, records, explanations = made
        self._served, self.records = served, b"".join(records[:simple])
        if not choices:
            return
        for row, explanation in explanations.items():
            choices[row - simple].explanation = explanation
        served, records = served[simple:], records[simple:]
        while choices := [
            choice for choice, arm, record in zip(choices, served, records, strict=True) if choice.add_rank(arm, record)
        ]:
            decider = decider or stock.decider(state, now)
            served, records, _ = make(decider, [choice.next_ask() for choice in choices])
        self.records += b"".join([choice.records for choice in self._choices if choice.key is None])
        self.claims = [choice.claim() for choice in self._choices if choice.key is not None]
