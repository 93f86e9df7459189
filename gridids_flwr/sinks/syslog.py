"""Syslog (RFC 5424) over UDP (RFC 5426), TCP (RFC 6587) and TLS (RFC 5425)."""

import fcntl
import os
import re
import select
import socket
import ssl
import termios
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from gridids_flwr.errors import InputError
from gridids_flwr.sinks.address import Receiver
from gridids_flwr.sinks.backlog import Backlog

PRIORITY = 8 * 14 + 4  # the facility "log alert", at the severity "warning"
LARGEST_DATAGRAM = 65_000
TIMEOUT_SECONDS, RETRY_SECONDS, CLOSING_SECONDS = 10, 1, 5
# Syslog has no receipts. An alert counts as delivered once its connection has outlived it by this.
PROOF_SECONDS = 1


def message(alert: bytes, moment: datetime) -> bytes:
    host = re.sub(r"[^!-~]", "", socket.gethostname())[:255] or "-"
    stamp = moment.isoformat(timespec="milliseconds")
    return f"<{PRIORITY}>1 {stamp} {host} gridids {os.getpid()} alert - ".encode() + alert


class Syslog:
    def __init__(self, receiver: Receiver, backlog: Backlog, warn: Callable[[str], None]) -> None:
        self._receiver, self._backlog, self._warn = receiver, backlog, warn
        self._tls = _tls_context(receiver) if receiver.transport == "tls" else None
        self._news, self._closed, self._down = threading.Event(), threading.Event(), False
        self._lost_before = self._lost_told = backlog.lost
        self._sender = threading.Thread(target=self._deliver, daemon=True)
        self._sender.start()

    def write(self, alerts: Sequence[bytes]) -> None:
        now = datetime.now(UTC)
        self._backlog.add([message(alert, now) for alert in alerts])
        self._news.set()

    def finish(self) -> str | None:
        """What has not been delivered, if anything. It waits as long as alerts are going out."""
        left, ends = None, 0.0
        while (waiting := len(self._backlog)) and (waiting != left or time.monotonic() < ends):
            if waiting != left:
                left, ends = waiting, time.monotonic() + CLOSING_SECONDS
            time.sleep(0.05)
        self._closed.set()
        self._news.set()
        self._sender.join(1)
        lost, kept = self._backlog.lost - self._lost_before, self._backlog.on_disk
        faults = [f"{lost + waiting * (not kept):,} alerts were lost"] * bool(
            lost or (waiting and not kept)
        )
        faults += [f"{waiting:,} alerts wait in {self._backlog.path} for the next run"] * bool(
            waiting and kept
        )
        if not self._sender.is_alive():
            self._backlog.close()
        return f"{self._receiver}: {', and '.join(faults)}" if faults else None

    def _deliver(self) -> None:
        while not self._closed.is_set():
            try:
                with self._connect() as connection:
                    self._send(connection)
            except OSError as error:
                if not self._down:
                    self._warn(
                        f"{self._receiver}: {error.strerror or error}; alerts wait until it is back"
                    )
                self._down = True
                self._report_losses()
                self._closed.wait(RETRY_SECONDS)

    def _connect(self) -> socket.socket:
        address = self._receiver.host, self._receiver.port
        if self._receiver.transport == "udp":
            family, kind, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
            connection = socket.socket(family, kind)
            connection.connect(resolved)
            return connection
        connection = socket.create_connection(address, TIMEOUT_SECONDS)
        return (
            self._tls.wrap_socket(connection, server_hostname=address[0])
            if self._tls
            else connection
        )

    def _send(self, connection: socket.socket) -> None:
        """Until the connection fails. What it had not proved is sent again on the next."""
        last, unproved = 0, deque[tuple[float, int]]()
        while not self._closed.is_set():
            _require_open(connection)
            while (
                unproved and time.monotonic() > unproved[0][0] and not _unacknowledged(connection)
            ):
                self._backlog.forget(unproved.popleft()[1])
                if self._down:
                    self._warn(f"{self._receiver}: is back")
                self._down = False
            self._news.clear()
            if not (waiting := self._backlog.after(last)):
                self._report_losses()
                self._news.wait(0.2)
                continue
            if self._receiver.transport == "udp":
                for _, alert in waiting:
                    connection.send(alert[:LARGEST_DATAGRAM])
            else:
                connection.sendall(b"".join(b"%d %b" % (len(alert), alert) for _, alert in waiting))
            last = waiting[-1][0]
            unproved.append((time.monotonic() + PROOF_SECONDS, last))

    def _report_losses(self) -> None:
        if (
            lost := self._backlog.lost
        ) >= 2 * self._lost_told - self._lost_before and lost > self._lost_told:
            self._lost_told = lost  # each time that the count doubles
            self._warn(
                f"{self._receiver}: {lost:,} alerts have been lost, for want of room to wait"
            )


def _require_open(connection: socket.socket) -> None:
    """A receiver never speaks, so what can be read is its closing, or TLS's own business."""
    if select.select([connection], [], [], 0)[0]:
        connection.setblocking(False)
        with suppress(ssl.SSLWantReadError, BlockingIOError):
            if not connection.recv(4096):
                raise ConnectionError("the receiver closed the connection")
        connection.settimeout(TIMEOUT_SECONDS)


def _unacknowledged(connection: socket.socket) -> bool:
    """Over a cut link, bytes wait in the kernel, and no error comes for minutes."""
    with suppress(OSError):  # only Linux says
        return any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))
    return False


def _tls_context(receiver: Receiver) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=receiver.ca)
        if receiver.cert:
            context.load_cert_chain(receiver.cert, receiver.key)
    except OSError as error:
        raise InputError(
            f"sink {receiver}: its ca, cert or key is no PEM file that fits: {error}"
        ) from error
    return context
