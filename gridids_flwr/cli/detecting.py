"""`gridids detect`, `calibrate` and `evaluate`. None of them loads TensorFlow, Flower or Ray."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from gridids_flwr.cli.arguments import between, close_output, group, say
from gridids_flwr.errors import InputError, printable
from gridids_flwr.keys import listed

if TYPE_CHECKING:
    from gridids_flwr.sinks.delivery import Delivery

app = group()
Rate = Annotated[float | None, Option(parser=between(0, 1), help="In place of the model's own")]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, Option(help="For dates such as 03/04/2026")
]
Zone = Annotated[str | None, Option(help="Of stamps that name none, such as Europe/Berlin")]
Label = Annotated[str | None, Option(help="The label column, or 'none'; found if unset")]
Normal = Annotated[str | None, Option(help="The benign labels, in place of the model's own")]


@app.command()
def detect(
    model: Path,
    file: Annotated[
        str | None, Argument(help="A table, log or capture, a folder of captures, or - for a pipe")
    ] = None,
    interface: Annotated[str | None, Option(help="Listen on this network interface")] = None,
    format: Annotated[Literal["ocsf", "eve", "cef", "scores"], Option()] = "ocsf",
    false_alarm_rate: Rate = None,
    follow: Annotated[
        bool, Option("--follow", help="Keep reading as the log grows and is rotated")
    ] = False,
    window: Annotated[
        float,
        Option(parser=between(-1e-9, 1e6), help="Seconds within which alerts are one; 0 for none"),
    ] = 60,
    sink: Annotated[
        list[str] | None,
        Option(help="Send alerts to file:PATH, or by syslog to udp://, tcp:// or tls://HOST:PORT"),
    ] = None,
    state: Annotated[
        Path | None,
        Option(help="The folder in which alerts wait for a sink; the user's own if unset"),
    ] = None,
    dates: Dates = None,
    zone: Zone = None,
) -> None:
    """Judge a file, a pipe, a growing log or a live interface, and print alerts"""
    if (file is None) == (interface is None):
        raise InputError("give a file, or - for standard input, or --interface; just one of them")
    if sink and format == "scores":
        raise InputError("a sink takes alerts; choose --format ocsf, eve or cef")
    from gridids_flwr.data.reading.captures import capture
    from gridids_flwr.data.reading.captures.interface import Interface
    from gridids_flwr.data.reading.source_reader import Told
    from gridids_flwr.detection import Detector, pipeline, sources

    def write(text: bytes) -> None:
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()

    sys.setswitchinterval(1e-4)  # the other threads need the interpreter often, and briefly
    detector = Detector.load(model, false_alarm_rate=false_alarm_rate)
    if detector.model.manifest.synthetic:
        say("this model was trained on synthetic data")
    if detector.model.temporal and not detector.model.temporal.site:
        say("this model has no baseline; use the site's own from sites/, or `gridids calibrate`")
    told = Told(dates=dates, zone=zone)
    source = interface or (file if file == "-" else str(Path(file or "").resolve()))
    delivery = _delivery(sink, state, source) if sink else None
    output = pipeline.Output(
        format=format,
        window=window,
        told=told,
        write=delivery.write if delivery else write,
        warn=say,
    )
    expected, name = detector.expected, "standard input" if file == "-" else file or interface or ""
    wire = Interface(name, say) if file is None else None
    if wire:
        blocks = capture.of_interface(wire, expected.decoding, expected.points, say)
    else:
        blocks = sources.blocks(file or "", expected, say, follow=follow)
    try:
        pipeline.detect(detector, blocks, name, output)
    except KeyboardInterrupt:
        if not (follow or interface):  # a signal is how those end
            raise
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        close_output()
    finally:
        if wire:
            wire.close()
    if delivery:
        delivery.finish()


def _delivery(sinks: list[str], state: Path | None, source: str) -> Delivery:
    import platformdirs

    from gridids_flwr.sinks.delivery import Delivery

    return Delivery(sinks, state or platformdirs.user_state_path("gridids"), source, say)


@app.command()
def calibrate(
    model: Path,
    file: Annotated[Path, Argument(help="Rows from a known-good period")],
    out: Annotated[Path, Option(help="The new model file")],
    false_alarm_rate: Rate = None,
    alerts_per_day: Annotated[
        float | None, Option(parser=between(0, 1e9), help="False incidents a day")
    ] = None,
    dates: Dates = None,
    label: Label = None,
    normal: Normal = None,
) -> None:
    """Fit a model's thresholds and baseline to one site's known-good period"""
    from gridids_flwr.data.reading.source_reader import Told
    from gridids_flwr.detection import Detector, calibration

    if false_alarm_rate and alerts_per_day:
        raise InputError("give --false-alarm-rate or --alerts-per-day, not both")
    if out.exists():
        raise InputError(f"{out} exists; choose another --out")
    detector = Detector.load(model)
    calibrated, summary = calibration.calibrate(
        detector,
        file,
        rate=false_alarm_rate,
        per_day=alerts_per_day,
        told=Told(label=label, normal=tuple(listed(normal)), dates=dates),
        warn=say,
    )
    calibrated.save(out)
    print(f"Wrote {out}: {summary}")


@app.command()
def evaluate(
    model: Annotated[
        Path, Argument(help="A model, or a run's sites/ to judge each file by its own")
    ],
    file: Annotated[Path, Argument(help="A file, or a folder of them")],
    events: Annotated[
        Path | None, Option(help="The attacks, as a CSV file of start,end,name, in place of labels")
    ] = None,
    as_json: Annotated[bool, Option("--json")] = False,
    label: Label = None,
    normal: Normal = None,
    dates: Dates = None,
    zone: Zone = None,
) -> None:
    """Score a saved model by labels, or by a list of attacks"""
    import msgspec

    from gridids_flwr.data.reading.source_reader import Told
    from gridids_flwr.detection import Detector
    from gridids_flwr.report import evaluation, words

    told = Told(label=label, normal=tuple(listed(normal)), dates=dates, zone=zone)
    judge = model if model.is_dir() else Detector.load(model)
    result = evaluation.evaluate(judge, file, told, say, events)
    manifest = result.manifest
    note = (
        "The model was trained on this data, so only its held-out rows are scored."
        if result.held_out_only
        else "The model's record does not list these rows as training data, so all are scored."
    )
    if as_json:
        extra = {
            "held_out_only": result.held_out_only,
            "synthetic": manifest.synthetic,
            "note": note,
        }
        print(json.dumps(msgspec.to_builtins(result.scores) | extra, indent=2))
        return
    lines = words.about_scores(
        result.scores, synthetic=False, alerts_first=manifest.config["dataset"] == "table"
    )
    lines += [
        f"  {name}: precision {s.precision:.2%}, recall {s.recall:.2%}, {s.rows:,} rows"
        for name, s in result.scores.classes.items()
    ]
    lines += words.each_attack(result.scores.events)
    print(
        note,
        *["It was trained on synthetic data."] * manifest.synthetic,
        *map(printable, lines),
        sep="\n",
    )
