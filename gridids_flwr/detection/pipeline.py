"""A row's path from its source to an alert."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.parser import Block
from gridids_flwr.data.reading.reader import naming
from gridids_flwr.data.reading.records import by_key, not_a_number
from gridids_flwr.data.reading.times import Clock
from gridids_flwr.detection import formats
from gridids_flwr.detection.alerts import Deduplicator
from gridids_flwr.detection.detector import Detector, Verdicts
from gridids_flwr.detection.drift import DriftWatch


@dataclass(frozen=True, kw_only=True)
class Output:
    format: str
    window: float
    day_first: bool | None
    write: Callable[[bytes], None]
    warn: Callable[[str], None]


def detect(detector: Detector, blocks: Iterable[Block | None], source: str, output: Output) -> None:
    judged = _ahead(_judge(detector, _ahead(iter(blocks)), source, output.warn))
    if output.format == "scores":
        header, row = formats.SCORES_HEADER, 1
        for _, verdicts in filter(None, judged):
            output.write(header + formats.score_lines(verdicts, detector.classes, row))
            header, row = b"", row + len(verdicts.alerts)
        return
    repeats = Deduplicator(detector, Clock(output.day_first), output.window, output.warn)
    encode = formats.ALERT_FORMATS[output.format]
    try:
        for item in judged:
            output.write(encode(repeats.add(item[0].table, item[1]) if item else repeats.on_idle()))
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


def _judge(
    detector: Detector, blocks: Iterable[Block | None], source: str, warn: Callable[[str], None]
) -> Iterator[tuple[Block, Verdicts] | None]:
    drift, all_read = DriftWatch(detector), True
    for block in blocks:
        if block is None:
            yield None
            continue
        with naming(source):
            verdicts = detector.judge(block.table, block.broken)
        if all_read and verdicts.unreadable.any():
            fault = _fault(detector, block, int(verdicts.unreadable.argmax()))
            warn(f"{source}: {fault}; each such row raises an alert of the class unreadable")
            all_read = False
        yield block, verdicts
        if warning := drift.observe(verdicts):
            warn(warning)
    if warning := drift.conclude():
        warn(warning)


def _fault(detector: Detector, block: Block, row: int) -> str:
    columns = by_key(block.table.slice(row, 1))
    for number in detector.encoder.numbers:
        if cells.as_numbers(column := columns[names.key(number.name)])[1] is not None:
            return f"line {block.lines[row]}, {not_a_number(number.name, column, 0)}"
    return f"line {block.lines[row]} does not have the {block.table.num_columns} cells of a row"
