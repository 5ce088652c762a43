"""The one shape of every error."""

from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from deadpan.errors import DeadpanError, InputError, TooLargeError, describe

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class ErrorDetail(BaseModel):
    code: str = Field(description="A fixed word for programs to match on.")
    message: str = Field(description="The cause, for people. It never holds a post's text.")


class ErrorBody(BaseModel):
    error: ErrorDetail


def json_response(body: BaseModel, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, _HEADERS.get(status), "application/json")


def error_response(error: DeadpanError) -> Response:
    detail = ErrorDetail(code=error.code, message=str(error))
    return json_response(ErrorBody(error=detail), error.status)


async def refusal(_request: Request, error: Exception) -> Response:
    """Put Deadpan's errors and the framework's own into that shape."""
    match error:
        case DeadpanError():
            return error_response(error)
        case RequestValidationError():
            return error_response(_invalid_body(error))
        case HTTPException(status_code=400):  # FastAPI could not even decode the body
            return error_response(InputError("The body is not readable UTF-8 JSON"))
        case HTTPException(status_code=status):
            detail = ErrorDetail(code=HTTPStatus(status).name.lower(), message=error.detail)
            response = json_response(ErrorBody(error=detail), status)
            response.headers.update(error.headers or {})
            return response
    raise error


def _invalid_body(error: RequestValidationError) -> DeadpanError:
    problems = [problem | {"loc": problem["loc"][1:] or ("body",)} for problem in error.errors()]
    first = problems[0]
    if first["type"] == "json_invalid":
        cause = first["ctx"]["error"]
        return InputError(f"The body is not JSON: {cause} (character {first['loc'][0]})")
    too_many = any(problem["type"] == "too_long" for problem in problems)
    return (TooLargeError if too_many else InputError)(describe(problems))
