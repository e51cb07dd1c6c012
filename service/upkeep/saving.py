"""Writing a backup, while the service runs."""

import os
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from sqlalchemy import Connection, Table, select

from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.release import load_private_key
from service.core.context import Context
from service.core.schema import revision_of
from service.core.settings import PREFIX, Settings
from service.core.tables import InstanceRow
from service.upkeep.backup_layout import (
    FORMAT,
    INDEX,
    KEY,
    BackupIndex,
    encode_row,
    table_entry,
    tables_of,
)
from service.upkeep.garbage import keys_in_use

_BATCH = 2000


def save_backup(context: Context, path: Path) -> BackupIndex:
    """It appears whole or not at all, and only its owner can read it: it holds secret keys."""
    if path.exists() and not path.is_file():
        raise BlobtoolError(f"{path} is not a file. Give a name like backup.zip.")
    if _belongs_to_service(context.settings, path):
        raise BlobtoolError(f"{path} is one of the service's own files. Give another name.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as folder:
            part = Path(folder) / "part"
            part.touch(mode=0o600)
            with part.open("r+b") as stream:
                with ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    index = _write(context, archive)
                stream.flush()
                os.fsync(stream.fileno())
            part.replace(path)
    except OSError as error:
        raise BlobtoolError(
            f"cannot write {path}: {error.strerror}. Check the folder and its free space."
        ) from error
    return index


def _belongs_to_service(settings: Settings, path: Path) -> bool:
    """The data folder may hold backups, but a backup replaces nothing else there."""
    target, data = path.resolve(), settings.data.resolve()
    keys = settings.key_file, settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if target in (
        key.resolve()
        for key in (*keys, settings.signing_public_key, *settings.publisher_keys)
        if key
    ):
        return True
    if not target.is_relative_to(data):
        return False
    is_database = target.name.startswith(("service.db", "jobs.db"))
    is_stored = target.is_relative_to(data / "files")
    return is_database or is_stored or (target.exists() and not is_zipfile(target))


def _write(context: Context, archive: ZipFile) -> BackupIndex:
    with context.reading() as tx:
        # One snapshot for all tables. SQLite's transactions are that already.
        options = None if context.database.is_sqlite else {"isolation_level": "REPEATABLE READ"}
        connection = tx.session.connection(execution_options=options)
        rows = {t.name: _write_table(connection, t, archive) for t in tables_of(connection)}
        revision, files = str(revision_of(connection)), sorted(keys_in_use(tx))
        own_key = tx.session.scalar(select(InstanceRow.key_id).where(~InstanceRow.signs_by_command))
    if own_key:  # Without it, no device would take a release from the restored service.
        archive.writestr(KEY, _key_in_use(context.settings, own_key))
    for key in files:
        archive.writestr(key, context.store.get(key))
    index = BackupIndex(format=FORMAT, revision=revision, rows=rows, files=files)
    archive.writestr(INDEX, index.model_dump_json())
    return index


def _key_in_use(settings: Settings, key_id: str) -> bytes:
    """The service may have been started with another key than this command was given."""
    path = settings.key_file
    if not path.exists() or load_private_key(path).public.id != key_id:
        raise BlobtoolError(
            f"the service signs with key {key_id}, which is not in {path}, so no backup was made. "
            f"Set {PREFIX}SIGNING_KEY to that key's file, as for `blob-service serve`."
        )
    return read_file(path)


def _write_table(connection: Connection, table: Table, archive: ZipFile) -> int:
    count = 0
    query = select(table).order_by(*table.primary_key).execution_options(yield_per=_BATCH)
    with archive.open(table_entry(table.name), "w", force_zip64=True) as entry:
        for rows in connection.execute(query).mappings().partitions():
            entry.write(b"".join(map(encode_row, rows)))
            count += len(rows)
    return count
