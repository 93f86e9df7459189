"""`gridids detect`, `calibrate` and `evaluate`. None of them loads TensorFlow, Flower or Ray."""

import json
import sys
from pathlib import Path

from gridids_flwr.cli.arguments import Commands, Options, Parser, between, command, say
from gridids_flwr.errors import InputError, printable

_DAY_FIRST = {"day-first": True, "month-first": False}


def add_commands(commands: Commands) -> None:
    parser = command(commands, "detect", detect)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", help="A table or log, or - for standard input")
    parser.add_argument("--format", choices=("ocsf", "eve", "cef", "scores"), default="ocsf")
    parser.add_argument(
        "--false-alarm-rate", type=between(0, 1), help="In place of the model's own"
    )
    parser.add_argument(
        "--follow", action="store_true", help="Keep reading as the log grows and is rotated"
    )
    parser.add_argument(
        "--window",
        type=between(-1e-9, 1e6),
        default=60,
        help="Seconds in which repeats from a source fold (60); 0 for none",
    )
    _add_dates(parser)

    parser = command(commands, "calibrate", calibrate)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="Rows from a known-good period")
    parser.add_argument("--out", type=Path, required=True, help="The new model file")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--false-alarm-rate", type=between(0, 1))
    target.add_argument("--alerts-per-day", type=between(0, 1e9))
    _add_dates(parser)

    parser = command(commands, "evaluate", evaluate)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="A labelled file, or a folder of them")
    parser.add_argument("--json", action="store_true")


def _add_dates(parser: Parser) -> None:
    parser.add_argument("--dates", choices=_DAY_FIRST, help="For dates such as 03/04/2026")


def detect(options: Options) -> None:
    """Score a file, standard input or a growing log, and print alerts"""
    from gridids_flwr.detection import Detector, pipeline, sources

    def write(text: bytes) -> None:
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()

    sys.setswitchinterval(1e-4)  # the other threads need the interpreter often, and briefly
    detector = Detector.load(options.model, false_alarm_rate=options.false_alarm_rate)
    if detector.model.manifest.synthetic:
        say("this model was trained on synthetic data")
    day_first = _DAY_FIRST.get(options.dates)
    output = pipeline.Output(
        format=options.format, window=options.window, day_first=day_first, write=write, warn=say
    )
    blocks = sources.blocks(options.file, detector.encoder.positional, follow=options.follow)
    try:
        pipeline.detect(
            detector, blocks, "standard input" if options.file == "-" else options.file, output
        )
    except KeyboardInterrupt:
        if not options.follow:  # a signal is how following ends
            raise


def calibrate(options: Options) -> None:
    """Fit a model's thresholds to one site's known-good period"""
    from gridids_flwr.detection import Detector, calibration

    if options.out.exists():
        raise InputError(f"{options.out} exists; choose another --out")
    detector = Detector.load(options.model)
    model = calibration.calibrate(
        detector,
        options.file,
        rate=options.false_alarm_rate,
        per_day=options.alerts_per_day,
        day_first=_DAY_FIRST.get(options.dates),
        warn=say,
    )
    model.save(options.out)
    assert model.manifest.profile
    rate, rows = model.manifest.false_alarm_rate, model.manifest.profile.held_out_rows
    print(
        f"Wrote {options.out}: thresholds for a false-alarm rate of {rate:.3g}, from {rows:,} rows"
    )


def evaluate(options: Options) -> None:
    """Score a saved model on a labelled file"""
    import msgspec

    from gridids_flwr.detection import Detector
    from gridids_flwr.report import evaluation, words

    detector = Detector.load(options.model)
    manifest = detector.model.manifest
    result = evaluation.evaluate(detector, options.file)
    note = (
        "The model was trained on this data, so only its held-out rows are scored."
        if result.held_out_only
        else "The model's record does not list these rows as training data, so all are scored."
    )
    if options.json:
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
    print(
        note,
        *["It was trained on synthetic data."] * manifest.synthetic,
        *map(printable, lines),
        sep="\n",
    )
