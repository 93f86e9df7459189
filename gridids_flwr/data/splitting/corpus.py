"""All the rows of a run: read or generated, split, and dealt to sites."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from gridids_flwr.arrays import Array, seeded
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.records import MAX_CELLS, Records, by_key, concatenate
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.sets import own_table
from gridids_flwr.data.sets.catalogue import DATASETS, generate_in_parts, locate
from gridids_flwr.data.sets.settings import DataSettings
from gridids_flwr.data.splitting import digests, splits, stretches
from gridids_flwr.data.splitting.settings import SplitSettings
from gridids_flwr.errors import InputError
from gridids_flwr.files import DataFile, sha256_of
from gridids_flwr.temporal.period import end_of

TRAIN, VALIDATION, TEST = 0, 1, 2
_loading = threading.Lock()


@dataclass(frozen=True)
class Corpus:
    rows: Records
    sources: list[DataFile]
    use: Array  # TRAIN, VALIDATION or TEST, for each row
    owners: Array  # each row's site; -1 for a test row that belongs to none
    site_names: list[str]
    unshared: list[str]  # columns that only some files have
    split: str = "rows"  # as it was made
    dealt: bool = False  # at random, so that no site's rows follow each other

    @cached_property
    def origins(self) -> Array:
        """Each row's position in `sources`."""
        return np.repeat(np.arange(len(self.sources)), [source.rows for source in self.sources])

    @cached_property
    def _by_site(self) -> list[Array]:
        training = np.flatnonzero(self.use == TRAIN)
        ordered = training[np.argsort(self.owners[training], kind="stable")]
        sizes = np.bincount(self.owners[training], minlength=len(self.site_names))
        return np.split(ordered, np.cumsum(sizes)[:-1])

    def training_rows(self, site: int) -> Records:
        return self.rows.take(self._by_site[site])

    def stretches(self, site: int | None) -> list[Array]:
        """The positions of a site's unbroken runs of training rows; with no `site`, of all."""
        own = np.broadcast_to(site is None or self.owners == site, len(self.use))
        return stretches.of(own, self.use == TRAIN, self.origins, by_time=self.split == "time")

    def used_for(self, use: int) -> Records:
        return self.rows.take(np.flatnonzero(self.use == use))


@dataclass(frozen=True)
class Holding:
    """One site's part of a corpus; with no `site`, all of it."""

    corpus: Corpus
    site: int | None = None

    def training(self) -> Records:
        if self.site is None:
            return self.corpus.used_for(TRAIN)
        return self.corpus.training_rows(self.site)

    def test(self) -> Records:
        own = self.site is None or self.corpus.owners == self.site
        return self.corpus.rows.take(np.flatnonzero((self.corpus.use == TEST) & own))

    def history(self) -> list[Records]:
        """The training rows in unbroken runs. Rows that were dealt at random are one plant's, and
        site 0 has their history."""
        runs = [] if self.corpus.dealt and self.site else self._stretches
        return list(map(self.corpus.rows.take, runs))

    def at_the_end(self, not_normal: Callable[[cells.Column], Array]) -> Array:
        """Which training rows are in the end of their history, from which thresholds come."""
        rows = np.concatenate(self._stretches)
        late = np.arange(len(rows)) >= end_of(not_normal(self.corpus.rows.labels.take(rows)))
        return late if self.site is None else late[self.corpus.owners[rows] == self.site]

    @property
    def _stretches(self) -> list[Array]:
        return self.corpus.stretches(None if self.corpus.dealt else self.site)

    def with_points(self, wanted: list[str]) -> Self:
        rows = self.corpus.rows.with_points(wanted)
        if rows.table.num_columns == self.corpus.rows.table.num_columns:
            return self
        return replace(self, corpus=replace(self.corpus, rows=rows))

    def kept_for_thresholds(self, drawn: Array) -> Array:
        """The training rows that set thresholds. A box may recall an earlier draw."""
        return drawn


def load(data: DataSettings, settings: SplitSettings) -> Corpus:
    """A simulation's records, dealt to its sites."""
    corpus = load_own(data, settings, 0)
    several_files = len(np.unique(corpus.origins[corpus.use == TRAIN])) > 1
    usual = "files" if several_files and settings.dataset == "table" else "iid"
    partition = settings.partition or ("column" if data.columns.site_column else usual)
    owners, site_names = _deal(corpus, partition, data, settings)
    dealt = partition in ("iid", "dirichlet")
    return replace(corpus, owners=owners, site_names=site_names, dealt=dealt)


