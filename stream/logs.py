"""The worker's log, as text or as JSON lines, on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.faults import explained

_SILENT = logging.CRITICAL + 1  # librdkafka calls it fatal when another worker takes a partition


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
    logging.captureWarnings(True)
    logging.getLogger("churnwatch").setLevel(level.upper())
    logging.getLogger("churnwatch.librdkafka").setLevel(logging.DEBUG if level == "debug" else _SILENT)


@contextmanager
def worker_log(level: str, as_json: bool) -> Iterator[None]:
    """Configure the log, and make whatever stops the worker its last line."""
    configure_logging(level, as_json)
    try:
        with explained():
            yield
    except Exception as error:
        expected = isinstance(error, ChurnwatchError | OSError)
        logging.getLogger(__name__).error("%s", error if expected else "The worker failed.", exc_info=not expected)
        raise SystemExit(1) from None
