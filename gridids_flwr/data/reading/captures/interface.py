"""Listening on an interface, with Wireshark's dumpcap. Nothing is ever sent."""

import queue
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO

from gridids_flwr.data.reading.captures import packets
from gridids_flwr.data.reading.captures.packets import Packets
from gridids_flwr.data.reading.captures.tshark import program
from gridids_flwr.errors import InputError, unknown

KERNEL_MEGABYTES, BYTES_WAITING = 32, 64 << 20
RETRY_SECONDS, SECONDS_BETWEEN_REPORTS = 2, 10
# On a quiet network dumpcap would not notice that we are gone, and the kernel's signal for that is
# cleared when a program gains capabilities. So this stands between, and waits for its input to end.
_KEEPER = """
import os, subprocess, sys, threading
capture = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (os.read(0, 1), capture.terminate()), daemon=True).start()
sys.exit(capture.wait() != 0)
"""


class Interface:
    """The wire does not wait. What finds no room is dropped here, where it can be counted."""

    def __init__(self, name: str, note: Callable[[str], None]) -> None:
        # dumpcap would also take a pipe's path or a remote host's address.
        if name not in (present := [known for _, known in socket.if_nameindex()]):
            raise unknown("interface", name, present)
        self._command = [
            program("dumpcap"),
            "-q",
            "-i",
            name,
            "-B",
            str(KERNEL_MEGABYTES),
            "-w",
            "-",
        ]
        self.name, self._note, self._closed = name, note, threading.Event()
        self._keeper: subprocess.Popen[bytes] | None = None
        self._waiting: queue.Queue[Packets | Exception | None] = queue.Queue()
        self._bytes_given = self._bytes_taken = 0
        self._captured = self._dropped = self._told = 0
        self._next_report = 0.0
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __iter__(self) -> Iterator[Packets]:
        while isinstance(batch := self._waiting.get(), Packets):
            self._bytes_taken += batch.size
            yield batch
            self._report_drops()
        if batch:
            raise batch

    def close(self) -> None:
        self._closed.set()
        if self._keeper and self._keeper.stdin:
            self._keeper.stdin.close()
        self._listener.join(5)
        if self._captured:
            self._note(
                f"{self.name}: {self._captured:,} packets captured, {self._dropped:,} dropped"
            )

    def _listen(self) -> None:
        """If the capture stops, as when a link goes down, it is started again."""
        try:
            began, said = self._capture()
            if not began and not self._closed.is_set():
                raise InputError(_why_not(said))
            while not self._closed.is_set():
                self._note(f"{self.name}: the capture stopped, and is being started again")
                if not self._closed.wait(RETRY_SECONDS):
                    self._capture()
            self._waiting.put(None)
        except Exception as error:
            self._waiting.put(error)

    def _capture(self) -> tuple[bool, str]:
        """Whether it began, and what dumpcap said."""
        command, pipe = [sys.executable, "-I", "-S", "-c", _KEEPER, *self._command], subprocess.PIPE
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=errors,
                bufsize=0,
                pipesize=1 << 20,
                start_new_session=True,
            ) as keeper:
                self._keeper = keeper
                assert keeper.stdout
                if start := keeper.stdout.read(4):
                    self._note(f"listening on {self.name}")
                    for batch in packets.split(
                        chain([start], _gathered(keeper.stdout)), self._note
                    ):
                        self._keep(batch)
            errors.seek(0)
            said = errors.read(1 << 16).decode(errors="replace")
        if by_kernel := re.search(r"received/dropped on interface .*?: \d+/(\d+)", said):
            self._dropped += int(by_kernel[1])
        return bool(start), said

    def _keep(self, batch: Packets) -> None:
        self._captured += len(batch.records)
        if self._bytes_given - self._bytes_taken < BYTES_WAITING:
            self._bytes_given += batch.size
            self._waiting.put(batch)
        else:
            self._dropped += len(batch.records)

    def _report_drops(self) -> None:
        if self._dropped > self._told and time.monotonic() > self._next_report:
            self._told, self._next_report = (
                self._dropped,
                time.monotonic() + SECONDS_BETWEEN_REPORTS,
            )
            self._note(f"{self.name}: {self._told:,} packets dropped so far; they come too fast")


def _gathered(pipe: IO[bytes]) -> Iterator[bytes]:
    for piece in iter(partial(pipe.read, 1 << 20), b""):
        yield piece
        time.sleep(0.01 * (len(piece) < 1 << 18))  # so that packets come in batches


def _why_not(said: str) -> str:
    if re.search("permission|not permitted", said, re.IGNORECASE):
        return (
            "no permission to capture. Run `sudo dpkg-reconfigure wireshark-common`, and add this "
            "user to the group wireshark"
        )
    return next(
        (line for line in said.splitlines() if line.startswith("dumpcap:")), "dumpcap stopped"
    )[:300]
