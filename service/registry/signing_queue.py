"""Runs the admin's signing command in the background, so that no poll or lock waits for it.

A poll that needs a new release asks for it here, and tells the device to come back. The signed
release goes into the database, where the next poll finds it, whichever process answers. Nothing is
owed: if the process ends first, that poll asks again.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import func, select

from blobtool.errors import BlobtoolError
from blobtool.release import Release
from service.audit.events import record
from service.audit.tables import EventRow
from service.core.context import Context, Transaction
from service.core.logs import log_failure
from service.registry.releases import insert_release
from service.registry.signatures import sign_by_command

REST_AFTER_FAILURE = 15.0


def signing_trouble(tx: Transaction) -> str:
    """Read from the audit log, since another process may have run the command."""
    if not tx.context.settings.signing_command:
        return ""
    failed, *worked = (
        tx.session.scalar(select(func.max(EventRow.id)).where(EventRow.action == action)) or 0
        for action in ("signing.failed", "signing.recovered", "release.added")
    )
    words = "the signing command fails, and signing.failed in the audit log says why"
    return words if failed > max(worked) else ""


class SigningQueue:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._thread = ThreadPoolExecutor(1, "signing")
        self._lock = threading.Lock()
        self._under_way: set[tuple[str, str]] = set()
        """By product and partition, since those releases all want the same next number."""
        self._failed_at: float | None = None

    def request(self, release: Release) -> bool:
        """Whether a signature can be expected soon."""
        series = release.product, release.partition
        with self._lock:
            failed_at = self._failed_at
            is_resting = failed_at and time.monotonic() < failed_at + REST_AFTER_FAILURE
            if not is_resting and series not in self._under_way:
                self._under_way.add(series)
                done = self._thread.submit(self._sign, release)
                done.add_done_callback(lambda _: self._under_way.discard(series))
        return failed_at is None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _sign(self, release: Release) -> None:
        settings, key = self._context.settings, self._context.public_key
        assert settings.signing_command and key
        command = settings.signing_command.get_secret_value()
        try:
            signed = sign_by_command(release, key, command, settings.signing_timeout_seconds)
            with self._context.writing() as tx:
                insert_release(tx, signed, "service")
                if self._failed_at:
                    record(tx, "signing.recovered", key.id)
            self._failed_at = None
        except BlobtoolError as error:
            log_failure("signing failed", error, expected=True)
            is_news, self._failed_at = self._failed_at is None, time.monotonic()
            if is_news:
                with self._context.writing() as tx:
                    record(tx, "signing.failed", key.id, error=str(error))
