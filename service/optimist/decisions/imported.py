"""Past results to start from: the body of `POST /experiments/{name}/import`."""

from typing import Annotated, Required, TypedDict

import numpy as np
from pydantic import Field, with_config

from optimist import limits
from optimist.decisions.request import decision_request
from optimist.errors import InvalidRequestError
from optimist.models.model import Model
from optimist.schema.fields import Amount, Features, Strict, Text, examples
from optimist.schema.requests import ChooseRequest
from optimist.stats.events import ImportedResults, Labels


@with_config(Strict.model_config)
class ImportRow(TypedDict, total=False):
    """One or more past decisions that had the same arm and reward."""

    arm: Required[Text]
    reward: Annotated[Amount | None, Field(description="Null if no reward came.")]
    context: Features | None
    count: Annotated[int, Field(ge=1, le=10**12, description="Of decisions just like this. 1 if there are features.")]
    features: Annotated[Features | None, Field(description="Of the action, where requests bring their own.")]
    position: Annotated[int | None, Field(ge=1, le=limits.TOP, description="Its place in a ranking.")]


class Import(Strict):
    """One part of an import."""

    model_config = examples(
        {"id": "march", "rows": [{"arm": "a", "reward": 1, "count": 30}, {"arm": "a", "count": 970}]}
    )

    id: Text = Field(description="Names the data. Each of its parts counts once, however often it is sent.")
    part: int = Field(default=0, ge=0, le=10**9, description="Parts are numbered from 0, and sent in order.")
    parts: int = Field(default=1, ge=1, le=100, description="How many parts in a row this holds, from `part` on.")
    rows: Annotated[list[ImportRow], Field(min_length=1, max_length=2 * limits.ARMS, fail_fast=True)]


def request_for(model: Model, row: ImportRow) -> ChooseRequest:
    """Return the request that a row stands for."""
    request: ChooseRequest = {"experiment": "import", "context": row.get("context")}
    if model.definition.brings_actions or not model.config.arms:
        request["actions"] = [{"id": row["arm"], "features": row.get("features")}]
    return request


def results_of(model: Model, rows: list[ImportRow]) -> ImportedResults:
    """Check rows against their experiment, and return them as the log keeps them."""
    learner, (low, high) = model.learner, model.config.reward.bounds
    values = np.array([row.get("reward") for row in rows], float)
    counts = np.array([row.get("count", 1) for row in rows], float)
    if model.definition.brings_actions or not model.config.arms:
        slots, requests = [0] * len(rows), [decision_request(model, request_for(model, row)) for row in rows]
    else:
        if unknown := {row["arm"] for row in rows} - learner.arms.values.keys():
            raise InvalidRequestError(
                f"arm: {min(unknown)!r} is not one of the experiment's arms. Remove that row, or add the arm."
            )
        slots, requests = (
            [learner.arms.index[row["arm"]] for row in rows],
            learner.requests([row.get("context") for row in rows]),
        )
    if len(outside := values[(values < low) | (values > high)]):
        raise InvalidRequestError(f"reward: {outside[0]:g} is outside the experiment's range, [{low:g}, {high:g}].")
    if model.has_features and (counts != 1).any():
        raise InvalidRequestError("count: a model with features learns from single decisions, and not from totals.")
    positions = [row.get("position") or 0 for row in rows]
    labels = list(map(Labels, positions)) if any(positions) else None
    return ImportedResults(np.array(slots), counts, values, learner.payloads(requests, slots), labels)
