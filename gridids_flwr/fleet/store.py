"""What a box keeps on disk: its state after each round, its privacy ledger, and its models."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from gridids_flwr import wire
from gridids_flwr.detection.model_file import ModelFile, TrainingFile
from gridids_flwr.errors import InputError
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.files import write_atomically
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.roster import Box
from gridids_flwr.report.result import Result, Round
from simulations import folder
from strategies import conclusion

FORMAT = 1


@dataclass
class NodeState:
    format: int = FORMAT
    role_state: bytes = b""
    rounds: list[Round] = field(default_factory=list)
    last_reply: bytes = b""  # an edge's, for a cloud that asks again
    letters_sent: int = 0
    trained: TrainedModel | None = None
    installed: bool = False


class Store:
    def __init__(self, box: Box) -> None:
        self._box, self._path = box, box.folder / "state" / f"{box.roster.run}.msgpack"
        self.training_files: list[TrainingFile] = []  # the box's own, for its model file
        try:
            self.state = (
                wire.unpack(NodeState, self._path.read_bytes())
                if self._path.exists()
                else NodeState()
            )
        except wire.MalformedError as error:
            raise InputError(f"{self._path}: damaged: {error}") from error
        if self.state.format != FORMAT:
            raise InputError(
                f"{self._path}: has format {self.state.format}, "
                f"and this GridIDS reads format {FORMAT}"
            )
        for draft in self._path.parent.glob(".*"):  # of a write that a crash cut short
            draft.unlink()
        monitor.FINISHED.set(self.state.installed)

    def save(self) -> None:
        write_atomically(self._path, wire.pack(self.state), secret=True)

    def install(self, model: ModelFile, result: Result | None = None) -> None:
        """Write the run's files. Those that they replace stay beside them, under their dates."""
        for name in (folder.MODEL, *([folder.RESULT, folder.REPORT] if result else [])):
            _keep(self._box.folder / name)
        if result:
            from simulations.launcher import publish

            publish(self._box.folder, result, model)
        else:
            model.save(self._box.folder / folder.MODEL)
        self.state.installed = True
        self.save()
        monitor.FINISHED.set(1)
        scores = (
            {"accuracy": result.test.accuracy, "test_rows": result.test.rows}
            if result and result.test
            else {}
        )
        monitor.log("finished", model=folder.MODEL, synthetic=model.manifest.synthetic, **scores)

    def install_trained(self) -> None:
        """Each box builds the model file itself, so that only weights ever travel."""

        assert self.state.trained
        if not self.state.installed:
            self.install(
                conclusion.model_file(self._box.config, self.state.trained, self.training_files)
            )


def _keep(path: Path) -> None:
    if path.exists():
        written = path.stat().st_mtime
        kept = path.with_stem(f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(written))}")
        if not kept.exists():
            os.link(path, kept)
