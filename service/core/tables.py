"""The base of all tables. Times are Unix seconds, which both databases compare alike."""

from typing import Annotated, Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, Integer, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

# SQLite numbers rows by itself only in a column declared INTEGER, which has 64 bits there.
_WHOLE = BigInteger().with_variant(Integer(), "sqlite")
# Byte order, as in SQLite, so that lists come out the same on both.
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")

RowId = Annotated[int, mapped_column(primary_key=True)]
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        int: _WHOLE,
        str: _TEXT,
        float: Double(),
        list[str]: JSON(),
        dict[str, Any]: JSON(),
    }


class InstanceRow(Table):
    """One row. Holding its lock puts changes to the registry and to rollouts in one order."""

    __tablename__ = "instance"

    id: Mapped[RowId]
    generation: Mapped[int]
    """Rises whenever what processes cache about rollouts and releases has changed."""
    registry_generation: Mapped[int] = mapped_column(default=0)
    """The last generation at which more than rollouts changed."""
    key_id: Mapped[str | None]
    """The key that the service signs with, or None if publishers sign offline."""
    signs_by_command: Mapped[bool] = mapped_column(default=False)
