"""A batch of choices, from request to answer."""

from functools import partial

from msgspec import Struct

from optimist.decisions.fallback import forced, outside
from optimist.decisions.request import decision_request
from optimist.decisions.traffic import is_outside
from optimist.engine.attachments import with_candidates
from optimist.engine.detailed_choice import DetailedChoice, answer_for, claim_for
from optimist.engine.prefetch import Decide, NewDecision, Prefetcher
from optimist.engine.tasks import Answer, ChoiceTask, Result
from optimist.errors import OptimistError
from optimist.models.actions import DecisionRequest
from optimist.stats.events import Labels
from optimist.store.frames import HEADER
from optimist.store.messages import Commit, Receipt
from optimist.store.records import labelled
from optimist.store.state import State

# A request with no fields but these needs no `DetailedChoice`, which would cost as much as its decision.
_SIMPLE_FIELDS = frozenset({"experiment", "context", "actions", "eligible", "unit", "request_id"})


class _SortedChoices(Struct):
    """Valid and invalid choices, sorted by what each needs."""

    simple: list[ChoiceTask]
    requests: list[DecisionRequest]  # of the simple ones
    detailed: list[DetailedChoice]
    answered: list[tuple[ChoiceTask, Result]]  # without a new decision


def choose(state: State, tasks: list[ChoiceTask], commit: Commit, prefetcher: Prefetcher, now: float) -> Answer:
    """Validate choices, decide on their arms, and add those to a commit. Returns what answers them.

    Even a refusal waits for the receipt, because it may rest on a definition that has since changed.
    A task that is left without a result gets another attempt.
    """
    batch = _validate(state, tasks, commit, now)
    decisions = _decide(state, batch, prefetcher, now)
    _add_to(commit, state, batch, decisions)
    return partial(_answer, state, batch, decisions, commit, now)


def _validate(state: State, tasks: list[ChoiceTask], commit: Commit, now: float) -> _SortedChoices:
    model, batch = state.model, _SortedChoices([], [], [], [])
    for task in tasks:
        request = task.request
        task.key = request.get("request_id") if (unit := request.get("unit")) is None else unit
        is_simple = _SIMPLE_FIELDS.issuperset(request) and not (task.stored or model.logs_units)
        try:
            if not model.has_all_traffic and not request.get("force") and is_outside(model, request):
                batch.answered.append((task, outside(model, request)))
            elif decision := task.unexposed:
                batch.answered.append((task, decision))
                ids = [rank["decision_id"] or "" for rank in decision.get("ranking") or [decision]]
                commit.add_feedback([{"position": state.signer.position(each)} for each in ids])
            elif is_simple and not batch.detailed:  # simple ones are decided first
                batch.requests.append(decision_request(model, request))
                batch.simple.append(task)
            elif request.get("force"):
                batch.answered.append((task, forced(model, request)))
            else:
                batch.detailed.append(DetailedChoice(state, task, decision_request(model, request), commit, now))
        except OptimistError as error:
            batch.answered.append((task, task.unexposed or error))
    return batch


def _decide(state: State, batch: _SortedChoices, prefetcher: Prefetcher, now: float) -> list[NewDecision]:
    """Give every choice its arms, and return those of the simple ones."""
    requests = batch.requests
    if not batch.detailed:
        return prefetcher.decider_for(state, now, requests)(requests) if requests else []
    requests = [*requests, *map(DetailedChoice.next_request, batch.detailed)]
    decide = prefetcher.decider_for(state, now, requests)
    decisions = decide(requests)
    _add_ranks(batch.detailed, decisions[len(batch.simple) :], decide)
    return decisions[: len(batch.simple)]


def _add_ranks(choices: list[DetailedChoice], decisions: list[NewDecision], decide: Decide) -> None:
    """Hand each choice its first rank, and decide on further ones for as long as any wants them."""
    while choices := [choice for choice, decision in zip(choices, decisions, strict=True) if choice.add_rank(decision)]:
        decisions = decide([choice.next_request() for choice in choices])


def _add_to(commit: Commit, state: State, batch: _SortedChoices, decisions: list[NewDecision]) -> None:
    """Add the records of the choices that have no key, and a claim for each of the others."""
    records, claims = [], []
    for place, task in enumerate(batch.simple):
        decision = decisions[place]
        if state.model.logs_candidates and (
            labels := with_candidates(Labels(), batch.requests[place], decision.record, commit)
        ):
            decision.replace_record(labelled(decision.record, labels))
        if task.key is None:
            records.append(decision.record)
        else:
            claims.append(claim_for(state.signer, task, [decision], decision.record))
    for choice in batch.detailed:
        if choice.task.key is None:
            records.append(choice.records)
        else:
            claims.append(choice.claim())
    commit.records, commit.claims = b"".join(records), claims or None


def _answer(
    state: State, batch: _SortedChoices, decisions: list[NewDecision], commit: Commit, now: float, receipt: Receipt
) -> None:
    for task, result in batch.answered:
        task.finish(result)
    at, offset, claims, signer = receipt.at, HEADER.size, iter(receipt.claims), state.signer
    for place, task in enumerate(batch.simple):
        request, decision = batch.requests[place], decisions[place]
        if task.key is None:
            task.finish(answer_for(signer, request.actions, decision, at, offset))
            offset += decision.size
        elif isinstance(claim := next(claims), int):
            task.finish(answer_for(signer, request.actions, decision, at, claim))
        else:
            DetailedChoice(state, task, request, commit, now).answer_from(claim, receipt.closed)
    for choice in batch.detailed:
        if choice.task.key is None:
            choice.answer(at, offset)
            offset += len(choice.records)
        elif isinstance(claim := next(claims), int):
            choice.answer(at, claim)
        else:
            choice.answer_from(claim, receipt.closed)
