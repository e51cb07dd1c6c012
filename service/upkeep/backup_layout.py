"""What writing and reading a backup agree on."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, LargeBinary, MetaData, Table

FORMAT = 1
INDEX = "backup.json"
KEY = "signing.pem"
_LEFT_OUT = "alembic_version", "sessions", "workers"


class BackupIndex(BaseModel):
    format: int
    revision: str
    rows: dict[str, int]
    files: list[str]


def table_entry(name: str) -> str:
    return f"tables/{name}.jsonl"


def tables_of(connection: Connection) -> list[Table]:
    """As the database has them, which for an old backup is not as the code has. Parents first."""
    metadata = MetaData()
    metadata.reflect(connection)
    return [table for table in metadata.sorted_tables if table.name not in _LEFT_OUT]


def encode_row(row: Mapping[Any, Any]) -> bytes:
    return (
        json.dumps(dict(row), default=lambda data: base64.b64encode(data).decode()).encode() + b"\n"
    )


def decode_row(table: Table, line: bytes) -> dict[str, Any]:
    return {
        name: base64.b64decode(value) if isinstance(table.c[name].type, LargeBinary) else value
        for name, value in json.loads(line).items()
    }
