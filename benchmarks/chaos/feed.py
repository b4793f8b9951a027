"""A history sent piece by piece, with repeats and bad records among it."""

import time
from collections.abc import Iterator

from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.stream.ingest import Record, Sender, transactions
from churnwatch.stream.kafka import ensure_topics


class _Aborted(Exception):
    pass


class Feed:
    def __init__(self, history: History, settings: Settings, pieces: int) -> None:
        ensure_topics(settings)
        self._settings = settings
        self._pieces: Iterator[list[Record]] = transactions(history, -(-history.count // pieces))
        self._last: list[Record] = []
        self.bad_values: list[bytes] = []
        self.reconnect()

    def reconnect(self) -> None:
        self._sender = Sender(self._settings, f"{self._settings.namespace}-chaos")

    def send_piece(self) -> bool:
        """False if none was left. Each piece has one repeat and one bad record."""
        if not (piece := next(self._pieces, None)):
            return False
        self._last = piece
        self.bad_values.append(b"cut short %d" % len(self.bad_values))
        with self._sender.transaction():
            self._sender.send([*piece, piece[-1], (piece[0][0], piece[0][1], self.bad_values[-1])])
        return True

    def send_and_abort(self) -> None:
        """Records with new ids, which would count if a worker took them."""
        try:
            with self._sender.transaction():
                new_id = (b'"event_id":"', b'"event_id":"aborted-')
                self._sender.send((topic, key, value.replace(*new_id)) for topic, key, value in self._last)
                self._sender.producer.flush(60)
                time.sleep(0.2)
                raise _Aborted
        except _Aborted:
            pass
