"""Captures: what is caught, the rate against tshark alone, memory, and a live interface.

The live part needs root: it replays inside a network namespace of its own.
"""

import argparse
import gzip
import io
import json
import socket
import statistics
import struct
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import GRIDIDS, measure, scratch, show
from gridids_flwr.data.reading.captures import packets
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.captures.tshark import Tshark
from gridids_flwr.data.sets.catalogue import default_folder
from tests.captures import Conversation, modbus

DATA = default_folder("captures")
QUIET, OTHER = (DATA / f"substation/quiet-day-{day}.pcap.gz" for day in (1, 2))


def trained(data: Path, out: Path, seed: int = 0) -> Path:
    measure(
        GRIDIDS,
        "run",
        "own-data",
        "--data",
        data,
        "--seed",
        seed,
        "--engine",
        "local",
        "--out",
        out,
    )
    return out / "model.gridids"


def caught(folder: Path) -> None:
    rows = []
    for quiet, other in ((QUIET, OTHER), (OTHER, QUIET)):
        model = trained(quiet, folder / quiet.name)
        attacks = (
            DATA / "substation/attack-day.pcap.gz",
            "--events",
            DATA / "substation/attack-day-events.csv",
        )
        false = measure(GRIDIDS, "detect", model, other).output.count("\n")
        rows.append([quiet.name, f"{false} false incidents on the other day"])
        rows.append(
            [quiet.name, measure(GRIDIDS, "evaluate", model, *attacks).output.splitlines()[1]]
        )
    model = trained(DATA / "modbus/normal.pcap", folder / "modbus")
    for name in ("fake-command", "scan"):
        text = measure(
            GRIDIDS, "detect", model, DATA / f"modbus/{name}.pcap", "--format", "scores"
        ).output
        alerts = pd.read_csv(io.StringIO(text))["alert"]
        attack = pd.read_csv(DATA / f"modbus/{name}-frames.csv")["attack"] == 1
        said = f"{alerts[attack].sum()} of {attack.sum()} attack frames, "
        said += f"{alerts[~attack].sum()} of {(~attack).sum()} others"
        rows.append(["normal.pcap", f"{name}: alerts on {said}"])
    show(["Trained on", "Outcome"], rows)


