"""Scoring a simulation on its held-out rows. Nothing here feeds back into training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clients.attacks import backdoor_target
from gridids_flwr import plugins
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.records import by_key
from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.data.splitting import corpus, digests
from gridids_flwr.keys import listed
from gridids_flwr.report import scores
from gridids_flwr.report.result import Scores


def assess(
    config: Config,
    source: corpus.Corpus,
    use: int,
    encoder: Encoder,
    exported: tuple[Array, Array],
    own_models: Sequence[Array] = (),
) -> Scores:
    """Scores from the exported model's (classes, alerts), and each honest site's own classes."""
    held = source.use == use
    classes, alerts = exported
    truth = scores.Truth.of(source.rows.labels.filter(held), encoder, listed(config.columns.normal))
    predictions = own_models if own_models and encoder.classes else [classes]
    own_file = config.data.test_data and config.split.split != "official" and use == corpus.TEST
    split = "test-data" if own_file else config.split.split
    result = scores.Confusion.of(truth, predictions, alerts).scores(encoder, split)
    if config.data.dataset == "table":
        result.repeated_rows = _repeated(source, held, encoder)
    labelled = truth.codes >= 0
    if not labelled.any():
        return result

    def by_group(groups: Array, count: int) -> list[float | None]:
        return scores.accuracy_by_group(truth.codes, predictions, groups, count)

    result.exported_accuracy = float((classes == truth.codes)[labelled].mean())
    if own_models:
        result.sites = [
            float((predicted == truth.codes)[labelled].mean()) for predicted in predictions
        ]
    else:
        result.sites = by_group(source.owners[held], config.federation.sites)
    result.worst_site_accuracy = min(
        (score for score in result.sites if score is not None), default=result.accuracy
    )
    by_file = zip(source.sources, by_group(source.origins[held], len(source.sources)), strict=True)
    files = {Path(file.name).name: accuracy for file, accuracy in by_file if accuracy is not None}
    if len(files) > 1:
        result.files, result.mean_file_accuracy = files, float(np.mean(list(files.values())))
    unseen = _unseen_types(config, source)[held] & labelled & ~truth.is_normal[truth.codes]
    result.unseen_attack_recall = scores.share(alerts[unseen].sum(), unseen.sum())
    if config.attack.attack == "backdoor" and encoder.classes:
        target = truth.codes == backdoor_target(
            encoder, plugins.parse_options(config.run.options).get("target")
        )
        passed = np.mean([encoder.is_normal[predicted[target]].sum() for predicted in predictions])
        result.backdoor_success = scores.share(float(passed), target.sum())
    return result


def _unseen_types(config: Config, source: corpus.Corpus) -> Array:
    """Rows of a type that no training row has. NSL-KDD's types are finer than its classes."""
    finer = config.data.dataset == "nsl-kdd"
    rows = source.rows
    types = corpus.label_ids(rows.table[nsl_kdd.ATTACK_TYPE] if finer else rows.labels)
    return np.isin(types, types[source.use == corpus.TRAIN], invert=True)


def _repeated(source: corpus.Corpus, held: Array, encoder: Encoder) -> float:
    """The share of held-out rows that equal a training row in every column that the model reads."""
    columns = by_key(source.rows.table)
    hashes = digests.of_rows(columns[names.key(name)] for name in encoder.columns)
    return float(np.isin(hashes[held], hashes[source.use == corpus.TRAIN]).mean())
