"""Logs as one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

_logger = logging.getLogger("service")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def log_failure(event: str, error: BaseException, *, expected: bool) -> None:
    """An outage gets its one line, and a fault of ours its traceback too."""
    trace = None if expected else error
    _logger.error(event, extra={"fields": {"error": str(error)}}, exc_info=trace)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.raiseExceptions = False  # A full disk under the log must not stop requests.
    _logger.setLevel(level.upper())
    # DBOS adds a plain-text handler unless its logger has one.
    logging.getLogger("dbos").handlers = [handler]
    logging.getLogger("dbos").propagate = False
