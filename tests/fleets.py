"""Fleets of real node processes on loopback."""

import json
import re
import subprocess
from contextlib import contextmanager

from gridids_flwr.fleet import provisioning
from tests.support import GRIDIDS, ROOT, free_ports, wait_for


def example(name):
    """A shipped fleet file, on ports that are free."""
    return on_free_ports((ROOT / f"docker/{name}-fleet.toml").read_text())


def on_free_ports(text):
    ports = iter(free_ports(8))
    return re.sub(r"127\.0\.0\.1:\d+", lambda _: f"127.0.0.1:{next(ports)}", text)


class Fleet:
    def __init__(self, folder, text):
        self.file, self.folder, self.nodes = folder / "fleet.toml", folder / "fleet", {}
        self.provision(text)

    def start(self, *names, options=(), command=(GRIDIDS,)):
        for name in names or self.names:
            log, errors = (self.folder / f"{name}.{kind}" for kind in ("log", "err"))
            with log.open("a") as out, errors.open("w") as err:
                self.nodes[name] = subprocess.Popen(
                    [*command, "node", self.folder / name, *options], stdout=out, stderr=err
                )

    def failure(self, name):
        """The exit status, and the one line with which the node stopped."""
        status = self.nodes.pop(name).wait(120)
        (line,) = (self.folder / f"{name}.err").read_text().splitlines()
        return status, line

    def kill(self, *names):
        for name in names:
            self.nodes[name].kill()
        for name in names:
            self.nodes.pop(name).wait()

    def provision(self, text):
        self.file.write_text(text)
        provisioning.provision(self.file, self.folder)
        self.names = sorted(box.parent.name for box in self.folder.glob("*/box.toml"))

    def events(self, name, kind):
        lines = (self.folder / f"{name}.log").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def reach(self, name, number):
        wait_for(lambda: any(event["round"] >= number for event in self.events(name, "round")), 200)

    def finish(self):
        for name in list(self.nodes):
            assert self.nodes[name].wait(300) == 0, (
                name,
                (self.folder / f"{name}.err").read_text(),
            )
            del self.nodes[name]

    def result(self, name):
        return json.loads((self.folder / name / "result.json").read_text())


@contextmanager
def fleet_of(folder, text):
    fleet = Fleet(folder, text)
    try:
        yield fleet
    finally:
        for name in list(fleet.nodes):
            fleet.kill(name)
