"""Adds past results to an experiment's log."""

from functools import partial

from optimist.decisions.imported import Import, request_for, results_of
from optimist.decisions.request import with_schema_of
from optimist.engine.engine import Engine
from optimist.errors import ConflictError
from optimist.models.model import Model
from optimist.schema.answers import Outcome
from optimist.store.frames import pack_import
from optimist.store.state import State


async def import_results(engine: Engine, name: str, request: Import) -> Outcome:
    """Log one part of an import, unless it has been logged before."""
    parts = range(request.part, request.part + request.parts)
    while True:
        state = await engine.synced(name)
        if fixed := with_schema_of(state.model, request_for(state.model, request.rows[0])):
            results_of(Model(fixed), request.rows)  # rows that are refused must fix nothing
            await engine.store.define(name, fixed, state.revision, state.position)
            continue
        revision, source, frame = await engine.read(name, partial(_prepared, request), exact=False)
        status = await engine.store.add_import(name, revision, source, parts, frame)
        if status == b"out_of_order":
            raise ConflictError(
                f"part: the parts before {request.part} have yet to be sent, or only some of these have been."
            )
        if status != b"stale":
            return {"status": "applied" if status == b"applied" else "duplicate"}


def _prepared(request: Import, state: State) -> tuple[int, bytes, bytes]:
    """Return the revision that the rows were checked under, the import's key, and its frame."""
    return state.revision, state.signer.digest(request.id), pack_import(results_of(state.model, request.rows))
