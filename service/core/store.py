"""Files that never change, named by their hash, on local disk or in S3."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from service.core.errors import Unavailable
from service.core.settings import PREFIX, Settings

FOLDERS = "blobs", "patches"


def blob_key(sha256: str) -> str:
    return f"blobs/{sha256}"


def patch_key(digest: str) -> str:
    return f"patches/{digest}"


class StoredFile(NamedTuple):
    key: str
    size: int
    written_at: float


class Store:
    def __init__(self, settings: Settings) -> None:
        self._folder = None if settings.store_url else settings.data.resolve() / "files"
        with _failing_as("open"):
            self._files = LocalStore(self._folder, mkdir=True) if self._folder else _s3(settings)

    def put(self, key: str, data: bytes) -> None:
        """When this returns, the file survives a power cut."""
        with _failing_as(f"write {key}"):
            if self._folder is None:
                self._files.put(key, data)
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
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        words = getattr(cause, "strerror", None) or str(cause).partition("\n")[0][:300]
        raise Unavailable(
            f"the file store cannot {action}: {words}. Check it and its free space."
        ) from error


def _s3(settings: Settings) -> S3Store:
    config: dict[str, Any] = {"region": settings.s3_region}
    if settings.s3_access_key and settings.s3_secret_key:
        config["access_key_id"] = settings.s3_access_key
        config["secret_access_key"] = settings.s3_secret_key.get_secret_value()
    elif not settings.s3_ambient_credentials:
        raise BlobtoolError(f"set {PREFIX}S3_ACCESS_KEY and {PREFIX}S3_SECRET_KEY")
    if settings.s3_endpoint:
        config["endpoint"] = settings.s3_endpoint
    return S3Store.from_url(
        str(settings.store_url),
        client_options={"allow_http": (settings.s3_endpoint or "").startswith("http:")},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        **config,
    )
