"""What a box keeps on disk: its state after each round, and its models."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridids_flwr import stored, wire
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.files import write_atomically
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.roster import Box
from gridids_flwr.report import run_folder
from gridids_flwr.report.result import Result, Round
from strategies import migrations
from strategies.gossip import GossipState


@dataclass
class NodeState:
    format: int = 2
    site: bytes = b""  # a meter's or a peer's
    strategy: bytes = b""  # the cloud's, an edge's or a peer's
    rounds: list[Round] = field(default_factory=list)
    last_reply: bytes = b""  # an edge's, for a cloud that asks again
    messages_sent: int = 0
    trained: TrainedModel | None = None
    installed: bool = False


def _from_1(values: dict[str, Any]) -> dict[str, Any]:
    values["messages_sent"] = values.pop("letters_sent")
    if not (packed := values.pop("role_state")):
        return values
    if "peer" in (state := wire.unpack(dict, packed)):
        gossip = wire.pack(GossipState()) if values["rounds"] else b""
        return values | {"site": migrations.site_from_1(packed), "strategy": gossip}
    if values["last_reply"]:
        update = wire.unpack(dict, values["last_reply"])
        values["last_reply"] = wire.pack(migrations.rehashed(update, state["tier"]["encoder"]))
    return values | {"strategy": migrations.strategy_from_1(packed)}


_FORMAT = stored.Format(NodeState, "node state", {1: _from_1}, binary=True)


class Store:
    def __init__(self, box: Box) -> None:
        self._folder = box.folder
        self.path = box.folder / "state" / f"{box.roster.run}.msgpack"
        self.state = _FORMAT.load(self.path) if self.path.exists() else NodeState()
        for cut_short in self.path.parent.glob(".*"):  # by a crash in mid-write
            cut_short.unlink()
        monitor.FINISHED.set(self.state.installed)

    def save(self) -> None:
        write_atomically(self.path, wire.pack(self.state), secret=True)

    def keep(self, trained: TrainedModel) -> None:
        self.state.trained = trained
        self.save()

    def install(self, model: ModelFile, result: Result | None = None) -> None:
        """Write the run's files. Those that they replace stay beside them, under their dates."""
        for name in (run_folder.MODEL, *([run_folder.RESULT, run_folder.REPORT] if result else [])):
            _keep(self._folder / name)
        if result:
            run_folder.publish(self._folder, result, model)
        else:
            model.save(self._folder / run_folder.MODEL)
        self.state.installed = True
        self.save()
        monitor.FINISHED.set(1)
        test = result and result.test
        scores = {"accuracy": test.accuracy, "test_rows": test.rows} if test else {}
        monitor.log(
            "finished", model=run_folder.MODEL, synthetic=model.manifest.synthetic, **scores
        )


def _keep(path: Path) -> None:
    if path.exists():
        written = path.stat().st_mtime
        kept = path.with_stem(f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(written))}")
        if not kept.exists():
            os.link(path, kept)
