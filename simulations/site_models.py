"""The end of a simulation with history: each site's own model, and its test rows judged by it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import observing
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.splitting.corpus import Corpus, Holding
from gridids_flwr.detection import Detector, over_time
from gridids_flwr.detection.calibration import at_site
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.keys import listed
from gridids_flwr.report import run_folder
from gridids_flwr.report.operator import Judged
from gridids_flwr.report.result import OverTime
from gridids_flwr.temporal import agreement

type Keep = Callable[[str, ModelFile], None]  # takes a site's name and its model


def fit(
    config: Config, source: Corpus, model: ModelFile, learned: OverTime
) -> tuple[ModelFile, list[ModelFile]]:
    """The run's model, and each site's. Rows that were dealt at random are one plant's, and
    then, as with a single site, the run's model has the baseline."""
    whole = source.dealt or len(source.site_names) == 1
    names = [Path(config.data.data or "").name] if whole else source.site_names
    models = []
    for site, name in enumerate(names):
        history = Holding(source, site).history()
        start = _alone(config, model, history) if config.pattern.strategy == "isolated" else model
        own, learned.notes[name] = at_site(start, history, config.thresholds.allowed)
        models.append(own)
    return (models[0], []) if whole else (model, models)


def _alone(config: Config, model: ModelFile, history: list[Records]) -> ModelFile:
    assert model.temporal
    period = observing.period_of(history, model.encoder)
    own = agreement.agree(model.temporal.shared.columns, [period], config.thresholds.allowed)
    return replace(model, temporal=replace(model.temporal, shared=own)) if own else model


def file_names(source: Corpus) -> list[str]:
    """Sites whose names are the same up to the first dot are numbered."""
    taken: dict[str, str] = {}
    for site in source.site_names:
        name, count = (first := run_folder.site_name(site)), 1
        while name.casefold() in taken:
            name = f"{first}-{(count := count + 1)}"
        taken[name.casefold()] = name
    return list(taken.values())


def judge(
    config: Config, source: Corpus, use: int, model: ModelFile, sites: list[ModelFile]
) -> Iterator[tuple[Array, Judged]]:
    """The positions of each site's held-out rows in each file, and the verdicts on them. A file
    of test rows alone goes to the site of its name, if there is one."""
    owners = source.owners if sites else np.full(len(source.use), -1)
    by_name = {
        run_folder.site_name(name): place for place, name in enumerate(source.site_names) if sites
    }
    groups = np.c_[source.origins, owners]
    for origin, owner in np.unique(groups[source.use == use], axis=0).tolist():
        rows, name = (
            np.flatnonzero((groups == (origin, owner)).all(axis=1)),
            Path(source.sources[origin].name).name,
        )
        site = owner if owner >= 0 else by_name.get(run_folder.site_name(name), -1)
        name = source.site_names[owner] if owner >= 0 else name
        picked, detector = source.use[rows] == use, Detector(sites[site] if site >= 0 else model)
        yield (
            rows[picked],
            Judged.of(
                detector, name, source.rows.take(rows), picked, listed(config.columns.normal)
            ),
        )


def why_no_history(config: Config, source: Corpus, encoder: Encoder) -> list[str]:
    """For a run that learned none, although its records have times."""
    columns = config.columns
    if config.data.dataset != "table" or columns.time == "none":
        return []
    if columns.time != "rows" and not source.rows.sources[0].time:
        return []
    if not config.encoding.keeps_order:
        return [f"Each record is judged alone, since split={source.split} breaks up their order"]
    period = observing.period_of(Holding(source, 0).history(), encoder)
    return [f"Each record is judged alone: {over_time.unfit(period) or 'no site could learn more'}"]
