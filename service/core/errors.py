"""Refusals, each with its HTTP status and a stable word for programs."""

from blobtool.errors import BlobtoolError


class ServiceError(BlobtoolError):
    status = 422
    code = "invalid"
    retry_after: int | None = None


class Unauthorized(ServiceError):
    status, code = 401, "unauthorized"


class Forbidden(ServiceError):
    status, code = 403, "forbidden"


class NotFound(ServiceError):
    status, code = 404, "not_found"


class Conflict(ServiceError):
    status, code = 409, "conflict"


class PackFirst(ServiceError):
    """Packing this upload would run the model, which the service never does."""

    code = "pack_first"


class OverQuota(ServiceError):
    status, code = 409, "over_quota"


class TooLarge(ServiceError):
    status, code = 413, "too_large"


class RateLimited(ServiceError):
    status, code, retry_after = 429, "rate_limited", 1


class Unavailable(ServiceError):
    """The database or the file store failed. Nothing was changed, so it is safe to try again."""

    status, code, retry_after = 503, "unavailable", 2
