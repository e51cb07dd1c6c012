"""Requests to one service with one token, and their failures in words."""

import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError
from socksio import SOCKSError

from blobtool.api.common import ErrorBody, Page
from blobtool.client.credentials import clean_token, is_local, parse_server, tls_context
from blobtool.errors import BlobtoolError

Shape = TypeVar("Shape", bound=BaseModel)
Body = BaseModel | bytes | None

_TIMEOUT = httpx.Timeout(120.0, connect=10.0)
_SAFE_TO_REPEAT = 429, 503
"""The service has changed nothing, so any request may be sent again."""
_NOT_TLS = "WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"
_LONGEST_WAIT = 3600.0
_PAGE = 1000
_NOT_IN_A_NAME = re.compile(r"[/\x00-\x1f\ud800-\udfff]")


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


def route(*parts: object) -> str:
    """A path under /v1 in which each part stays one part, whatever a user has typed."""
    for part in map(str, parts):
        if not part.strip(".") or _NOT_IN_A_NAME.search(part):
            raise BlobtoolError(f"`{part[:100]}` cannot be a name. Check its spelling.")
    return "/".join(["v1", *(quote(str(part), safe="") for part in parts)])


def retry_after(response: httpx.Response) -> float:
    value = response.headers.get("retry-after", "")
    return min(float(value), _LONGEST_WAIT) if value.isdecimal() else 1.0


def http_client(url: httpx.URL, **options: Any) -> httpx.Client:
    """It uses the environment's proxy, except for loopback, which a proxy cannot reach."""
    try:
        return httpx.Client(trust_env=not is_local(url), **options)
    except (ValueError, httpx.InvalidURL) as error:  # Its words may hold the proxy's password.
        raise BlobtoolError(
            "cannot use the proxy that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY describe. "
            "Give an address that starts with http://, https://, socks5:// or socks5h://."
        ) from error


class Connection:
    """Safe to share between threads. For `patience` seconds, a busy service is asked again."""

    def __init__(
        self, server: str, token: str, ca: Path | None, certificate: Path | None, patience: float
    ) -> None:
        url = parse_server(server)
        self.server = str(url).rstrip("/")
        self._patience = patience
        self._http = http_client(
            url,
            base_url=url,
            headers={"Authorization": f"Bearer {clean_token(token)}"},
            timeout=_TIMEOUT,
            verify=tls_context(ca, certificate) if url.scheme == "https" else True,
        )

    def close(self) -> None:
        self._http.close()

    def ask(
        self, shape: type[Shape], method: str, path: str, body: Body = None, **query: Any
    ) -> Shape:
        return self.parse(shape, self.send(method, path, body, **query))

    def each(self, shape: type[Page[Shape]], path: str, **query: Any) -> Iterator[Shape]:
        """Every item of a list. Pages are fetched as they are needed."""
        page = self.ask(shape, "GET", path, limit=_PAGE // 10, **query)
        yield from page.items
        while page.next:
            page = self.ask(shape, "GET", path, limit=_PAGE, after=page.next, **query)
            yield from page.items

    def send(self, method: str, path: str, body: Body = None, **query: Any) -> httpx.Response:
        content, headers = _encode(body)
        params = {name: value for name, value in query.items() if value is not None}
        deadline = time.monotonic() + self._patience
        while True:
            with self._failures():
                request = self._http.build_request(
                    method, path, params=params, content=content, headers=headers
                )
                response = self._http.send(request)
            wait = retry_after(response)
            if response.status_code not in _SAFE_TO_REPEAT or time.monotonic() + wait >= deadline:
                return self._require_success(response)
            time.sleep(max(wait, 0.1))

    def stream(self, path: str, start: int = 0) -> Iterator[bytes]:
        """A download's bytes from `start` on, as they arrive."""
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with self._failures(), self._http.stream("GET", path, headers=headers) as response:
            if not response.is_success:
                response.read()
            skip = 0 if self._require_success(response).status_code == 206 else start
            for chunk in response.iter_bytes():
                yield chunk[skip:]
                skip = max(0, skip - len(chunk))

    def parse(self, shape: type[Shape], response: httpx.Response) -> Shape:
        try:
            return shape.model_validate_json(response.content, extra="ignore")
        except ValidationError as error:
            raise Unavailable(
                f"the answer from {self.server} is not one that this blobtool knows. "
                "Check the address, or upgrade blobtool."
            ) from error

    def _require_success(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        status = response.status_code
        try:
            problem = ErrorBody.model_validate_json(response.content).error
        except ValidationError:
            raise Unavailable(
                self._describe_foreign_answer(response), retry_after(response)
            ) from None
        if status >= 500 or status in _SAFE_TO_REPEAT:
            raise Unavailable(problem.message, retry_after(response))
        raise ServiceError(problem.message, status, problem.code)

    def _describe_foreign_answer(self, response: httpx.Response) -> str:
        if response.has_redirect_location:  # Following it could hand the token to another host.
            target = response.headers["location"].partition("/v1/")[0][:200]
            return f"{self.server} redirects to {target}. Give the service's own address."
        return (
            f"{self.server} answered {response.status_code} {response.reason_phrase[:50]}, and "
            "not as blob-service does. Check the address, and any proxy in front of the service."
        )

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (httpx.InvalidURL, UnicodeError) as error:
            raise BlobtoolError("a value is too long or is not valid text. Correct it.") from error
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(f"cannot reach {self.server}: {why_unreachable(error)}") from error
        except SOCKSError as error:
            raise Unavailable("the proxy does not answer in SOCKS5. Check its address.") from error
        except httpx.HTTPError as error:
            raise Unavailable(
                f"{self.server} did not finish its answer ({str(error) or 'timed out'}). "
                "Check whether the request took effect, and try again."
            ) from error


def _encode(body: Body) -> tuple[bytes | None, dict[str, str]]:
    if isinstance(body, BaseModel):
        # Leaving out nulls lets an older service take a request that uses nothing new.
        return body.model_dump_json(exclude_none=True).encode(), {
            "Content-Type": "application/json"
        }
    return body, {} if body is None else {"Content-Type": "application/octet-stream"}


def why_unreachable(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"{cause.verify_message.rstrip('.')}. For a private authority, give --ca FILE."
    if isinstance(cause, ssl.SSLError) and cause.reason in _NOT_TLS:
        return "it does not speak TLS. Start its address with http://."
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason}). Check whether its address starts with http://."
    reason = getattr(cause, "strerror", None) or "no answer"
    return f"{reason}. Check the address, and that the service is running."