def load_own(data: DataSettings, settings: SplitSettings, first_file: int) -> Corpus:
    """The records of one holder. A box that holds only file number `first_file` of a folder
    splits it as a simulation of the whole folder would."""
    generates = not data.data and DATASETS[data.dataset].generate
    files, tests = ([], []) if generates else locate(data, settings)
    stamps = tuple((file.stat().st_mtime_ns, file.stat().st_size) for file in files + tests)
    with _loading:
        if files:  # under one key, wherever the settings say that they lie
            anywhere = replace(data, data=None, test_data=None)
            rows, sources, unshared = _read(anywhere, tuple(files + tests), stamps)
        else:
            count = math.ceil(settings.sites * data.site_rows / (1 - settings.test_share))
            rows, unshared = _generated(data.dataset, count, settings.seed), []
            sources = [DataFile(f"{data.dataset} (synthetic)", "", len(rows))]
    ends = np.cumsum([source.rows for source in sources])
    own = len(sources) - len(tests)
    settings = _with_times_known(settings, rows, ends[:own], tested=bool(tests))
    if settings.split == "hash":
        basis = row_digests(rows, data.dataset)
    else:
        basis = _order(rows, settings) if settings.split == "time" else label_ids(rows.labels)
    parts = np.split(basis, ends[:-1])
    uses = _split(parts[:own], settings, first_file, tested=bool(tests))
    use = np.concatenate(uses + [np.full(len(part), TEST) for part in parts[own:]]).astype(np.int8)
    return Corpus(
        rows, sources, use, np.zeros(len(use), np.int64), ["site 0"], unshared, settings.split
    )


def _order(rows: Records, settings: SplitSettings) -> Array:
    return np.arange(len(rows), dtype=float) if settings.time == "rows" else rows.times.seconds


def _with_times_known(
    settings: SplitSettings, rows: Records, ends: Array, *, tested: bool
) -> SplitSettings:
    """Records with times are split by them, unless that would lose a class from training."""
    if settings.split != "time" and not (settings.split_by_time and settings.time != "none"):
        return settings
    parts = np.split(_order(rows, settings), ends)[:-1]
    timed = not any(np.isnan(part).all() for part in parts)
    if settings.split == "time" and not timed:
        raise InputError("split=time needs times in every file; name them with --time")
    if settings.split == "time" or not timed:
        return settings
    held = np.concatenate([splits.latest(part, settings.test_share) for part in parts])
    lost = not tested and splits.loses_a_class(label_ids(rows.labels[: len(held)]), held)
    return replace(settings, split="blocks" if lost else "time")


def row_digests(rows: Records, dataset: str) -> Array:
    """Of the cells, without the label, which someone may correct later."""
    schema, columns = DATASETS[dataset].schema, by_key(rows.table)
    roles = (item for source in rows.sources for item in source.roles.items())
    labels = {names.key(name) for name, role in roles if role is Role.LABEL}
    keys = map(names.key, schema.columns) if schema else columns.keys() - labels
    return digests.of_rows(columns[key] for key in sorted(keys) if key in columns)


@lru_cache(maxsize=1)
def _read(
    data: DataSettings, files: tuple[Path, ...], _stamps: object
) -> tuple[Records, list[DataFile], list[str]]:
    parts = [DATASETS[data.dataset].read(file, data) for file in files]
    sources = [
        DataFile(str(file), sha256_of(file), len(part))
        for file, part in zip(files, parts, strict=True)
    ]
    if data.dataset == "table":
        own_table.check_named_columns(parts, data.columns)
    columns = [name for part in parts for name in part.table.column_names]
    parts = [part.with_points(columns) for part in parts]
    unshared = _unshared_columns(parts, sources)
    return concatenate(parts), sources, unshared


@lru_cache(maxsize=1)
def _generated(dataset: str, count: int, seed: int) -> Records:
    schema = DATASETS[dataset].schema
    assert schema
    if count * len(schema.columns) > MAX_CELLS:
        raise InputError(f"sites times site-rows passes the limit of {MAX_CELLS:,} cells")
    return concatenate(list(generate_in_parts(dataset, count, seeded(seed, "generate"))))


