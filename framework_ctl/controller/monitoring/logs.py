"""The form of the controller's log. `ObjectSnapshot` lines have their own, whichever is chosen here."""

import json
import logging
from datetime import UTC, datetime

from framework_ctl.controller.snapshots import MarkerFreeFormatter


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _MarkerFreeJson(MarkerFreeFormatter, _JsonFormatter):
    pass


class _Text(MarkerFreeFormatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        """Messages quote users' text, which must not start a line of its own or drive a terminal."""
        line = super().formatMessage(record)
        return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def start_logging(level: str, form: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _MarkerFreeJson() if form == "json" else _Text("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(handlers=[handler])
    logging.getLogger("framework_ctl").setLevel(level.upper())
