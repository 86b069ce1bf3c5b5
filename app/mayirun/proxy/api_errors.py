"""Whatever goes wrong, as an error in OpenAI's shape."""

import logging
from typing import Any

from mayirun.errors import Refusal
from mayirun.models.protocol import ModelError, ModelMissing, WindowExceeded

log = logging.getLogger(__name__)

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# The upstream's other statuses are about our request to it, not the client's to us: its 401 is our key.
_PASSED_ON = (400, 413, 422, 429, 500, 503, 504)


class ApiError(Refusal):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        final: bool = False,
    ) -> None:
        """`final` marks a 5xx that the same request would only meet again."""
        super().__init__(message)
        self.status, self.param, self.code, self.final = status, param, code, final

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def invalid(field: str, problem: str, status: int = 400) -> ApiError:
    """`problem` goes on from the field's name, as in "must be a string"."""
    return ApiError(status, f"`{field[:200]}` {problem}.", param=field[:200])


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case ModelMissing():
            return ApiError(404, str(error), param="model", code="model_not_found")
        case WindowExceeded():
            message = f"{error} With Ollama, context_window sets the window's size."
            return ApiError(400, message, param="messages", code="context_length_exceeded")
        case ModelError(status=status):
            code = "upstream_timeout" if status == 504 else "upstream_error"
            final = status in (401, 403, 404, 405)
            return ApiError(status if status in _PASSED_ON else 502, str(error), code=code, final=final)
    log.error("A request to /v1 failed", exc_info=error)
    return ApiError(500, "mayirun hit a bug; report the error in its terminal.", final=True)