def _unshared_columns(parts: list[Records], sources: list[DataFile]) -> list[str]:
    spelt = [
        [
            name
            for name in part.table.column_names
            if part.sources[0].roles.get(name) is not Role.LABEL
        ]
        for part in parts
    ]
    keys = [set(map(names.key, columns)) for columns in spelt]
    shared = set.intersection(*keys)
    if 2 * len(shared) <= max(map(len, keys)):
        odd = min(range(len(keys)), key=lambda i: sum(len(keys[i] & other) for other in keys))
        raise InputError(
            f"{sources[odd].name}: has other columns than {sources[0 if odd else 1].name}; "
            "these are not one data set, so name one file or move this one away"
        )
    return sorted({name for columns in spelt for name in columns if names.key(name) not in shared})


def hold_out(
    labels: Array, share: float, settings: SplitSettings, purpose: str, *where: int
) -> Array:
    """A mask of `share` of the rows, drawn in the way of the run's split."""
    random = seeded(settings.seed, purpose, *where)
    if settings.split in ("blocks", "time"):
        return splits.blocks(labels, share, random)
    return splits.random_rows(len(labels), share, random)


def label_ids(labels: cells.Column) -> Array:
    """One number for each label, however it is spelt."""
    words, positions = cells.as_words(labels)
    _, ids = np.unique([cells.label_word(word) for word in words.to_pylist()], return_inverse=True)
    return ids[positions]


def _split(
    parts: list[Array], settings: SplitSettings, first_file: int, *, tested: bool
) -> list[Array]:
    """Each file's uses, from its rows' labels or, for those splits, their digests or times."""
    whole_files = splits.random_rows(
        len(parts), settings.test_share, seeded(settings.seed, "files")
    )
    if settings.split == "files" and not tested and whole_files.all():
        raise InputError("split=files needs a folder with more files than it holds out")

    def held(part: Array, share: float, purpose: str, position: int) -> Array:
        if settings.split == "hash":
            return splits.by_hash(part, share, seeded(settings.seed, purpose))
        if settings.split == "time":
            return splits.latest(part, share)
        return hold_out(part, share, settings, purpose, first_file + position)

    uses = []
    for position, part in enumerate(parts):
        use = np.full(len(part), TRAIN)
        if not tested:
            by_file = np.full(len(part), whole_files[position])
            by_rows = held(part, settings.test_share, "test", position)
            use[by_file if settings.split == "files" else by_rows] = TEST
        if settings.validation and len(rest := np.flatnonzero(use == TRAIN)):
            use[rest[held(part[rest], settings.validation, "validation", position)]] = VALIDATION
        uses.append(use)
    return uses


def _deal(
    corpus: Corpus, partition: str, data: DataSettings, settings: SplitSettings
) -> tuple[Array, list[str]]:
    training = corpus.use == TRAIN
    if partition == "files":
        return _by_group(
            corpus.origins, [Path(source.name).name for source in corpus.sources], training
        )
    if partition == "column":
        column = by_key(corpus.rows.table).get(names.key(data.columns.site_column or ""))
        if column is None:
            raise InputError("partition=column needs --site-column, a column that every file has")
        words, positions = cells.as_words(column)
        stripped = [word.strip() for word in words.to_pylist()]
        ordered = {name: i for i, name in enumerate(sorted(set(stripped), key=names.natural_order))}
        return _by_group(
            np.array([ordered[word] for word in stripped])[positions], list(ordered), training
        )
    if settings.sites > training.sum():
        raise InputError(f"sites={settings.sites} is more than the {training.sum()} training rows")
    labels = label_ids(corpus.rows.labels)
    random = seeded(settings.seed, "partition")
    shares = random.dirichlet([settings.alpha] * settings.sites, labels.max() + 1)
    owners = np.zeros(len(labels), np.int64)
    for part in (training, ~training):  # held-out rows follow their site's mix of classes
        skewed = partition == "dirichlet"
        owners[part] = (
            splits.dirichlet(labels[part], shares, random)
            if skewed
            else splits.iid(part.sum(), settings.sites, random)
        )
    owners[training] = splits.leave_no_site_empty(owners[training], settings.sites)
    return owners, [f"site {site}" for site in range(settings.sites)]


def _by_group(groups: Array, group_names: list[str], training: Array) -> tuple[Array, list[str]]:
    """One site for each group that has training rows."""
    present = np.unique(groups[training])
    sites = np.full(len(group_names), -1)
    sites[present] = np.arange(len(present))
    return sites[groups], [group_names[group] for group in present]
