"""`gridids node`: one long-lived process that plays its box's role."""

import signal
import threading
import time
from datetime import datetime
from pathlib import Path

from gridids_flwr.errors import InputError
from gridids_flwr.files import claimed
from gridids_flwr.fleet import certificates, hierarchy, monitor, peer
from gridids_flwr.fleet.own_site import RefusedModelError
from gridids_flwr.fleet.roster import CERTIFICATE, Box
from gridids_flwr.fleet.store import Store

_ROLES = {
    "cloud": hierarchy.cloud,
    "edge": hierarchy.edge,
    "meter": hierarchy.meter,
    "peer": peer.peer,
}


def serve(folder: Path, *, stay: bool, in_compose: bool) -> None:
    box = Box.open(folder, in_compose=in_compose)
    dates = certificates.validity(folder)
    if problem := certificates.out_of_date(*dates, box.own.name):
        raise InputError(f"{folder / CERTIFICATE}: {problem}")
    monitor.EXPIRY.set(dates[1].timestamp())
    with claimed(folder), monitor.logging_handshakes():
        store = Store(box)
        port = monitor.serve_metrics(folder, box.own.metrics_port)
        monitor.log(
            "started",
            name=box.own.name,
            role=box.member.role,
            run=box.roster.run,
            metrics_port=port,
        )
        threading.Thread(target=_watch, args=(box, dates), daemon=True).start()
        try:
            _ROLES[box.member.role](box, store, stay=stay)
        except RefusedModelError as refusal:
            monitor.note_health("model", str(refusal))
            if not stay:
                raise
        while stay:
            signal.pause()


def _watch(box: Box, dates: tuple[datetime, datetime]) -> None:
    while True:
        _ = box.roster
        fault = box.roster_fault and f"{box.roster_fault}; the last good roster holds"
        monitor.note_health("roster", fault)
        # Once is enough: the text has the time in it.
        if not (problem := certificates.out_of_date(*dates, box.own.name)) or monitor.is_well(
            "clock"
        ):
            monitor.note_health("clock", problem)
        time.sleep(0.5)
