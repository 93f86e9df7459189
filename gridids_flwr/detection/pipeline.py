"""A row's path from its source to an alert."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names, whole_file
from gridids_flwr.data.reading.block import Block, naming
from gridids_flwr.data.reading.source_reader import SourceReader, Told
from gridids_flwr.data.reading.times import Times
from gridids_flwr.detection import formats
from gridids_flwr.detection.alerts import Deduplicator
from gridids_flwr.detection.detector import Detector, Verdicts
from gridids_flwr.detection.drift import DriftWatch
from gridids_flwr.detection.incidents import Incidents


@dataclass(frozen=True, kw_only=True)
class Output:
    format: str
    window: float
    told: Told
    write: Callable[[bytes], None]
    warn: Callable[[str], None]


@dataclass(frozen=True)
class _Read:
    block: Block
    times: Times | None  # the scores of a model without history have no use for them
    time_columns: tuple[str, ...]


def detect(detector: Detector, blocks: Iterable[Block | None], source: str, output: Output) -> None:
    reader, temporal = detector.reader(source, output.told, output.warn), detector.model.temporal
    read = _ahead(_read(reader, blocks, source, timed=bool(temporal) or output.format != "scores"))
    judged = _ahead(_judge(detector, read, reader.warn, output.warn))
    if output.format == "scores":
        header, row = formats.SCORES_HEADER, 1
        for done, verdicts in filter(None, judged):
            rows = done.block.lines if done.block.frames else row + np.arange(len(verdicts.alerts))
            output.write(header + formats.score_lines(verdicts, detector.classes, rows))
            header, row = b"", row + len(verdicts.alerts)
        return
    repeats = (
        Incidents(detector, output.window, temporal.shared.gap)
        if temporal
        else Deduplicator(detector, output.window)
    )
    encode = formats.ALERT_FORMATS[output.format]
    try:
        for item in judged:
            match item:
                case _Read(block, Times() as times, time_columns), verdicts:
                    output.write(encode(repeats.add(block, times, time_columns, verdicts)))
                case _:
                    output.write(encode(repeats.on_idle()))
    finally:  # also on an error or a signal, so that no alert is lost
        output.write(encode(repeats.finish()))


def _ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, with the next one made on a second core while this one is used."""
    helper = ThreadPoolExecutor(1)
    try:
        coming = helper.submit(list, islice(items, 1))
        while taken := coming.result():
            coming = helper.submit(list, islice(items, 1))
            yield from taken
    finally:
        helper.shutdown(wait=False)  # it may be waiting on a pipe


def _read(
    reader: SourceReader, blocks: Iterable[Block | None], source: str, *, timed: bool
) -> Iterator[_Read | None]:
    doubted = False
    for block in blocks:
        if block is None:
            yield None
            continue
        with naming(source):
            block = reader.completed(block)
            times = reader.times(block) if timed else None
        if reader.clock.doubt and not doubted:
            reader.warn(f"{reader.clock.doubt}. Such rows' alerts carry the time of reading")
            doubted = True
        yield _Read(block, times, reader.clock.columns)
    reader.finish()


def _judge(
    detector: Detector,
    blocks: Iterable[_Read | None],
    warn_of_source: Callable[[str], None],
    warn: Callable[[str], None],
) -> Iterator[tuple[_Read, Verdicts] | None]:
    drift, all_read, gaps = DriftWatch(detector), True, np.zeros(len(detector.encoder.numbers), int)
    session = detector.session()
    for read in blocks:
        if read is None:
            yield None
            continue
        verdicts = session.judge(
            read.block.table, read.times.seconds if read.times else None, read.block.broken
        )
        gaps = gaps + verdicts.gaps
        if all_read and verdicts.unreadable.any():
            fault = _fault(detector, read.block, int(verdicts.unreadable.argmax()))
            warn_of_source(f"{fault}; each such row raises an alert of the class unreadable")
            all_read = False
        yield read, verdicts
        if warning := drift.observe(verdicts):
            warn(warning)
    if warning := drift.conclude():
        warn(warning)
    if counted := _new_gaps(detector, gaps):
        warn_of_source(f"gaps where training saw none, read as missing values: {counted}")


def _fault(detector: Detector, block: Block, row: int) -> str:
    for number in detector.numbers:
        name = names.find(number, block.table.column_names) or number
        cell = block.table[name].slice(row, 1)
        if cells.as_numbers(cell, detector.decisions.gap_words)[1] is not None:
            return whole_file.not_a_number(block, name, row)
    return whole_file.broken_row(block, row)


def _new_gaps(detector: Detector, gaps: Array) -> str:
    counts = zip(detector.encoder.numbers, gaps.tolist(), strict=True)
    new = {number.name: rows for number, rows in counts if rows and not number.flag_missing}
    return ", ".join(f"{name} {new[name]:,}" for name in sorted(new, key=lambda n: -new[n])[:5])
