"""Brings a database's tables up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from blobtool.errors import BlobtoolError

_MIGRATION_LOCK = int.from_bytes(b"blob")


def migrate(connection: Connection, revision: str = "head") -> None:
    """Upgrade inside the caller's transaction. Processes that start together take turns."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_folder()).replace("%", "%%"))
    scripts, current = ScriptDirectory.from_config(config), revision_of(connection)
    known = {script.revision for script in scripts.walk_revisions()}
    for named in {current, revision} - known - {None, "head"}:
        raise BlobtoolError(
            f"the data has schema {named}, which is newer than this service. Upgrade blobtool."
        )
    if current != scripts.get_current_head():
        command.upgrade(config, revision)


def revision_of(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _folder() -> Path:
    """Inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parent.parent
    shipped = package / "_migrations"
    return shipped if shipped.is_dir() else package.parent / "migrations"
