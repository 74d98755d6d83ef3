"""What the embedded cluster raises: the API server's refusals, and troubles of the machine."""

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import Resource


class LocalError(Exception):
    """Local runs can't go on. The message is for the user."""


class StorageError(ApiError, LocalError):
    """The state folder can't be read or written. The request had no effect."""

    def __init__(self, message: str) -> None:
        super().__init__(507, "InsufficientStorage", message)


class Unsupported(Exception):
    """A pod asks for something that can't be done here. The message names the field."""


def first_cause(error: BaseException) -> BaseException:
    """Unwraps what task groups raise."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _named(resource: Resource, name: str) -> str:
    group = resource.api_version.rpartition("/")[0]
    return f'{resource.plural}{"." if group else ""}{group} "{name}"'


def not_found(resource: Resource, name: str) -> ApiError:
    return ApiError(404, "NotFound", f"{_named(resource, name)} not found")


def already_exists(resource: Resource, name: str, why: str = "") -> ApiError:
    return ApiError(409, "AlreadyExists", f"{_named(resource, name)} already exists{why}")


def conflict(resource: Resource, name: str, why: str) -> ApiError:
    return ApiError(409, "Conflict", f"Operation cannot be fulfilled on {_named(resource, name)}: {why}")


def invalid(resource: Resource, name: str, why: str) -> ApiError:
    return ApiError(422, "Invalid", f'{resource.kind} "{name}" is invalid: {why}')


def bad_request(why: str) -> ApiError:
    return ApiError(400, "BadRequest", why)
