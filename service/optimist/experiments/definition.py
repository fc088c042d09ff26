"""An experiment's configuration, with what the service adds to it, and the rules for changing either."""

from typing import Self

from pydantic import Field

from optimist import limits
from optimist.errors import ConflictError, InvalidRequestError
from optimist.experiments.config import Arm, Config
from optimist.features.encoder import encoder_for
from optimist.features.schema import FeatureSchema, describe, kind_of
from optimist.policies.base import Policy
from optimist.schema.fields import Strict
from optimist.schema.reward import OutcomeSpec


class Definition(Strict):
    """What is stored of an experiment, apart from its evidence."""

    config: Config
    slots: list[str]  # every arm there ever was. An arm's place here indexes its statistics, for good.
    dropped: list[Arm] = []  # as they were, so that they can be restored
    dropped_weights: dict[str, float] = {}  # likewise
    features: FeatureSchema | None = Field(default=None, alias="shape")  # None until a request brings features
    value_versions: dict[str, int] = {}  # the version in which an arm's value last changed, where it has
    metric_slots: list[str] = []  # every metric there ever was. The log knows one by its place here, from 1
    automatic: list[str] = []  # the automatic actions that have been taken, so that none is taken twice
    version: int = 1  # counts changes to `config`

    @property
    def brings_actions(self) -> bool:
        """Whether each request brings its own actions, in place of choosing among the declared arms."""
        return bool(self.features and self.features.brings_actions)

    @property
    def cells(self) -> int:
        """How many numbers the matrices of a new model have."""
        return self._matrices() * self._first_dimensions() ** 2

    @classmethod
    def first(cls, config: Config, version: int = 1) -> Self:
        """Return the definition of a new or reset experiment."""
        _check_playable(config)
        return cls(
            config=config, slots=[arm.id for arm in config.arms], metric_slots=list(config.metrics), version=version
        )

    def with_schema(self, features: FeatureSchema) -> Self:
        """Return it with its feature schema fixed, or raise if the model would be too large."""
        fixed = self.model_copy(update={"features": features})
        return fixed._checked(fixed._first_dimensions())

    def completed(self, config: Config) -> Config:
        """Return `config` with the current pauses and pin, wherever it does not name those fields itself."""
        paused = {arm.id for arm in self.config.arms if arm.paused}
        arms = [
            arm.model_copy(update={"paused": True})
            if arm.id in paused and "paused" not in arm.model_fields_set
            else arm
            for arm in config.arms
        ]
        pinned = config.pinned
        if "pinned" not in config.model_fields_set:
            pinned, listed = self.config.pinned, {arm.id for arm in arms}
            arms += [arm for arm in self.config.arms if arm.id == pinned and pinned not in listed]
        return config.changed(arms=arms, pinned=pinned, weights=self.dropped_weights)

    def revalued_by(self, config: Config) -> list[str]:
        """List the arms, dropped ones included, to which a configuration gives another value."""
        values = {arm.id: arm.value for arm in self.dropped + self.config.arms}
        return [arm.id for arm in config.arms if values.get(arm.id, arm.value) != arm.value]

    def revised(self, config: Config, dimensions: int) -> Self:
        """Return the next version, for a model that has that many dimensions now.

        Raises `ConflictError` if the statistics would mean something else under it.
        """
        _check_playable(config)
        if clash := self._clash(config):
            raise ConflictError(
                f"{clash}, which would make the stored statistics meaningless. "
                "Use a new experiment name, or reset this experiment first."
            )
        known = set(self.slots)
        slots = self.slots + [arm.id for arm in config.arms if arm.id not in known]
        kept = {arm.id for arm in config.arms}
        dropped = [arm for arm in self.dropped + self.config.arms if arm.id not in kept]
        weights = self.dropped_weights | self.config.policy.arm_weights
        changed = {
            "config": config,
            "slots": slots,
            "dropped": dropped,
            "dropped_weights": {arm: weight for arm, weight in weights.items() if arm not in kept},
            "value_versions": self.value_versions | dict.fromkeys(self.revalued_by(config), self.version + 1),
            "metric_slots": list(dict.fromkeys([*self.metric_slots, *config.metrics])),
            "version": self.version + 1,
        }
        revised = self.model_copy(update=changed)
        if len(revised.metric_slots) > limits.METRICS_EVER:
            raise InvalidRequestError(f"metrics: an experiment can have {limits.METRICS_EVER} over its life.")
        return revised._checked(dimensions) if len(slots) > len(self.slots) else revised

    def _clash(self, new: Config) -> str | None:
        old = self.config
        kept = [
            (f"metrics.{name}", old.metrics[name], new.metrics[name]) for name in old.metrics if name in new.metrics
        ]
        for outcome in [("reward", old.reward, new.reward), *kept]:
            if clash := _outcome_clash(*outcome):
                return clash
        if self._suits(old.policy) and not self._suits(new.policy):
            return f"policy: {new.policy.name!r} and {old.policy.name!r} disagree on whether requests have features"
        if not self.features:
            return "arms: none would be left, as if requests brought their own" if old.arms and not new.arms else None
        if new.policy.options.intercept != old.policy.options.intercept:
            return f"policy.intercept: it changes from {str(old.policy.options.intercept).lower()}"
        if not self.features.brings_actions and (not new.arms or kind_of(new.arms[0].features) != self.features.action):
            return f"arms: they no longer have {describe(self.features.action)} each"
        return None

    def _suits(self, policy: Policy) -> bool:
        return policy.works_with_features if self.features else policy.works_without_features

    def _checked(self, dimensions: int) -> Self:
        if len(self.slots) > limits.ARMS_EVER:
            raise InvalidRequestError(
                f"arms: an experiment can have {limits.ARMS_EVER:,} over its life, dropped ones included. "
                "Start a new one, or send short-lived items as `actions`."
            )
        matrices = self._matrices()
        if self.features and (dimensions > limits.DIMENSIONS + 1 or matrices * dimensions**2 > limits.MODEL_CELLS):
            raise InvalidRequestError(
                f"context: the model would be {matrices:,} × {dimensions:,}² numbers. The limits are "
                f"{limits.DIMENSIONS:,} dimensions and {limits.MODEL_CELLS:,} numbers. Use fewer features or arms."
            )
        return self

    def _first_dimensions(self) -> int:
        return encoder_for(self.features, intercept=self.config.policy.options.intercept).size if self.features else 0

    def _matrices(self) -> int:
        return 1 if self.features and self.features.is_shared else len(self.slots)


def _outcome_clash(path: str, old: OutcomeSpec, new: OutcomeSpec) -> str | None:
    for field in ("missing", "combine"):
        if getattr(old, field) != getattr(new, field):
            return f"{path}.{field}: it changes from {getattr(old, field)!r}"
    return f"{path}.range: it narrows" if new.bounds[0] > old.bounds[0] or new.bounds[1] < old.bounds[1] else None


def _check_playable(config: Config) -> None:
    if config.arms and all(arm.paused for arm in config.arms):
        raise InvalidRequestError("arms: all would be paused. Leave at least one to serve.")
    paused = {arm.id: arm.paused for arm in config.arms}
    if config.pinned is not None and config.pinned not in paused:
        raise InvalidRequestError(
            f"pinned: {config.pinned!r} would not be one of the arms. Check its spelling, or unpin it first."
        )
    if config.pinned is not None and paused[config.pinned]:
        raise InvalidRequestError(
            f"pinned: {config.pinned!r} cannot be both pinned and paused. Unpin or resume it first."
        )
