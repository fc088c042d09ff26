"""OpenFeature's remote evaluation protocol: an experiment is a flag, and `targetingKey` is the unit."""

import asyncio
import logging
from contextlib import suppress
from hashlib import blake2s
from typing import Any, Literal, NotRequired, TypedDict

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, with_config

from optimist import limits
from optimist.api.documentation import failures
from optimist.api.fastpath.route import DecisionRoute
from optimist.engine.engine import Engine
from optimist.engine.tasks import Caller, Deliver
from optimist.errors import InternalError, InvalidRequestError, OptimistError, UnknownExperimentError
from optimist.features.rows import packed_size
from optimist.schema.answers import Decision, ErrorDetail, Reason
from optimist.schema.fields import EXAMPLE_ID, Features, examples
from optimist.schema.requests import BroadcastRequest, ChooseRequest
from optimist.schema.validation import adapter, invalid

logger = logging.getLogger(__name__)

PATH = "/ofrep/v1/evaluate/flags"
PREFIX = PATH + "/"


FlagReason = Literal["SPLIT", "STATIC", "UNKNOWN"]
_REASONS: dict[Reason, FlagReason] = {"pinned": "STATIC", "outside": "STATIC", "fallback": "UNKNOWN"}
_validate_features = adapter(Features).validator.validate_python


class EvaluationRequest(BaseModel):
    """A request to evaluate one flag, or all of them."""

    model_config = ConfigDict(**examples({"context": {"targetingKey": "user-42", "country": "DE"}}), strict=True)

    context: dict[str, Any] = Field(
        default={}, description="`targetingKey` is the unit. A `linucb` experiment uses the rest as named features."
    )


@with_config(
    examples({"key": "hero", "value": "b", "variant": "b", "reason": "SPLIT", "metadata": {"decision_id": EXAMPLE_ID}})
)
class Flag(TypedDict):
    """An evaluated flag. `value` is the arm's value, or its id if it has none."""

    key: str
    value: Any
    variant: str
    reason: FlagReason
    metadata: dict[str, str]


class FlagFailure(TypedDict):
    """A flag that could not be evaluated."""

    key: NotRequired[str]
    errorCode: Literal["FLAG_NOT_FOUND", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "PARSE_ERROR", "GENERAL"]
    errorDetails: str
    error: ErrorDetail


class Flags(TypedDict):
    """The answer of a bulk evaluation."""

    flags: list[Flag | FlagFailure]


class _NoTargetingKeyError(InvalidRequestError):
    def __init__(self) -> None:
        super().__init__("context.targetingKey: send the id of the user or session, so that it keeps its arm.")


