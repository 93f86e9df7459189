"""Packets through tshark, for as long as they come.

tshark's memory grows with all that it has seen, so it is replaced now and then, and when it dies.
The next one is first shown the latest packets again, and those that later ones cannot do without.
"""

import queue
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from gridids_flwr.data.reading.captures.packets import Packets
from gridids_flwr.data.reading.captures.tshark import Tshark
from gridids_flwr.errors import InputError

PACKETS_A_PROCESS = 400_000
SHOWN_AGAIN, MOST_REMEMBERED = 256, 1000
LINES_A_BLOCK, IDLE_SECONDS = 16_384, 0.1
type Inbox = queue.Queue[Packets | Exception | None]  # None ends it


@dataclass(frozen=True)
class Lines:
    """One of tshark's for each frame. That of a frame which it could not survive is empty."""

    lines: list[bytes]
    first_frame: int


class Dissection:
    def __init__(
        self, tshark: Tshark, inbox: Inbox, note: Callable[[str], None], *, live: bool
    ) -> None:
        self._tshark, self._inbox, self._note, self._live = tshark, inbox, note, live
        self._next: Packets | Exception | None = None
        self._preamble, self._frames, self._deaths, self._ended = b"", 0, 0, False
        self._pending: deque[bytes] = deque()  # given to tshark, and not yet answered
        self._latest: deque[bytes] = deque(maxlen=SHOWN_AGAIN)
        self._window: list[bytes] = []  # those, and then the packets of the last lines
        self._remembered: dict[Hashable, list[bytes]] = {}

    def remember(self, frames: Mapping[Hashable, Sequence[int]]) -> None:
        """Keep these recent frames, in place of any under the same key."""
        first = self._frames - len(self._window) + 1
        for key, numbers in frames.items():
            self._remembered.pop(key, None)
            self._remembered[key] = [
                self._window[n - first] for n in numbers if first <= n <= self._frames
            ]
        for key in list(self._remembered)[:-MOST_REMEMBERED]:
            del self._remembered[key]

    def __iter__(self) -> Iterator[Lines | None]:
        """None means that a live source is idle."""
        while self._pending or self._next or not self._ended:
            if not (self._pending or self._next):
                self._take()
                yield from [None] * self._live
            elif not self._pending and isinstance(self._next, Exception):
                raise self._next
            else:
                yield from self._one_process()

    def _take(self) -> None:
        with suppress(queue.Empty):
            self._next = self._inbox.get(timeout=IDLE_SECONDS)
            self._ended = self._next is None

    def _one_process(self) -> Iterator[Lines | None]:
        if not self._pending and isinstance(self._next, Packets):
            if not self._next.preamble.startswith(self._preamble):  # another format or link
                self._latest.clear()
                self._remembered.clear()
            self._preamble = self._next.preamble
        again = [*(record for kept in self._remembered.values() for record in kept), *self._latest]
        output: queue.Queue[bytes] = queue.Queue(64)
        stop, before = threading.Event(), self._frames
        with tempfile.TemporaryFile() as errors:
            process = self._tshark.start(errors, prompt=self._live or self._deaths > 0)
            feeder = threading.Thread(target=self._feed, args=(process, again, stop), daemon=True)
            feeder.start()
            threading.Thread(
                target=self._drain, args=(process.stdout, output, stop), daemon=True
            ).start()
            try:
                yield from self._answers(output, skip=len(again))
            finally:
                stop.set()
                process.kill()
                process.wait()
                feeder.join()
            errors.seek(0)
            complaint = errors.read(1 << 16).decode(errors="replace")
        if self._pending and not self._tshark.adapt(complaint):
            yield from self._after_death(complaint, advanced=self._frames > before)

    def _after_death(self, complaint: str, *, advanced: bool) -> Iterator[Lines]:
        said = next((line for line in complaint.splitlines() if line.startswith("tshark:")), "")
        if said and not self._frames:
            raise InputError(said[:300])
        self._deaths = 1 if advanced else self._deaths + 1
        self._note(f"tshark stopped at frame {self._frames + 1:,}, and was started again")
        if self._deaths > 1:  # perhaps on a packet that was shown again
            self._latest.clear()
            self._remembered.clear()
        if self._deaths > 10:
            raise InputError(f"tshark keeps stopping at frame {self._frames + 1:,}. {said[:300]}")
        if self._deaths > 2:
            yield self._answered([b""])
            self._latest.clear()

    def _feed(
        self, process: subprocess.Popen[bytes], again: list[bytes], stop: threading.Event
    ) -> None:
        assert process.stdin
        records, fed = [self._preamble, *again, *list(self._pending)], 0
        with suppress(OSError), open(process.stdin.fileno(), "wb", closefd=False) as pipe:
            while not stop.is_set():
                pipe.write(b"".join(records))
                pipe.flush()
                fed, records = fed + len(records), []
                if not (self._next or self._ended):
                    self._take()
                if fed > PACKETS_A_PROCESS or self._ended or isinstance(self._next, Exception):
                    break
                if self._next:
                    if self._next.preamble != self._preamble:
                        break
                    records, self._next = self._next.records, None
                    self._pending += records
        process.stdin.close()

    @staticmethod
    def _drain(pipe: IO[bytes], output: queue.Queue[bytes], stop: threading.Event) -> None:
        with pipe:
            while not stop.is_set():
                piece = pipe.read(1 << 20)
                while not stop.is_set():
                    with suppress(queue.Full):
                        output.put(piece, timeout=IDLE_SECONDS)
                        break
                if not piece:
                    return
                time.sleep(0.02)  # so that it comes in pieces worth waking for

    def _answers(self, output: queue.Queue[bytes], *, skip: int) -> Iterator[Lines | None]:
        lines: list[bytes] = []
        rest, piece, due = b"", None, time.monotonic()
        while piece != b"":
            try:
                piece = output.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                piece = None
            *whole, rest = (rest + (piece or b"")).split(b"\n")
            lines += whole[skip:]
            skip = max(0, skip - len(whole))
            waited = self._live and time.monotonic() > due and output.empty()
            if lines and (piece == b"" or waited or len(lines) >= LINES_A_BLOCK):
                yield self._answered(lines)
                lines, due = [], time.monotonic() + IDLE_SECONDS
            if self._live and not lines and output.empty():
                yield None

    def _answered(self, lines: list[bytes]) -> Lines:
        records = [self._pending.popleft() for _ in lines]
        self._window = [*self._latest, *records]
        self._latest += records[-SHOWN_AGAIN:]
        self._frames += len(lines)
        return Lines(lines, self._frames - len(lines) + 1)
