"""Past results to start from: the body of `POST /experiments/{name}/import`."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from optimist import limits
from optimist.decisions.request import decision_request
from optimist.errors import InvalidRequestError
from optimist.models.model import Model
from optimist.schema.fields import Amount, Features, Strict, Text, examples
from optimist.schema.requests import ChooseRequest
from optimist.stats.events import ImportedResults


class ImportRow(Strict):
    """One or more past decisions that had the same arm and reward."""

    arm: Text
    reward: Amount | None = Field(default=None, description="Null if no reward came.")
    context: Features | None = None
    count: int = Field(default=1, ge=1, le=10**12, description="Of decisions just like this. 1 if there are features.")

    def as_request(self) -> ChooseRequest:
        """Return the request that the row stands for."""
        return {"experiment": "import", "context": self.context}


class Import(Strict):
    """One part of an import."""

    model_config = examples(
        {"id": "march", "rows": [{"arm": "a", "reward": 1, "count": 30}, {"arm": "a", "count": 970}]}
    )

    id: Text = Field(description="Names the data. Each of its parts counts once, however often it is sent.")
    part: int = Field(default=0, ge=0, le=10**9, description="Parts are numbered from 0, and sent in order.")
    rows: Annotated[list[ImportRow], Field(min_length=1, max_length=2 * limits.ARMS, fail_fast=True)]


def checked_row(model: Model, row: ImportRow) -> tuple[int, bytes]:
    """Check a row against its experiment, and return its slot and payload."""
    config, arms = model.config, model.learner.arms
    if model.definition.brings_actions or not config.arms:
        raise InvalidRequestError("arm: this experiment's requests bring their own actions, so it takes no import.")
    if row.arm not in arms.values:
        raise InvalidRequestError(
            f"arm: {row.arm!r} is not one of the experiment's arms. Remove that row, or add the arm."
        )
    low, high = config.reward.bounds
    if row.reward is not None and not low <= row.reward <= high:
        raise InvalidRequestError(f"reward: {row.reward:g} is outside the experiment's range, [{low:g}, {high:g}].")
    slot, request = arms.index[row.arm], decision_request(model, row.as_request())
    if model.has_features and row.count != 1:
        raise InvalidRequestError("count: a model with features learns from single decisions, and not from totals.")
    return slot, model.learner.payloads([request], [slot])[0]


def results_of(model: Model, rows: list[ImportRow]) -> ImportedResults:
    """Check rows against their experiment, and return them as the log keeps them."""
    slots, payloads = zip(*(checked_row(model, row) for row in rows), strict=True)
    values = [math.nan if row.reward is None else row.reward for row in rows]
    return ImportedResults(
        np.array(slots), np.array([row.count for row in rows], float), np.array(values), list(payloads)
    )
