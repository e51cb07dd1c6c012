"""Opening a data folder, and what the first start adds to it."""

from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import DatabaseError

from blobtool.api.access import NewToken
from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from blobtool.release import PrivateKey, PublicKey, load_private_key, load_public_key
from service.core.context import Transaction
from service.core.database import Database, outage_of
from service.core.logs import log
from service.core.schema import migrate
from service.core.settings import PREFIX, Settings
from service.core.store import Store
from service.core.tables import InstanceRow
from service.fleet.context import FleetContext
from service.tokens.service import issue_token
from service.tokens.tables import TokenRow

ADMIN_TOKEN_FILE = "admin.token"
PUBLIC_KEY_FILE = "signing.pub"
NEEDS_COMMAND = (
    f"Its key is behind a command: set {PREFIX}SIGNING_COMMAND and {PREFIX}SIGNING_PUBLIC_KEY."
)


def connect(settings: Settings) -> FleetContext:
    """Make the data folder, but touch no table."""
    try:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BlobtoolError(
            f"cannot use {settings.data} as the data folder: {error.strerror}. Give another."
        ) from error
    return FleetContext(settings, Database(settings), Store(settings))


def open_context(settings: Settings) -> FleetContext:
    """Enough for a worker, which needs neither a token nor the signing key."""
    context = connect(settings)
    context.store.check()
    try:
        with context.writing() as tx:
            migrate(tx.session.connection())
            first = context.database.insert(InstanceRow).values(id=1, generation=0)
            tx.session.execute(first.on_conflict_do_nothing())
    except DatabaseError as error:  # A damaged file, or a user who may not create tables.
        raise outage_of(error) from error
    return context


def open_service(settings: Settings) -> FleetContext:
    """Everything that answering requests needs."""
    context = open_context(settings)
    context.publisher_keys = [load_public_key(path) for path in settings.publisher_keys]
    with context.writing() as tx:
        tx.lock()
        _settle_key(tx)
        if tx.session.scalar(select(TokenRow.id).limit(1)) is None:
            log("admin token written", path=str(write_admin_token(tx)))
    return context


def require_existing(settings: Settings) -> None:
    """A mistyped folder must not quietly become a new, empty service."""
    if settings.database_url is None and not (settings.data / "service.db").is_file():
        raise BlobtoolError(f"{settings.data} holds no service's data. Give its folder as --data.")


def _settle_key(tx: Transaction) -> None:
    context, settings = tx.context, tx.context.settings
    instance = tx.session.get_one(InstanceRow, 1)
    had_command = instance.signs_by_command
    instance.signs_by_command = bool(settings.signing_command or settings.signing_public_key)
    if instance.signs_by_command:
        context.public_key = _key_behind_command(settings)
    elif settings.signing == "service":
        context.key = _own_key(settings, instance.key_id, had_command)
        context.public_key = context.key.public
    if context.public_key:
        write_file(settings.data / PUBLIC_KEY_FILE, context.public_key.to_pem())
    key_id = context.public_key.id if context.public_key else None
    if instance.key_id != key_id:
        instance.key_id = key_id
        tx.invalidate()
        log("signing key changed", key_id=key_id)


def _key_behind_command(settings: Settings) -> PublicKey:
    has_other_way = settings.signing == "offline" or settings.signing_key
    if has_other_way or not (settings.signing_command and settings.signing_public_key):
        raise BlobtoolError(
            f"to sign through a command, set both {PREFIX}SIGNING_COMMAND and "
            f"{PREFIX}SIGNING_PUBLIC_KEY, and neither SIGNING_KEY nor offline signing."
        )
    return load_public_key(settings.signing_public_key)


def _own_key(settings: Settings, known_id: str | None, had_command: bool) -> PrivateKey:
    """Devices trust the key that is known, so another is used only when it is named outright."""
    path = settings.key_file
    if settings.signing_key:
        return load_private_key(path)
    if known_id is None and not path.exists():
        write_file(path, PrivateKey.generate().to_pem(), private=True)
    key = load_private_key(path) if path.exists() else None
    if key is None or known_id not in (None, key.public.id):
        if had_command:
            raise BlobtoolError(f"this service signs with key {known_id}. {NEEDS_COMMAND}")
        raise BlobtoolError(
            f"this service signs with key {known_id}, which is not in {path}. Copy it there "
            f"from the first process or a backup, or name a key in {PREFIX}SIGNING_KEY."
        )
    return key


def write_admin_token(tx: Transaction) -> Path:
    """The file is written before the commit, so a crash cannot leave a token that nobody has."""
    token = issue_token(tx, NewToken(name="admin", role="admin")).token
    path = tx.context.settings.data / ADMIN_TOKEN_FILE
    write_file(path, f"{token}\n".encode(), private=True)
    return path
