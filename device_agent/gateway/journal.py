"""What must outlive the gateway's process: undelivered reports, and which weights were sent."""

import sqlite3
import threading
from pathlib import Path
from typing import Any, NamedTuple

from blobtool.api.updates import Report
from blobtool.errors import BlobtoolError

VERSION = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS reports (
    id INTEGER PRIMARY KEY AUTOINCREMENT, gateway TEXT, device TEXT, body TEXT,
    UNIQUE (gateway, device, body)
);
CREATE TABLE IF NOT EXISTS uploads (
    gateway TEXT, device TEXT, partition TEXT, mark TEXT,
    PRIMARY KEY (gateway, device, partition)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class WaitingReport(NamedTuple):
    id: int
    device: str
    report: Report


class Journal:
    """Safe to share between threads, and between gateways of different names."""

    def __init__(self, path: Path, gateway: str) -> None:
        self._path = path
        self._gateway = gateway
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        try:
            self._prepare()
        except BlobtoolError:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def add(self, device: str, report: Report) -> None:
        """It is on the disk when this returns."""
        insert = "INSERT OR IGNORE INTO reports (gateway, device, body) VALUES (?, ?, ?)"
        self._run(insert, self._gateway, device, report.model_dump_json(exclude_none=True))

    def waiting(self, device: str | None = None) -> list[WaitingReport]:
        """Oldest first."""
        condition, values = ("", []) if device is None else ("AND device = ?", [device])
        query = f"SELECT id, device, body FROM reports WHERE gateway = ? {condition} ORDER BY id"
        rows = self._run(query, self._gateway, *values)
        return [
            WaitingReport(id, name, Report.model_validate_json(body)) for id, name, body in rows
        ]

    def remove(self, entry: WaitingReport) -> None:
        self._run("DELETE FROM reports WHERE id = ?", entry.id)

    def was_uploaded(self, device: str, partition: str, mark: str) -> bool:
        query = "SELECT 1 FROM uploads WHERE (gateway, device, partition, mark) = (?, ?, ?, ?)"
        return bool(self._run(query, self._gateway, device, partition, mark))

    def note_upload(self, device: str, partition: str, mark: str) -> None:
        self._run(
            "REPLACE INTO uploads VALUES (?, ?, ?, ?)", self._gateway, device, partition, mark
        )

    def _prepare(self) -> None:
        [(version,)] = self._run("PRAGMA user_version")
        if version > VERSION:
            raise BlobtoolError(
                f"{self._path} has format version {version}, and this gateway reads version "
                f"{VERSION}. Upgrade blobtool."
            )
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = FULL")
        try:
            self._database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> BlobtoolError:
        return BlobtoolError(
            f"cannot use {self._path}: {getattr(error, 'strerror', error)}. "
            "Check the folder and its free space, or give another as --state."
        )