def repeated(source: bytes, path: Path, count: int) -> int:
    """The capture again and again, with its clock running on."""
    (whole,) = packets.split([source], print)
    stamps = [int.from_bytes(record[:4], "little") for record in whole.records]
    copies = -(-count // len(stamps))
    with path.open("wb") as file:
        file.write(whole.preamble)
        for copy in range(copies):
            later = copy * (stamps[-1] - stamps[0] + 1)
            file.writelines(
                struct.pack("<I", t + later) + r[4:]
                for t, r in zip(stamps, whole.records, strict=True)
            )
    return copies * len(stamps)


def rates(folder: Path, models: dict[Path, Path]) -> None:
    command = Tshark(Decoding(), ["no labels"], print).arguments()[
        :-2
    ]  # without our script's field
    rows = []
    for source, model in models.items():
        content = (
            gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()
        )
        count = repeated(content, path := folder / "large.pcap", 850_000)
        turns = [
            [
                measure(*side, keep_output=False).seconds
                for side in ((*command, "-r", path), (GRIDIDS, "detect", model, path))
            ]
            for _ in range(2)
        ]
        alone, ours = (count / min(seconds) for seconds in zip(*turns, strict=True))
        rows.append([source.name, count, alone, ours, ours / alone])
    show(["Repeated", "Packets", "tshark, a second", "detect, a second", "Ratio"], rows)


def memory(folder: Path, model: Path) -> None:
    count = repeated(gzip.decompress(OTHER.read_bytes()), path := folder / "large.pcap", 10_000_000)
    samples = measure(GRIDIDS, "detect", model, path, keep_output=False).megabytes
    fifth = len(samples) // 5
    show(
        ["Packets", *(f"Peak MB, fifth {n}" for n in range(1, 6))],
        [[count, *(max(samples[n * fifth :][:fifth]) for n in range(5))]],
    )


def watch(model: str) -> tuple[subprocess.Popen[str], socket.socket]:
    pipe = subprocess.PIPE
    watcher = subprocess.Popen(
        [GRIDIDS, "detect", model, "--interface", "mirror", "--window", "0"],
        stdout=pipe,
        stderr=pipe,
        text=True,
    )
    assert watcher.stderr and "listening" in watcher.stderr.readline()
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.bind(("sender", 0))
    return watcher, wire


def live(model: str) -> None:
    """Inside the namespace."""
    watcher, wire = watch(model)
    assert watcher.stdout
    delays = []
    for host in range(60, 72):
        began = time.perf_counter()
        wire.send(Conversation(host, 2, 502).request(modbus(1, 6, 10, 999)))
        while f"192.0.2.{host}" not in watcher.stdout.readline():
            pass
        delays.append(time.perf_counter() - began)
        time.sleep(0.37)
    watcher.terminate()
    show(
        ["Packet to alert: the first, s", "Median, s", "Longest of the rest, s"],
        [[delays[0], statistics.median(delays), max(delays[1:])]],
    )


def replay(model: str, capture: str, seconds: int = 20) -> None:
    """Inside the namespace. A rate is kept up if the last frame is judged within 2 s."""
    pieces = [gzip.decompress(Path(capture).read_bytes())]
    records = [record for batch in packets.split(pieces, print) for record in batch.records]
    is_pcapng = pieces[0][:1] == b"\n"
    frames = [
        r[28 : 28 + int.from_bytes(r[20:24], "little")] if is_pcapng else r[16:] for r in records
    ]
    kept = 0
    for rate in (2400, 4800, 7200, 10_000, 15_000, 20_000, 30_000, 40_000, 60_000):
        with scratch() as folder, (folder / "out").open("w") as out:
            command = [GRIDIDS, "detect", model, "--interface", "mirror", "--format", "scores"]
            watcher = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True)
            assert watcher.stderr and "listening" in watcher.stderr.readline()
            with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
                wire.bind(("sender", 0))
                began = time.perf_counter()
                for number in range(rate * seconds):
                    if number % 100 == 0:
                        time.sleep(max(0, began + number / rate - time.perf_counter()))
                    wire.send(frames[number % len(frames)])
            on_time = time.perf_counter() - began < seconds * 1.05
            time.sleep(2)
            judged = (folder / "out").read_text().count("\n") - 1
            watcher.terminate()
            if not (
                on_time and judged == rate * seconds and " 0 dropped" in watcher.communicate()[1]
            ):
                watcher.wait()
                break
        kept = rate
    show(["Replayed", "Highest rate kept up with, frames a second"], [[Path(capture).name, kept]])


def in_own_network(*arguments: object) -> None:
    link = "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6"
    link += "; ip link add mirror type veth peer sender"
    link += ' && ip link set mirror up && ip link set sender up && exec "$@"'
    inside = (
        sys.executable,
        "-m",
        "benchmarks.captures",
        "inside",
        json.dumps(list(map(str, arguments))),
    )
    subprocess.run(["unshare", "--net", "sh", "-c", link, "sh", *inside], check=True)


def main() -> None:
    if sys.argv[1:2] == ["inside"]:
        arguments = json.loads(sys.argv[2])
        return (replay if arguments[1:] else live)(*arguments)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=("caught", "rates", "memory", "live"))
    parts = parser.parse_args().parts
    with scratch() as folder:
        if "caught" in parts:
            caught(folder)

        def model(data: Path, name: str) -> Path:
            return (
                (folder / name / "model.gridids")
                if (folder / name).exists()
                else trained(data, folder / name)
            )

        polling, sampled = DATA / "modbus/normal.pcap", DATA / "samples/goose-sv/run.pcapng.gz"
        if "rates" in parts:
            rates(folder, {OTHER: model(QUIET, QUIET.name), polling: model(polling, "modbus")})
        if "memory" in parts:
            memory(folder, model(QUIET, QUIET.name))
        if "live" in parts:
            in_own_network(model(polling, "modbus"))
            in_own_network(model(QUIET, QUIET.name), OTHER)
            in_own_network(model(sampled, "sampled"), sampled)
    return None


if __name__ == "__main__":
    main()
