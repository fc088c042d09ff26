"""Adds past results to an experiment's log."""

from optimist.decisions.imported import Import, past_of
from optimist.decisions.request import shaped_by
from optimist.engine.engine import Engine
from optimist.errors import ConflictError
from optimist.models.model import Model
from optimist.schema.answers import Outcome


async def import_results(engine: Engine, name: str, request: Import) -> Outcome:
    while True:
        state = await engine.current(name)
        if shaped := shaped_by(state.model, request.rows[0].as_request()):
            past_of(Model(shaped), request.rows)  # rows that are refused must fix nothing
            await engine.store.define(name, shaped, state.revision, state.position)
            continue
        source, past = state.signer.digest(request.id), past_of(state.model, request.rows)
        verdict = await engine.store.add_past(name, state.revision, source, request.part, past)
        if verdict == b"out_of_order":
            raise ConflictError(f"part: the parts before {request.part} have yet to be sent.")
        if verdict != b"stale":
            return {"status": "applied" if verdict == b"applied" else "duplicate"}
