"""An experiment as `GET /experiments/{name}` shows it."""

import math
from typing import Self

from pydantic import BaseModel, Field

from optimist.experiments.config import Config
from optimist.features.schema import FeatureSchema
from optimist.models.model import Model
from optimist.reports.assessment import Assessment
from optimist.reports.health import Code


class ArmTotals(BaseModel):
    """An arm's totals over the experiment's whole life."""

    decisions: int
    rewards: int = Field(description="How many of the decisions were rewarded.")
    reward_sum: float
    mean: float | None = Field(description="Null until there is something to average.")


class Summary(BaseModel):
    """An experiment's configuration and totals."""

    name: str
    version: int = Field(description="Counts changes to `config`.")
    config: Config
    shape: FeatureSchema | None = Field(description="The features that requests bring, once the first has fixed that.")
    decisions: int
    arms: dict[str, ArmTotals] = Field(description="Dropped arms are included.")

    @classmethod
    def of(cls, name: str, model: Model) -> Self:
        """Summarise a model."""
        tally, definition = model.tally, model.definition
        means = tally.means(model.learner.evidence.missing_is_zero)
        columns = (column.tolist() for column in (tally.decisions, tally.rewards, tally.reward_sum, means))
        arms = {
            arm: ArmTotals(
                decisions=decisions,
                rewards=rewards,
                reward_sum=total,
                mean=None if math.isnan(mean) else mean,
            )
            for arm, decisions, rewards, total, mean in zip(model.names, *columns, strict=True)
        }
        total = int(tally.decisions.sum())
        return cls(
            name=name,
            version=definition.version,
            config=definition.config,
            shape=definition.features,
            decisions=total,
            arms=arms,
        )


class Listed(Summary):
    """An experiment in the list of all, with the gist of its report."""

    winner: str | None = None
    recommended: str | None = None
    health: list[Code] = []

    @classmethod
    def assessed(cls, name: str, model: Model, assessment: Assessment) -> Self:
        """Summarise a model and its assessment."""
        gist = {
            "winner": assessment.standing.winner,
            "recommended": assessment.standing.recommended,
            "health": [finding.code for finding in assessment.health],
        }
        return cls.of(name, model).model_copy(update=gist)
