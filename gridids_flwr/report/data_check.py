"""What `gridids data check` prints."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridids_flwr.config import Config
from gridids_flwr.data.encoding import leaks, survey
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.layout import NoHeaderError
from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.data.splitting import corpus
from gridids_flwr.errors import InputError
from gridids_flwr.report import words

_SAMPLE_ROWS = 50_000
_SUSPICIOUS = 0.98


def describe(config: Config) -> Iterator[str]:
    whole = config.with_keys(sites=1, edges=1, test_share=0.0, partition="iid", split="rows")
    try:
        source = corpus.load(whole.data, whole.split)
        encoder = survey.agree_on_schema([survey.survey(source.rows, config.data)], config.data)
    except NoHeaderError as no_header:
        try:
            by_position = replace(whole.data, dataset="nsl-kdd")
            source, encoder = corpus.load(by_position, whole.split), nsl_kdd.SCHEMA
        except InputError:
            raise no_header from None
        yield "No header: read by position, as NSL-KDD (train on it with --dataset nsl-kdd)"
    rows = source.rows
    yield from (f"{Path(file.name).name}: {file.rows:,} rows" for file in source.sources)
    yield (
        f"Numbers ({len(encoder.numbers)}): {', '.join(number.name for number in encoder.numbers)}"
    )
    yield f"Categories ({len(encoder.categories)}): " + ", ".join(
        f"{c.name} ({len(c.words)} values)" for c in encoder.categories
    )
    yield from words.left_out(
        encoder.left_out | dict.fromkeys(source.unshared, "not in every file")
    )

    labels = cells.label_codes(rows.labels, encoder.classes, other=-1)
    unknown, *counts = np.bincount(labels + 1, minlength=len(encoder.classes) + 1)
    if not encoder.classes:
        yield (
            "No labels: training will give a detector of novelty alone. "
            "Name a label column with --label."
        )
        return
    yield f"Classes ({len(counts)}):"
    for name, count in zip(encoder.classes, counts, strict=True):
        yield f"  {name}: {count:,}{' (benign)' if name in encoder.normal else ''}"
    if unknown:
        yield f"  blank, so unknown: {unknown:,}"

    sample = np.flatnonzero(labels >= 0)[:: len(labels) // _SAMPLE_ROWS + 1]
    table = rows.table.take(sample)
    alone = {
        name: leaks.single_column_accuracy(table[name], labels[sample])
        for name in table.column_names
    }
    used = {name: score for name, score in alone.items() if names.find(name, encoder.columns)}
    best, majority = max(used, key=used.__getitem__), max(counts) / sum(counts)
    yield (
        f"Best single column: {best}, accuracy {used[best]:.1%} (the largest class is "
        f"{majority:.1%})"
    )
    if used[best] > 1 - (1 - _SUSPICIOUS) * (1 - majority) * 2:
        yield (
            f"  {best} may be a leak of the label. It is kept; if it is no real feature, "
            "use --ignore."
        )
    if higher := [f"{name} {score:.1%}" for name, score in alone.items() if score > used[best]]:
        yield f"Left-out columns that would score higher: {', '.join(higher)}"
