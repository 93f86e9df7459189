"""A file of alerts that is rotated by its size."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from gridids_flwr.errors import InputError

MAX_BYTES, FILES_KEPT = 100 << 20, 9


class RotatedFile(RotatingFileHandler):
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        try:
            super().__init__(path, maxBytes=MAX_BYTES, backupCount=FILES_KEPT, encoding="utf-8")
        except OSError as error:
            raise InputError(f"sink file:{path}: {error.strerror}") from error
        self._warn, self._lost = warn, 0

    def write(self, alerts: Sequence[bytes]) -> None:
        for alert in alerts:
            self.emit(logging.makeLogRecord({"msg": alert.decode()}))

    def handleError(self, record: logging.LogRecord) -> None:
        """As when the disk is full. Detection goes on."""
        self._lost += 1
        if self._lost.bit_count() == 1:  # each time that the count doubles
            self._warn(f"{self._losses()}: {sys.exception()}")

    def finish(self) -> str | None:
        with suppress(OSError):
            self.close()
        return self._losses() if self._lost else None

    def _losses(self) -> str:
        return f"{self.baseFilename}: {self._lost:,} alerts could not be written"
