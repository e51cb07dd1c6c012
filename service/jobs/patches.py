"""The job that makes one patch."""

import hashlib
import time

from blobtool.delta import Profile, diff
from blobtool.errors import BlobtoolError
from service.core.context import Context
from service.core.errors import Unavailable
from service.core.jobs import lock_pending
from service.core.logs import log, log_failure
from service.core.store import patch_key
from service.registry.lookup import load_blob
from service.registry.tables import NO_BASE, DeltaRow

RETRY_FAILED_SECONDS = 600


def make_delta(context: Context, delta_id: int, job: str) -> None:
    """An outage leaves the row pending, so the job comes again."""
    with context.writing() as tx:
        if (row := lock_pending(tx, DeltaRow, delta_id, job)) is None:
            return
    try:
        _keep(context, row, _compute(context, row))
    except Unavailable as outage:
        log_failure("patch put off", outage, expected=True)
        if isinstance(outage.__cause__, FileNotFoundError):  # Waiting will not bring a blob back.
            _fail(context, row, str(outage))
    except Exception as error:
        log_failure("patch failed", error, expected=isinstance(error, BlobtoolError))
        _fail(context, row, str(error) or type(error).__name__)


def _compute(context: Context, row: DeltaRow) -> bytes:
    """`diff` applies the patch and compares hashes before it returns it."""
    started = time.perf_counter()
    old = None if row.base == NO_BASE else load_blob(context, row.base)
    new = load_blob(context, row.result)
    if new.sha256 != row.result or (old and old.sha256 != row.base):
        raise BlobtoolError("a stored blob is damaged. Push that version again.")
    patch = diff(old, new, Profile(codec=row.codec, memory=row.memory, window=row.window))
    seconds = round(time.perf_counter() - started, 3)
    log("patch made", base=row.base, result=row.result, size=len(patch), seconds=seconds)
    return patch


def _keep(context: Context, row: DeltaRow, patch: bytes) -> None:
    digest = hashlib.sha256(patch).hexdigest()
    context.store.put(patch_key(digest), patch)
    with context.writing() as tx:
        tx.lock()
        if current := lock_pending(tx, DeltaRow, row.id, row.job):
            if not context.store.has(patch_key(digest)):  # A collection came in between.
                context.store.put(patch_key(digest), patch)
            current.state, current.error = "ready", None
            current.digest, current.size = digest, len(patch)


def _fail(context: Context, row: DeltaRow, error: str) -> None:
    with context.writing() as tx:
        if current := lock_pending(tx, DeltaRow, row.id, row.job):
            current.state, current.error = "failed", error
            current.due_at = tx.now + RETRY_FAILED_SECONDS
