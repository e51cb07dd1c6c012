"""Files that never change, named by their hash, on local disk or in S3."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from service.core.errors import Unavailable
from service.core.settings import PREFIX, Settings

if TYPE_CHECKING:
    from obstore.store import S3Credential

FOLDERS = "blobs", "patches", "updates"
_SMALL_FILE = 1 << 20
_UPLOAD_PATIENCE = 10
"""obstore sees no progress within an upload, so the timeout must cover a whole 5 MiB part."""


def blob_key(sha256: str) -> str:
    return f"blobs/{sha256}"


def patch_key(digest: str) -> str:
    return f"patches/{digest}"


def update_key(digest: str) -> str:
    return f"updates/{digest}"


class StoredFile(NamedTuple):
    key: str
    size: int
    written_at: float


class Store:
    def __init__(self, settings: Settings) -> None:
        self._folder = None if settings.store_url else settings.data.resolve() / "files"
        self._files: LocalStore | S3Store
        self._uploads: LocalStore | S3Store
        with _failing_as("open"):
            if self._folder:
                self._files = self._uploads = LocalStore(self._folder, mkdir=True)
            else:
                self._files = _s3(settings, settings.s3_timeout_seconds)
                self._uploads = _s3(settings, settings.s3_timeout_seconds * _UPLOAD_PATIENCE)

    def put(self, key: str, data: bytes) -> None:
        """When this returns, the file survives a power cut."""
        with _failing_as(f"write {key}"):
            if self._folder is None:
                files = self._files if len(data) <= _SMALL_FILE else self._uploads
                files.put(key, data, max_concurrency=2)
                return
            # obstore's local put is atomic, but does not wait for the disk.
            (self._folder / key).parent.mkdir(exist_ok=True)
            write_file(self._folder / key, data)

    def get(self, key: str) -> bytes:
        with _failing_as(f"read {key}"):
            return bytes(self._files.get(key).bytes())

    def get_range(self, key: str, start: int, end: int) -> bytes:
        with _failing_as(f"read {key}"):
            return bytes(self._files.get_range(key, start=start, end=end))

    def has(self, key: str) -> bool:
        with _failing_as(f"find {key}"), suppress(FileNotFoundError):
            self._files.head(key)
            return True
        return False

    def delete(self, key: str) -> None:
        with _failing_as(f"delete {key}"), suppress(FileNotFoundError):
            self._files.delete(key)

    def listing(self) -> list[StoredFile]:
        with _failing_as("list"):
            return [
                StoredFile(entry["path"], entry["size"], entry["last_modified"].timestamp())
                for folder in FOLDERS
                for entry in self._files.list(folder).collect()
            ]

    def check(self) -> None:
        """Raise Unavailable unless the store answers. A lookup would miss an absent bucket."""
        with _failing_as("list"):
            self._files.list("none").collect()


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, BlobtoolError) as error:
        raise Unavailable(f"the file store cannot {action}: {_cause_and_advice(error)}.") from error


def _cause_and_advice(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
    if words := getattr(cause, "strerror", None):
        return f"{words}. Check its folder and the disk"
    if "TimedOut" in str(cause) or "timed out" in str(cause):
        return f"it timed out. Check the link to it, or raise {PREFIX}S3_TIMEOUT_SECONDS"
    advice = "Check it and its settings"
    if any(proxy.startswith("socks") for proxy in getproxies().values()):
        advice = "S3 cannot be reached through a SOCKS proxy, so add its host to NO_PROXY"
    return str(cause).partition("\n")[0][:300] + f". {advice}"


def _s3(settings: Settings, silent_seconds: float) -> S3Store:
    config: dict[str, Any] = {"region": settings.s3_region}
    if settings.s3_access_key and settings.s3_secret_key:
        keys: S3Credential = {
            "access_key_id": settings.s3_access_key,
            "secret_access_key": settings.s3_secret_key.get_secret_value(),
            "token": None,
            "expires_at": None,
        }
        # Keys that are given as plain options would be joined by AWS_SESSION_TOKEN.
        config["credential_provider"] = lambda: keys
    elif not settings.s3_ambient_credentials:
        raise BlobtoolError(f"set {PREFIX}S3_ACCESS_KEY and {PREFIX}S3_SECRET_KEY")
    if settings.s3_endpoint:
        # Of obstore's names for an endpoint, this one wins over all AWS_ENDPOINT variables.
        config["aws_endpoint_url_s3"] = settings.s3_endpoint
    url = urlsplit(str(settings.store_url))
    return S3Store(
        url.netloc,
        prefix=unquote(url.path).strip("/") or None,
        client_options={
            "allow_http": (settings.s3_endpoint or "").startswith("http:"),
            "read_timeout": timedelta(seconds=silent_seconds),
            "timeout": timedelta(days=1),  # For a whole body, which may be large and slow.
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        **config,
    )
