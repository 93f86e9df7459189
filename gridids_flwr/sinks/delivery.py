"""All the sinks of one detector."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from gridids_flwr.errors import RunError
from gridids_flwr.sinks import address
from gridids_flwr.sinks.backlog import Backlog
from gridids_flwr.sinks.rotated_file import RotatedFile
from gridids_flwr.sinks.syslog import Syslog


class Delivery:
    def __init__(
        self, sinks: Sequence[str], state: Path, source: str, warn: Callable[[str], None]
    ) -> None:
        """Each receiver has a queue under `state` for this `source`, which a later run takes up."""

        def opened(sink: Path | address.Receiver) -> RotatedFile | Syslog:
            if isinstance(sink, Path):
                return RotatedFile(sink, warn)
            name = hashlib.sha256(f"{sink} {source}".encode(errors="replace")).hexdigest()[:16]
            return Syslog(sink, Backlog(state / f"queue-{name}.sqlite", warn), warn)

        self._sinks = list(map(opened, dict.fromkeys(map(address.parse, sinks))))

    def write(self, lines: bytes) -> None:
        if alerts := lines.splitlines():
            for sink in self._sinks:
                sink.write(alerts)

    def finish(self) -> None:
        if faults := [fault for sink in self._sinks if (fault := sink.finish())]:
            raise RunError("; ".join(faults))
