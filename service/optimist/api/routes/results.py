"""Routes for what an experiment has shown, and for the data behind it."""

import sys
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query
from pydantic import Field

from optimist import limits
from optimist.api.bodies import LargeBodyRoute
from optimist.api.dependencies import NameInPath, TheEngine
from optimist.api.documentation import failures
from optimist.api.responses import JsonLines
from optimist.decisions.imported import Import
from optimist.management import imports
from optimist.management.log_reader import Entry, read_log
from optimist.reports.report import Report, report_on
from optimist.reports.trend import Trend
from optimist.schema.answers import Outcome
from optimist.schema.fields import Parameters, Segment
from optimist.stats.breakdowns import ALL

router = APIRouter(prefix="/experiments/{name}", tags=["Evidence"], responses=failures(404), route_class=LargeBodyRoute)
_encode_lines = msgspec.json.Encoder().encode_lines


class ReportQuery(Parameters):
    """The parameters of a report."""

    segment: Segment | None = Field(default=None, description="Report on the trials that began with this `segment`.")


class LogQuery(Parameters):
    """The parameters of the log."""

    after: str | None = Field(
        default=None, max_length=limits.TEXT_LENGTH, description="Resume after this `decision_id`."
    )
    limit: int | None = Field(default=None, ge=1, description="Stop after this many lines.")
    closed: bool = Field(default=False, description="Give only the decisions whose reward is final.")


@router.get("/report")
async def get_report(name: NameInPath, query: Annotated[ReportQuery, Query()], engine: TheEngine) -> Report:
    """What to ship, with intervals, metrics and the lift, over the experiment's life. Look as often as you like."""
    outcomes = (await engine.store.usage(name)).outcomes
    return await engine.read(
        name, lambda state: report_on(state.model, engine.now(name), outcomes, query.segment or ALL)
    )


@router.get("/trend")
async def get_trend(name: NameInPath, engine: TheEngine) -> Trend:
    """Each arm's traffic, and the estimated regret, over the experiment's life."""
    return await engine.read(name, lambda state: Trend.of(state.model))


@router.get("/log", responses={200: {"content": {JsonLines.media_type: {}}}, **failures(410)})
async def get_log(name: NameInPath, query: Annotated[LogQuery, Query()], engine: TheEngine) -> JsonLines:
    """The retained decisions with their rewards so far, oldest first, as JSON Lines.

    Each has `decision_id`, `time`, `context`, `arm`, `probability`, `reward`, `rewarded`, `open`, `reason`
    and `restricted`, and where they apply `position`, `page`, `segment`, `unit`, `features`, `actions` and `metrics`.
    The header `Optimist-Logged` counts all decisions so far, including those that are no longer kept.
    """
    log = await read_log(engine, name, query.after, only_closed=query.closed)
    first = await anext(log.pages)  # before the response starts, so that an error has its status
    return JsonLines(_lines(first, log.pages, query.limit or sys.maxsize), headers={"optimist-logged": str(log.logged)})


async def _lines(page: list[Entry] | None, rest: AsyncIterator[list[Entry]], limit: int) -> AsyncIterator[bytes]:
    while page is not None:
        yield _encode_lines(page[:limit])
        limit -= len(page)
        page = await anext(rest, None) if limit > 0 else None


@router.post("/import", responses=failures(409, 413))
async def import_results(name: NameInPath, request: Import, engine: TheEngine) -> Outcome:
    """Warm-starts the policy with past results. `optimist import` reads them from a CSV."""
    return await imports.import_results(engine, name, request)
