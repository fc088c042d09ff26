"""An experiment as its owner describes it: the body of `PUT /experiments/{name}`."""

from collections import Counter
from typing import Annotated, Any, Self

import orjson
from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from optimist import limits
from optimist.errors import InvalidRequestError
from optimist.experiments.launch import Finish, Traffic
from optimist.features.rows import ARM_BYTES, packed_size
from optimist.features.schema import describe, kind_of
from optimist.policies import PolicySpec
from optimist.policies.ucb import UCB
from optimist.schema.fields import Features, Name, Seconds, Strict, Text, examples
from optimist.schema.reward import MetricSpec, OutcomeSpec, RewardSpec
from optimist.schema.validation import parsed


class Arm(Strict):
    """One variant that an experiment can serve."""

    id: Text
    value: Any = Field(
        default=None, description="Any JSON, returned with each decision. A new one restarts the arm's evidence."
    )
    features: Features | None = Field(default=None, description="With these, the arms share one linear model.")
    paused: bool = False

    @field_validator("value")
    @classmethod
    def _can_be_served(cls, value: Any) -> Any:
        try:
            encoded = orjson.dumps(value)
        except TypeError as error:
            raise ValueError(f"cannot be stored as JSON ({error}).") from None
        if _depth(value) > limits.VALUE_DEPTH:
            raise ValueError(f"is nested over {limits.VALUE_DEPTH} deep.")
        if len(encoded) > limits.VALUE_BYTES:
            raise ValueError(f"is over {limits.VALUE_BYTES:,} bytes. Store a reference to it instead.")
        if orjson.loads(encoded) != value:
            raise ValueError("holds NaN or an infinity, which JSON cannot carry.")
        return value

    @field_serializer("value")
    def _as_it_is(self, value: Any) -> Any:
        """Return to Python for each arm, so that a thread that encodes megabytes of values lets others run."""
        return value


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _as_arm(arm: Any) -> Any:
    if isinstance(arm, dict | Arm):
        return arm
    if isinstance(arm, str):
        return {"id": arm}
    raise ValueError('an arm is a string, or an object with an "id".')


AnyArm = Annotated[Arm, BeforeValidator(_as_arm, json_schema_input_type=Text | Arm)]


class Config(Strict):
    """An experiment's arms, policy and settings."""

    model_config = examples(
        {"arms": ["a", "b"]},
        {
            "arms": [{"id": "low", "value": {"price": 9}}, {"id": "high", "value": {"price": 19}}],
            "reward": {"range": [0, None], "window_s": 3600},
        },
        {"arms": ["a", "b"], "policy": {"name": "linucb", "alpha": 1, "lambda": 1}},
    )

    arms: list[AnyArm] = Field(
        default=[], max_length=limits.ARMS, description="Not needed if requests bring `actions`."
    )
    policy: PolicySpec = UCB()
    reward: RewardSpec = RewardSpec()
    default_arm: Text | None = Field(default=None, description="The first arm unless named.")
    holdout: float = Field(
        default=0, ge=0, le=1, description="The share of traffic that is spread uniformly: 0.1 is 10%."
    )
    half_life_s: Seconds | None = Field(default=None, description="Evidence this old counts half.")
    sticky_s: Seconds = Field(default=30 * 86_400, description="How long after its latest visit a unit keeps its arm.")
    retention_s: Seconds | None = Field(
        default=None, description="How long the log is kept: twice the window unless set."
    )
    pinned: Text | None = Field(default=None, description="The arm that everyone gets. Null unpins.")
    tolerance: float = Field(
        default=0.05, ge=0, le=1, description="How far below the best arm, as a share of it, is good enough to ship."
    )
    metrics: dict[Name, MetricSpec] = Field(
        default={}, max_length=limits.METRICS, description="Further outcomes to measure, by name."
    )
    finish: Finish | None = None
    traffic: Traffic = Field(default=1, description="The units that take part. The rest get the default arm.")
    log_units: bool = Field(default=False, description="Puts each unit's id in the log and the export.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self._check_arms()
        self._check_features()
        self._check_launch()
        self.policy = self.policy.checked(self.reward, [arm.id for arm in self.arms])
        if self.default_arm is None and self.arms:
            self.default_arm = self.arms[0].id
        return self

    def changed(self, *, arms: list[Arm], pinned: str | None, weights: dict[str, float]) -> Config:
        """Return a copy with other arms, and all that refers to them in line. `weights` are for restored arms."""
        ids = [arm.id for arm in arms]
        default_arm = self.default_arm if self.default_arm in ids else None
        policy = self.policy.for_arms(ids, weights)
        return parsed(
            Config, dict(self) | {"arms": arms, "pinned": pinned, "default_arm": default_arm, "policy": policy}
        )

    def spec_of(self, metric: str | None, value: float) -> OutcomeSpec:
        """Return the rules of the reward or of a metric, or raise `InvalidRequestError` if the value breaks them."""
        if metric and metric not in self.metrics:
            declared = ", ".join(map(repr, self.metrics)) or "none"
            raise InvalidRequestError(
                f"metric: {metric!r} is not one of the experiment's metrics, which are {declared}."
            )
        spec = self.metrics[metric] if metric else self.reward
        low, high = spec.bounds
        if not low <= value <= high:
            raise InvalidRequestError(f"reward: {value:g} is outside {self.range_in_words(metric)}")
        return spec

    def range_in_words(self, metric: str | None) -> str:
        """Describe the range of the reward or of a metric, for the end of an error."""
        spec, field = (self.metrics[metric], f"metrics.{metric}") if metric else (self.reward, "reward")
        low, high = ("null" if end is None else f"{end:g}" for end in spec.range)
        return f"the experiment's range, [{low}, {high}]. Widen {field}.range if it is real."

    def _check_arms(self) -> None:
        ids = Counter(arm.id for arm in self.arms)
        if not ids and not self.policy.works_with_features:
            raise ValueError('arms: list at least one, as in {"arms": ["a", "b"]}.')
        if len(ids) < len(self.arms):
            raise ValueError(f"arms: {ids.most_common(1)[0][0]!r} is listed more than once.")
        if self.default_arm is not None and self.default_arm not in ids:
            raise ValueError(f"default_arm: {self.default_arm!r} is not among the arms.")

    def _check_launch(self) -> None:
        if not self.arms and (self.finish or any(metric.guardrail for metric in self.metrics.values())):
            field = "finish" if self.finish else "metrics"
            raise ValueError(f"{field}: an automatic launch or a guardrail needs declared arms, and this has none.")
        if len(self.arms) * (1 + len(self.metrics)) > limits.REPORTED_CELLS:
            raise ValueError(f"metrics: arms × (1 + metrics) may be {limits.REPORTED_CELLS:,} at most.")

    def _check_features(self) -> None:
        kinds = {kind_of(arm.features) for arm in self.arms}
        if len(kinds) > 1:
            found = " and ".join(sorted(map(describe, kinds))[:2])
            raise ValueError(f"arms: all need features of the same kind, but these have {found}.")
        for arm in self.arms:
            if isinstance(arm.features, dict) and packed_size(arm.features) > ARM_BYTES:
                raise ValueError(f"arms: the features of {arm.id!r} are over {ARM_BYTES:,} bytes.")
        if kinds - {None} and not self.policy.works_with_features:
            raise ValueError(f'arms: policy {self.policy.name!r} does not use features. Use "linucb".')
