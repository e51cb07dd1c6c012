"""Reading a backup into an empty service, on either database and either store."""

import hashlib
import json
import zlib
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from sqlalchemy import Connection, Table, func, insert, select
from sqlalchemy.exc import StatementError

from blobtool.api.devices import Held
from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from service.core.context import Context
from service.core.reach import CONSOLE
from service.core.schema import migrate, revision_of
from service.core.settings import PREFIX
from service.core.store import FOLDERS
from service.fleet.holds import hold_fleet
from service.upkeep.backup_layout import (
    FORMAT,
    INDEX,
    KEY,
    BackupIndex,
    decode_row,
    table_entry,
    tables_of,
)

_BATCH = 2000
_OCCUPIED = "there is a service here already. Restore into a new folder and an empty database."
_DAMAGE = BadZipFile, KeyError, ValueError, TypeError, EOFError, zlib.error, StatementError


def restore_backup(context: Context, path: Path) -> tuple[BackupIndex, Held]:
    """The tables are filled in one transaction, so a restore that fails can be run again."""
    try:
        with ZipFile(path) as archive:
            return _restore(context, archive, _read_index(archive))
    except OSError as error:
        raise BlobtoolError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except (*_DAMAGE, NotImplementedError) as error:
        raise BlobtoolError(
            f"{path} is damaged, or not from `blob-service backup`. Use another copy."
        ) from error


def _read_index(archive: ZipFile) -> BackupIndex:
    fields = json.loads(archive.read(INDEX))
    if fields["format"] != FORMAT:
        raise BlobtoolError(f"the backup has format {fields['format']}. Upgrade blobtool.")
    return BackupIndex.model_validate(fields)


def _restore(context: Context, archive: ZipFile, index: BackupIndex) -> tuple[BackupIndex, Held]:
    key_file = context.settings.key_file
    key = archive.read(KEY) if KEY in archive.namelist() else None
    with context.writing(CONSOLE) as tx:
        connection = tx.session.connection()
        if revision_of(connection):
            raise BlobtoolError(_OCCUPIED)
        if key and key_file.exists() and key_file.read_bytes() != key:
            is_named = context.settings.signing_key
            remedy = f"{key_file} is not the backup's key. Restore without {PREFIX}SIGNING_KEY."
            raise BlobtoolError(remedy if is_named else _OCCUPIED)
        migrate(connection, index.revision)
        for table in tables_of(connection):
            if _fill(connection, table, archive) != index.rows[table.name]:
                raise ValueError(table.name)
        migrate(connection)
        held = hold_fleet(tx)
        for name in index.files:
            context.store.put(name, _checked_file(archive, name))
        if key:
            write_file(key_file, key, private=True)
    return index, held


def _fill(connection: Connection, table: Table, archive: ZipFile) -> int:
    count = 0
    connection.execute(table.delete())  # A migration may have put a first row there.
    with archive.open(table_entry(table.name)) as entry:
        while rows := [decode_row(table, line) for line in islice(entry, _BATCH)]:
            connection.execute(insert(table), rows)
            count += len(rows)
    if connection.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        connection.execute(select(func.setval(sequence, func.max(key))))
    return count


def _checked_file(archive: ZipFile, name: str) -> bytes:
    data = archive.read(name)
    if name not in (f"{folder}/{hashlib.sha256(data).hexdigest()}" for folder in FOLDERS):
        raise ValueError(name)
    return data
