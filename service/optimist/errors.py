"""What can go wrong, each with the HTTP status and the stable code that callers see."""

from collections.abc import Iterable
from itertools import islice
from typing import ClassVar


class OptimistError(Exception):
    """A failure whose message is written for the caller: it names the cause and the fix."""

    status: ClassVar[int]
    code: ClassVar[str]

    def body(self) -> dict[str, dict[str, str]]:
        return {"error": {"code": self.code, "message": str(self)}}


class UnauthorizedError(OptimistError):
    status, code = 401, "unauthorized"


class ForbiddenError(OptimistError):
    status, code = 403, "forbidden"


class NotFoundError(OptimistError):
    status, code = 404, "not_found"


class UnknownExperimentError(OptimistError):
    status, code = 404, "unknown_experiment"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"experiment: {name!r} does not exist. Check its name, or create it with a PUT or `optimist apply`."
        )


class UnknownDecisionError(OptimistError):
    status, code = 404, "unknown_decision"

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "decision_id: no such decision. Send the id exactly as /choose returned it; "
            "ids of a deleted or reset experiment are void."
        )


class MethodNotAllowedError(OptimistError):
    status, code = 405, "method_not_allowed"


class ConflictError(OptimistError):
    status, code = 409, "conflict"


class WindowClosedError(OptimistError):
    status, code = 410, "window_closed"


class VersionMismatchError(OptimistError):
    status, code = 412, "version_mismatch"


class TooLargeError(OptimistError):
    status, code = 413, "too_large"


class InvalidRequestError(OptimistError):
    status, code = 422, "invalid_request"


class OverloadedError(OptimistError):
    status, code = 429, "overloaded"


class InternalError(OptimistError):
    status, code = 500, "internal"

    def __init__(self) -> None:
        super().__init__("The service failed. Its log says why.")


class UnavailableError(OptimistError):
    status, code = 503, "unavailable"


class RedisRefusedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("Redis refused the command. The service's log says why.")


class UnreadableError(OptimistError):
    """An experiment's stored data is damaged, or is in a format that this release does not know."""

    status, code = 503, "unreadable_experiment"


class StartupError(Exception):
    """The service cannot start as configured. The message is shown to the operator as it is."""


class InputError(Exception):
    """A file or an option that a command cannot use. The message is shown to the user as it is."""


def not_an_arm(field: str, name: object, arms: Iterable[str]) -> InvalidRequestError:
    known = [repr(arm) for arm in islice(arms, 11)]
    listed = ", ".join(known[:10]) + (", …" if len(known) > 10 else "")
    return InvalidRequestError(f"{field}: {name!r} is not one of the arms, which are {listed or 'none'}.")
