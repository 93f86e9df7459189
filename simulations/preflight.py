"""Everything that can be found wrong before an engine starts: data, links and plug-ins."""

from dataclasses import replace

import numpy as np

from clients.attacks import ATTACKS
from gridids_flwr import plugins
from gridids_flwr.config import CLASSICAL, NETWORKS, Config
from gridids_flwr.data.encoding import survey
from gridids_flwr.data.reading import cells
from gridids_flwr.data.sets.catalogue import DATASETS, locate
from gridids_flwr.data.splitting import corpus
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.exchange import rules, topology
from simulations import settings


def prepare(config: Config) -> Config:
    """The config with its data located and its sites counted."""
    if not config.data and not DATASETS[config.dataset].generate:
        if config.dataset == "table":
            raise InputError("dataset=table needs --data, a file or a folder of files")
        files, _ = locate(config)
        config = replace(
            config, data=str((files[0] if len(files) == 1 else files[0].parent).resolve())
        )
    if config.private and config.split == "rows" and "split" not in config.set_by_user:
        config = replace(
            config, split="hash"
        )  # so that no row decides whether another is trained on
    rows = corpus.load(config)
    config = settings.with_sites(config, len(rows.site_names))
    settings.check(config)
    _check_labels(config, rows)
    topology.peer_lists(config)
    check_plugins(config)
    return config


def _check_labels(config: Config, source: corpus.Corpus) -> None:
    labels = source.rows.labels.filter(source.use == corpus.TRAIN)
    schema = DATASETS[config.dataset].schema
    if schema and (cells.label_codes(labels, schema.classes, other=-2) == -2).any():
        raise InputError(
            f"{source.sources[0].name}: its labels are not the classes {', '.join(schema.classes)}"
        )
    if config.dataset == "table":
        classes, _ = survey.agree_on_classes([survey.count_labels(labels)], config)
        if not classes and (config.model in CLASSICAL or not config.false_alarm_rate):
            raise InputError(
                "no row has a label; name the column with --label, "
                "or set --false-alarm-rate to train on novelty alone"
            )
    if config.stop_at and not np.any(source.use == corpus.TEST):
        raise InputError("stop-at needs test rows")


def check_plugins(config: Config) -> None:
    parts = [plugins.find(config.aggregate, rules.RULES), plugins.find(config.attack, ATTACKS)]
    if config.family == "flower":
        from strategies import flower

        parts.append(type(flower.build(config)))
    options = plugins.parse_options(config.options)
    accepted = {name for part in parts for name in plugins.option_names(part)}
    if config.model not in (*NETWORKS, *CLASSICAL) or (
        config.model in NETWORKS and options.keys() - accepted
    ):
        from gridids_flwr.models.network import MODELS
        from gridids_flwr.models.novelty import novelty

        accepted |= plugins.option_names(plugins.find(config.model, MODELS)) | plugins.option_names(
            novelty
        )
    for name in options.keys() - accepted:
        raise unknown("name in options:", name, accepted)
