"""The worker's log, as text or as JSON lines, on standard error."""

import logging
from datetime import UTC, datetime

import msgspec


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def configure_logging(level: str = "info", as_json: bool = False) -> None:
    """Libraries report each retry as an error, and the worker says what matters, so they are heard only at debug."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO if level == "debug" else logging.CRITICAL, handlers=[handler], force=True)
    logging.getLogger("churnwatch").setLevel(level.upper())
    logging.getLogger("churnwatch.librdkafka").setLevel(logging.DEBUG if level == "debug" else logging.CRITICAL)
