"""Every failure that Deadpan explains to its user. Each carries its HTTP status."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_SHOWN_PROBLEMS = 5
_SHOWN_NAME_CHARS = 64


class DeadpanError(Exception):
    """The base class. Its message is one line and holds none of the user's text."""

    status = 503
    code = "unavailable"


class SetupError(DeadpanError):
    """A bundle, checkpoint, device or setting that cannot be used."""


class UnauthorizedError(DeadpanError):
    status = 401
    code = "unauthorized"


class TooLargeError(DeadpanError):
    status = 413
    code = "too_large"


class InputError(DeadpanError, ValueError):
    status = 422
    code = "invalid_input"


class OverloadedError(DeadpanError):
    status = 429
    code = "overloaded"


class ClientLeftError(DeadpanError):
    status = 499  # nginx's code for this; it reaches the logs and metrics only
    code = "client_left"


class ServerError(DeadpanError):
    """What a client raises for a refusal, or for a server that it cannot reach (status 0)."""

    def __init__(self, message: str, status: int = 0, code: str = "unreachable") -> None:
        super().__init__(message)
        self.status, self.code = status, code


class InferenceError(DeadpanError):
    code = "inference_failed"


class DeadlineError(DeadpanError):
    status = 504
    code = "deadline_exceeded"


def describe(problems: ValidationError | list[ErrorDetails]) -> str:
    """Name each bad field and the cause in one line, without the field's value."""
    if isinstance(problems, ValidationError):
        problems = problems.errors()
    parts = []
    for problem in problems[:_SHOWN_PROBLEMS]:
        field = ".".join(ascii(step).strip("'")[:_SHOWN_NAME_CHARS] for step in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ").replace(" after validation", "")
        if problem["type"] == "extra_forbidden":
            cause = "Unknown field"
        parts.append(f"{field}: {cause}" if field else cause)
    if len(problems) > _SHOWN_PROBLEMS:
        parts.append(f"and {len(problems) - _SHOWN_PROBLEMS} more")
    return "; ".join(parts)


def first_line(error: BaseException) -> str:
    """The gist of a library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
