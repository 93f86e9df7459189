"""A node's log, and its health and Prometheus metrics on loopback."""

import os
import re
import socketserver
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, generate_latest

from gridids_flwr.errors import RunError
from gridids_flwr.files import write_atomically

if TYPE_CHECKING:
    from gridids_flwr.data.encoding.encoder import Encoder

ROUND = Gauge("gridids_round", "The last round that this node has stored")
ROUND_SECONDS = Gauge("gridids_round_seconds", "The wall time of that round")
FINISHED = Gauge("gridids_finished", "1 once the model is written")
EPSILON = Gauge("gridids_epsilon_charged", "This site's privacy budget, over all its runs")
EXPIRY = Gauge(
    "gridids_certificate_expiry_seconds", "When this node's certificate ends, since 1970"
)
HEALTHY = Gauge("gridids_healthy", "0 while the health check fails")
HEALTHY.set(1)
BYTES = Counter("gridids_bytes", "Bytes of messages", ["direction"])
_EVENTS = Counter("gridids_events", "Logged events", ["event"])
_PORT_FILE = "state/metrics-port"
_MOST_A_SECOND = 20  # lines of one kind of refusal; all are counted
_problems: dict[str, str | None] = {}
_lock = threading.Lock()
_recent = [0, 0]  # a second, and the refusals logged in it


def log(event: str, **facts: object) -> None:
    """One line of JSON for each event."""
    _EVENTS.labels(event).inc()
    with _lock:
        if event == "refused":
            second = int(time.monotonic())
            _recent[:] = second, _recent[1] + 1 if _recent[0] == second else 1
            if _recent[1] > _MOST_A_SECOND:
                return
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "event": event,
            **facts,
        }
        print(msgspec.json.encode(line).decode(), flush=True)


def log_round(number: int, seconds: float, **facts: object) -> None:
    ROUND.set(number)
    ROUND_SECONDS.set(seconds)
    log("round", round=number, seconds=round(seconds, 4), **facts)


def log_left_out(encoder: Encoder, names: Mapping[int, str]) -> None:
    for site, why in encoder.sites_left_out.items():
        log("left-out", box=names.get(site, site), reason=why)
    if encoder.left_out:
        log("left-out", columns=encoder.left_out)


def about_the_clock(failure: str) -> dict[str, str]:
    """To add to the log of a handshake that failed over a certificate's dates."""
    if not re.search("expired|not yet valid", failure, re.IGNORECASE):
        return {}
    return {
        "clock": f"this box's says {datetime.now(UTC):%Y-%m-%d %H:%M} UTC. Check the clocks of "
        "both boxes; if they are right, renew the certificate"
    }


def is_well(part: str) -> bool:
    return not _problems.get(part)


def note_health(part: str, problem: str | None) -> None:
    """Health fails while any part has a problem. Each change is logged."""
    if _problems.get(part) != problem:
        _problems[part] = problem
        log("unwell" if problem else "well", part=part, **{"reason": problem} if problem else {})
        HEALTHY.set(not any(_problems.values()))


@contextmanager
def logging_handshakes() -> Iterator[None]:
    """gRPC reports a refused certificate only on standard error, so read it there."""
    original, (reader, writer) = os.dup(2), os.pipe()
    os.dup2(writer, 2)

    def relay() -> None:
        for line in open(reader, errors="replace"):  # noqa: SIM115
            if found := re.search(r"Handshake failed.*", line):
                log("refused", reason=found[0][:300], **about_the_clock(found[0]))
            elif not re.match(r"[IW]\d{4} |WARNING: All log", line):
                os.write(original, line.encode())

    threading.Thread(target=relay, daemon=True).start()
    try:
        yield
    finally:
        os.dup2(original, 2)


class _Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_GET(self) -> None:
        if self.path == "/metrics":
            status, kind, body = 200, CONTENT_TYPE_LATEST, generate_latest()
        elif self.path in ("/health", "/healthz"):
            problems = "; ".join(filter(None, list(_problems.values())))
            status, kind, body = (
                503 if problems else 200,
                "text/plain",
                f"{problems or 'ok'}\n".encode(),
            )
        else:
            self.send_error(404)
            return
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object, **__: object) -> None:
        pass


class _Server(socketserver.ThreadingTCPServer):  # not HTTPServer, which looks up its own name
    allow_reuse_address = daemon_threads = True


def serve_metrics(folder: Path, port: int) -> int:
    try:
        server = _Server(("127.0.0.1", port), _Handler)
    except OSError as error:
        raise RunError(f"cannot serve metrics on port {port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
    write_atomically(folder / _PORT_FILE, str(server.server_address[1]))
    return server.server_address[1]


def check_health(folder: Path) -> None:
    try:
        connection = HTTPConnection("127.0.0.1", int((folder / _PORT_FILE).read_text()), timeout=5)
        connection.request("GET", "/health")
        response = connection.getresponse()
        said = response.read().decode(errors="replace").strip()
    except (OSError, ValueError) as error:
        raise RunError(f"the node of {folder} does not answer: {error}") from error
    if response.status != 200:
        raise RunError(f"the node of {folder} is unwell: {said}")
