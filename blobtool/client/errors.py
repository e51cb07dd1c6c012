"""The two ways in which a request fails."""

from blobtool.errors import BlobtoolError


class ServiceError(BlobtoolError):
    """The service has refused the request. `code` is a stable word, such as `not_found`."""

    def __init__(self, message: str, status: int, code: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Unavailable(BlobtoolError):
    """No verdict came: the network, a proxy or the service is down or busy. Try again later."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
