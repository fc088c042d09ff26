"""Adds past results to an experiment's log."""

from functools import partial
from typing import NamedTuple

from optimist.decisions.imported import Import, request_for, results_of
from optimist.decisions.request import with_schema_of
from optimist.engine.engine import Engine
from optimist.errors import ConflictError
from optimist.experiments.definition import Definition
from optimist.models.model import Model
from optimist.schema.answers import Outcome
from optimist.stats.events import ImportedResults
from optimist.store.state import State


class _SchemaToFix(NamedTuple):
    """The definition with the rows' features, and the state of the log that it was derived from."""

    definition: Definition
    revision: int
    head: int


class _Checked(NamedTuple):
    """The rows as the log keeps them, with the revision that they were checked under, and the import's key."""

    results: ImportedResults
    revision: int
    source: bytes


async def import_results(engine: Engine, name: str, request: Import) -> Outcome:
    """Log one part of an import, unless it has been logged before."""
    parts = range(request.part, request.part + request.parts)
    while True:
        ready = await engine.read(name, partial(_prepared, request), exact=False)
        if isinstance(ready, _SchemaToFix):
            await engine.store.define(name, ready.definition, ready.revision, ready.head)
            continue
        status = await engine.store.add_import(name, ready.revision, ready.source, parts, ready.results)
        if status == b"out_of_order":
            raise ConflictError(
                f"part: the parts before {request.part} have yet to be sent, or only some of these have been."
            )
        if status != b"stale":
            return {"status": "applied" if status == b"applied" else "duplicate"}


def _prepared(request: Import, state: State) -> _SchemaToFix | _Checked:
    """Check the rows, and return what is to be logged next."""
    if fixed := with_schema_of(state.model, request_for(state.model, request.rows[0])):
        results_of(Model(fixed), request.rows)  # rows that are refused must fix nothing
        return _SchemaToFix(fixed, state.revision, state.position)
    return _Checked(results_of(state.model, request.rows), state.revision, state.signer.digest(request.id))