def _features(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that can be features. An SDK sends all that it knows, so the rest is passed over."""
    room = limits.NAMED_BYTES - 10
    features: dict[str, Any] = {}
    for name, value in attributes.items():
        if name != "targetingKey" and value is not None and len(features) < limits.NAMED_FEATURES:
            with suppress(ValidationError):
                if (size := packed_size(feature := _validate_features({name: value}, strict=True))) <= room:
                    features, room = features | feature, room - size
    return features


def _request(key: str, evaluation: EvaluationRequest, is_bulk: bool) -> BroadcastRequest:
    unit = evaluation.context.get("targetingKey")
    if unit in (None, ""):
        raise _NoTargetingKeyError
    try:
        return adapter(BroadcastRequest).validator.validate_python(  # type: ignore[no-any-return]
            {"experiment": key, "unit": unit, "context": _features(evaluation.context), "defer": is_bulk}
            | {"context_is_optional": True, "leaves_schema_open": is_bulk}
        )
    except ValidationError as error:
        problems = error.errors()
        is_name = problems[0]["loc"] == ("experiment",)
        raise UnknownExperimentError(key[: limits.NAME_LENGTH]) if is_name else invalid(problems) from None


def _flag(key: str, result: Decision | OptimistError) -> Flag | FlagFailure:
    if isinstance(result, OptimistError):
        return {"key": key, **_failure(result)}
    metadata = {"reason": str(result["reason"])}
    if result["decision_id"]:
        metadata["decision_id"] = result["decision_id"]
    return {
        "key": key,
        "value": result["arm"] if result["value"] is None else result["value"],
        "variant": result["arm"],
        "reason": _REASONS.get(result["reason"], "SPLIT"),
        "metadata": metadata,
    }


def _failure(error: OptimistError) -> FlagFailure:
    failure: FlagFailure = {
        "errorCode": "GENERAL",
        "errorDetails": str(error),
        "error": {"code": error.code, "message": str(error)},
    }
    if isinstance(error, UnknownExperimentError):
        failure["errorCode"] = "FLAG_NOT_FOUND"
    elif isinstance(error, _NoTargetingKeyError):
        failure["errorCode"] = "TARGETING_KEY_MISSING"
    elif isinstance(error, InvalidRequestError):
        failure["errorCode"] = "PARSE_ERROR" if str(error).startswith("body:") else "INVALID_CONTEXT"
    return failure


def _status(result: object) -> int:
    if isinstance(result, OptimistError):
        return 400 if isinstance(result, InvalidRequestError) else result.status
    return 200


class _Bulk(DecisionRoute):
    def present(self, path: str, result: Any) -> tuple[int, object]:
        return _status(result), _failure(result) if isinstance(result, OptimistError) else result

    def responses(self) -> dict[int | str, dict[str, Any]]:
        meanings = {400: "The context is not valid.", 404: "No such experiment."}
        return failures(413, 429) | {
            code: {"model": FlagFailure, "description": text} for code, text in meanings.items()
        }


class _Single(_Bulk):
    def start(self, engine: Engine, path: str, request: Any, deliver: Deliver, caller: Caller) -> None:
        self.handler(engine, _request(path.removeprefix(PREFIX), request, is_bulk=False), deliver, caller)

    def present(self, path: str, result: Any) -> tuple[int, object]:
        return _status(result), _flag(path.removeprefix(PREFIX), result)


def _evaluate(engine: Engine, request: ChooseRequest, deliver: Deliver, caller: Caller) -> None:
    engine.choose(request, lambda result: deliver(_typed(engine, request["experiment"], result)), caller)


def _typed(engine: Engine, name: str, result: Decision | OptimistError) -> Decision | OptimistError:
    """Make a whole number a float if another arm's value is one. A flag has one type, and SDKs tell the two apart."""
    if (
        isinstance(result, dict)
        and type(result["value"]) is int
        and (model := engine.last_known(name))
        and model.has_float_values
    ):
        result["value"] = float(result["value"])
    return result


def _etag(answer: Flags) -> bytes:
    """Return a tag that changes with any flag's value or decision. A repeat has another reason, which is no change."""
    flags: list[Any] = answer["flags"]
    gist = [
        (flag["key"], flag.get("variant"), flag.get("value"), flag.get("metadata", {}).get("decision_id"))
        for flag in flags
    ]
    return b'"%b"' % blake2s(orjson.dumps(gist), digest_size=12).hexdigest().encode()


def _prefetch(engine: Engine, evaluation: EvaluationRequest, deliver: Deliver, caller: Caller) -> None:
    """Evaluate every experiment.

    A client fetches every flag, whether it shows it or not, so these decisions count only once exposed.
    """
    template = _request("all", evaluation, is_bulk=True)

    def evaluate(listing: asyncio.Future[list[str]]) -> None:
        if error := listing.exception():
            logger.error("The experiments could not be listed.", exc_info=error)
            deliver(InternalError())
            return
        names = listing.result()
        requests: list[ChooseRequest] = [template | {"experiment": name} for name in names]
        engine.choose_all(requests, lambda results: deliver(_flags(engine, names, results)), caller)

    asyncio.ensure_future(engine.names()).add_done_callback(evaluate)


def _flags(
    engine: Engine, names: list[str], results: list[Decision | OptimistError] | OptimistError
) -> Flags | OptimistError:
    if isinstance(results, OptimistError):
        return results
    named = zip(names, results, strict=True)
    return {
        "flags": [
            _flag(name, _typed(engine, name, result))
            for name, result in named
            if not isinstance(result, UnknownExperimentError)
        ]
    }


SINGLE = _Single("ofrep", "Evaluate an experiment as an OpenFeature flag", EvaluationRequest, Flag, _evaluate)
BULK = _Bulk("ofrep_bulk", "Prefetch every experiment as a flag", EvaluationRequest, Flags, _prefetch, etag=_etag)
