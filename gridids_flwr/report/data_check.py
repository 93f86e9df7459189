"""What `gridids data check` prints."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import leaks, schema, survey
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading import cells, labels, names, roles
from gridids_flwr.data.reading.block import naming
from gridids_flwr.data.reading.formats.layout import NoHeaderError
from gridids_flwr.data.reading.records import Records, by_key
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.data.splitting import corpus
from gridids_flwr.errors import InputError
from gridids_flwr.report import data_notes, inventory, words

_SAMPLE_ROWS = 20_000
_BY_LOOKS = (Role.TIME, Role.ADDRESS, Role.ROW_NUMBER)
_MOST_LINES = 12


def describe(config: Config) -> Iterator[str]:
    whole = config.with_keys(sites=1, edges=1, test_share=0.0, partition="iid", split="rows")
    try:
        source = corpus.load_own(whole.data, whole.split, 0)
        with naming(config.data.data):
            surveys = survey.by_file(source.rows)
            encoder = schema.proposed(surveys, config.data)
        refusal = schema.nothing_to_learn(encoder, surveys)
    except NoHeaderError as no_header:
        try:
            by_position = replace(whole.data, dataset="nsl-kdd")
            source, encoder = corpus.load_own(by_position, whole.split, 0), nsl_kdd.SCHEMA
        except InputError:
            raise no_header from None
        refusal = None
        yield "No header: read by position, as NSL-KDD (train on it with --dataset nsl-kdd)"
    rows = source.rows
    yield from _at_most(
        (f"{Path(file.name).name}: {file.rows:,} rows" for file in source.sources), "files"
    )
    yield from data_notes.on_files(config.data, rows)
    yield from data_notes.on_time(rows)
    if rows.captured:
        yield from inventory.describe(rows)
        return
    yield from _columns(encoder, source.unshared)
    yield from data_notes.on_gaps(rows, [number.name for number in encoder.numbers])
    codes = encoder.label_codes(rows.labels, other=-1)
    yield from _labels(encoder, rows, codes)
    if refusal:
        yield f"Training will refuse this: {refusal}"
    elif encoder.classes:
        yield from _leaks(encoder, rows, codes)


def _at_most(lines: Iterable[str], what: str) -> list[str]:
    lines = list(lines)
    more = len(lines) - _MOST_LINES
    return lines if more < 2 else [*lines[:_MOST_LINES], f"  and {more:,} more {what}"]


def _columns(encoder: Encoder, unshared: list[str]) -> Iterator[str]:
    numbers = [number.name for number in encoder.numbers]
    categories = [f"{c.name} ({len(c.words)} values)" for c in encoder.categories]
    yield f"Numbers ({len(numbers)}): {', '.join(numbers)}"
    yield f"Categories ({len(categories)}): {', '.join(categories)}"
    yield "  These are the inputs. --ignore COLUMNS leaves some out."
    decided = encoder.decisions
    left_out = {n: why for n, why in encoder.left_out.items() if why != schema.TOO_FEW_LABELS}
    yield from words.left_out(left_out | dict.fromkeys(unshared, "not in every file"))
    if left_out:
        named = roles.by_name(decided.roles)
        seen = [name for name in decided.with_role(*_BY_LOOKS) if name not in named]
        how = f", or for {', '.join(seen)} by their values" if seen else ""
        yield f"  Identifiers are known by their names{how}. --keep COLUMNS makes them inputs."


def _labels(encoder: Encoder, rows: Records, codes: Array) -> Iterator[str]:
    column = ", ".join(encoder.decisions.with_role(Role.LABEL))
    if not encoder.classes:
        found = ", ".join(f"{w}: {n:,}" for w, n in list(labels.count(rows.labels).items())[:5])
        start = (
            f"Too few labels to learn from in {column} ({found or 'all blank'})"
            if column
            else "No labels"
        )
        yield f"{start}: training will give a detector of novelty alone. Name a label with --label."
        return
    if column:
        yield f"Label: {column}. --label names another column, and --normal the benign labels."
    unknown, *counts = np.bincount(codes + 1, minlength=len(encoder.classes) + 1)
    yield f"Classes ({len(counts)}):"
    lines = [
        f"  {name}: {count:,}{' (benign)' * (name in encoder.normal)}"
        for name, count in zip(encoder.classes, counts, strict=True)
    ]
    if len(lines) > _MOST_LINES + 1:
        lines.sort(key=lambda line: not line.endswith("(benign)"))
    yield from _at_most(lines, "classes")
    if unknown:
        yield f"  blank, so unknown: {unknown:,}"


def _leaks(encoder: Encoder, rows: Records, codes: Array) -> Iterator[str]:
    """Inputs are judged as the encoder reads them: without padding, rare words or lost digits."""
    labelled = np.flatnonzero(codes >= 0)
    sample = labelled[:: len(labelled) // _SAMPLE_ROWS + 1]
    table, classes = rows.table.take(sample), codes[sample].astype(np.int64)
    labellings = [classes, encoder.is_normal[classes] * 1][: 1 + (len(encoder.classes) > 2)]
    inputs = dict(
        zip((n.name for n in encoder.numbers), encoder.read_numbers(table)[0], strict=True)
    )
    inputs |= zip((c.name for c in encoder.categories), encoder.read_codes(table).T, strict=False)
    scores = {name: leaks.accuracies(values, *labellings) for name, values in inputs.items()}
    best = max(scores, key=scores.__getitem__)
    yield (
        f"Best single column: {best}, accuracy {scores[best][0]:.1%} "
        f"(the largest class is {np.bincount(classes).max() / len(classes):.1%})"
    )
    if telling := [
        n for n, own in scores.items() if any(map(leaks.gives_away, own, labellings, strict=True))
    ]:
        yield (
            f"  {', '.join(telling)} may be a leak of the label. It is kept; "
            "if it is no real feature, use --ignore."
        )
    columns = by_key(table)
    unused = {
        name: leaks.accuracies(_in_order(columns[names.key(name)]), classes)[0]
        for name in encoder.left_out
        if names.key(name) in columns
    }
    if higher := [
        f"{name} {score:.1%}" for name, score in unused.items() if score > scores[best][0]
    ]:
        yield f"Left-out columns that would score higher: {', '.join(higher)}"


def _in_order(column: cells.Column) -> Array:
    """Words by their rank, so that times and ids that follow the label show too."""
    if cells.is_numeric(column):
        return cells.to_numpy(column)
    return cells.to_numpy(pc.rank(cells.whole(column), tiebreaker="dense")).astype(np.int64)
