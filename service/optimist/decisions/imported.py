"""Past results to start from: the body of `POST /experiments/{name}/import`."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from optimist import limits
from optimist.decisions.request import ask_for
from optimist.errors import InvalidRequestError
from optimist.features.encoder import shared_payload
from optimist.models.model import Model
from optimist.schema.fields import Amount, Features, Strict, Text, examples
from optimist.schema.requests import ChooseRequest
from optimist.stats.events import Past


class PastRow(Strict):
    arm: Text
    reward: Amount | None = Field(default=None, description="Null if nothing was heard.")
    context: Features | None = None
    count: int = Field(default=1, ge=1, le=10**12, description="Of decisions just like this. 1 if there are features.")

    def as_request(self) -> ChooseRequest:
        return {"experiment": "import", "context": self.context}


class Import(Strict):
    model_config = examples(
        {"id": "march", "rows": [{"arm": "a", "reward": 1, "count": 30}, {"arm": "a", "count": 970}]}
    )

    id: Text = Field(description="Names the data. Each of its parts counts once, however often it is sent.")
    part: int = Field(default=0, ge=0, le=10**9, description="Parts are numbered from 0, and sent in order.")
    rows: Annotated[list[PastRow], Field(min_length=1, max_length=2 * limits.ARMS, fail_fast=True)]


def checked_row(model: Model, row: PastRow) -> tuple[int, bytes]:
    """The row's slot and payload."""
    config, menu = model.config, model.menu
    if model.brings_actions or not config.arms:
        raise InvalidRequestError("arm: this experiment's requests bring their own actions, so it takes no import.")
    if row.arm not in menu.values:
        raise InvalidRequestError(
            f"arm: {row.arm!r} is not one of the experiment's arms. Remove that row, or add the arm."
        )
    low, high = config.reward.bounds
    if row.reward is not None and not low <= row.reward <= high:
        raise InvalidRequestError(f"reward: {row.reward:g} is outside the experiment's range, [{low:g}, {high:g}].")
    slot, context = menu.index[row.arm], ask_for(model, row.as_request()).context
    if model.space and row.count != 1:
        raise InvalidRequestError("count: a model with features learns from single decisions, and not from totals.")
    return slot, shared_payload(row.arm, context, menu.features[slot]) if menu.features else context


def past_of(model: Model, rows: list[PastRow]) -> Past:
    slots, payloads = zip(*(checked_row(model, row) for row in rows), strict=True)
    values = [math.nan if row.reward is None else row.reward for row in rows]
    return Past(np.array(slots), np.array([row.count for row in rows], float), np.array(values), list(payloads))
