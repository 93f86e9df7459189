"""Everything that can be found wrong before an engine starts: data, links and plug-ins."""

import numpy as np

from clients.attacks import ATTACKS
from gridids_flwr import plugins
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import survey
from gridids_flwr.data.encoding.schema import agree_on_schema
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.block import naming
from gridids_flwr.data.sets.catalogue import DATASETS, locate
from gridids_flwr.data.splitting import corpus
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.exchange import rules, topology
from gridids_flwr.models.settings import CLASSICAL, NETWORKS
from gridids_flwr.presets import resolution


def prepare(config: Config) -> Config:
    """The config with its data located and its sites counted."""
    if not config.data.data and not DATASETS[config.data.dataset].generate:
        if config.data.dataset == "table":
            raise InputError("dataset=table needs --data, a file or a folder of files")
        files, _ = locate(config.data, config.split)
        config = config.with_keys(
            data=str((files[0] if len(files) == 1 else files[0].parent).resolve())
        )
    if config.private and config.split.split == "rows" and "split" not in config.set_by_user:
        config = config.with_keys(
            split="hash"
        )  # so that no row decides whether another is trained on
    rows = corpus.load(config.data, config.split)
    config = resolution.with_sites(config, len(rows.site_names))
    config = config.with_keys(split=rows.split, split_by_time=False)
    if config.thresholds.alerts_per_day and not (
        config.encoding.keeps_order and rows.rows.sources[0].time
    ):
        raise InputError(
            "alerts-per-day needs a table with times, in unbroken order; name them with --time, "
            "or use --false-alarm-rate"
        )
    _check_labels(config, rows)
    topology.peer_lists(config.gossip)
    check_plugins(config)
    return config


def _check_labels(config: Config, source: corpus.Corpus) -> None:
    labels = source.rows.labels.filter(source.use == corpus.TRAIN)
    schema = DATASETS[config.data.dataset].schema
    if schema and (cells.label_codes(labels, schema.classes, other=-2) == -2).any():
        raise InputError(
            f"{source.sources[0].name}: its labels are not the classes {', '.join(schema.classes)}"
        )
    if config.data.dataset == "table":
        with naming(config.data.data):
            surveys = survey.by_file(source.used_for(corpus.TRAIN))
            classes = agree_on_schema(surveys, config.data).classes
        if not classes and (config.model.classical or not config.thresholds.false_alarm_rate):
            raise InputError(
                "there are no labels, or too few to learn from; name the column with --label, "
                "or set --false-alarm-rate to train on novelty alone"
            )
    if config.run.stop_at and not np.any(source.use == corpus.TEST):
        raise InputError("stop-at needs test rows")


def check_plugins(config: Config) -> None:
    parts = [
        plugins.find(config.aggregation.aggregate, rules.RULES),
        plugins.find(config.attack.attack, ATTACKS),
    ]
    if config.pattern.by_flower:
        from strategies import flower

        parts.append(type(flower.build(config)))
    options = plugins.parse_options(config.run.options)
    accepted = {name for part in parts for name in plugins.option_names(part)}
    if config.model.model not in (*NETWORKS, *CLASSICAL) or (
        config.model.model in NETWORKS and options.keys() - accepted
    ):
        from gridids_flwr.models.network import MODELS
        from gridids_flwr.models.novelty import novelty

        accepted |= plugins.option_names(
            plugins.find(config.model.model, MODELS)
        ) | plugins.option_names(novelty)
    for name in options.keys() - accepted:
        raise unknown("name in options:", name, accepted)
