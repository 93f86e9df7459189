"""Alerts that wait for their receiver, in a bounded queue on disk."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 256 << 20


class Backlog:
    """When it is full, the oldest alerts make room. `lost` counts them, over restarts too."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._lock, self._warn, self.path = threading.Lock(), warn, path
        self.on_disk, self.lost = True, 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._open(str(path))
        except (OSError, sqlite3.Error) as error:
            warn(f"cannot keep a queue in {path} ({error}); alerts wait in memory")
            self.on_disk = False
            self._open(":memory:")

    def _open(self, name: str) -> None:
        self._database = sqlite3.connect(name, timeout=0, check_same_thread=False)
        self._database.executescript(
            """
            pragma locking_mode = exclusive;  -- two senders would each send every alert
            pragma auto_vacuum = full;
            pragma user_version = 1;
            create table if not exists waiting (number integer primary key autoincrement, alert);
            create table if not exists losses as select 0 as count;
            """
        )
        self._bytes, self.lost = self._database.execute(
            "select total(length(alert)), (select count from losses) from waiting"
        ).fetchone()

    def add(self, alerts: Sequence[bytes]) -> None:
        with self._lock:
            size, before = self._bytes + sum(map(len, alerts)), self.lost
            try:
                with self._database as database:
                    database.executemany("insert into waiting (alert) values (?)", zip(alerts))
                    while size > MAX_BYTES:
                        (freed,) = database.execute(
                            "delete from waiting where number = (select min(number) from waiting) "
                            "returning length(alert)"
                        ).fetchone()
                        size, self.lost = size - freed, self.lost + 1
                    database.execute("update losses set count = ?", (self.lost,))
                self._bytes = size
            except sqlite3.Error as error:  # as when the disk is full
                self.lost = before + len(alerts)
                self._warn(f"cannot write {self.path} ({error})")

    def after(self, number: int, most: int = 500) -> list[tuple[int, bytes]]:
        with self._lock:
            query = "select number, alert from waiting where number > ? order by number limit ?"
            return self._database.execute(query, (number, most)).fetchall()

    def forget(self, up_to: int) -> None:
        with self._lock, suppress(sqlite3.Error), self._database as database:
            query = "delete from waiting where number <= ? returning length(alert)"
            self._bytes -= sum(size for (size,) in database.execute(query, (up_to,)))

    def __len__(self) -> int:
        with self._lock:
            return int(self._database.execute("select count(*) from waiting").fetchone()[0])

    def close(self) -> None:
        with self._lock:
            self._database.close()
