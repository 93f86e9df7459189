"""All the rows of a run: read or generated, split, and dealt to sites."""

import math
import threading
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from gridids_flwr.arrays import Array, seeded
from gridids_flwr.config import Config
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.records import MAX_CELLS, Records, by_key, concatenate
from gridids_flwr.data.sets import own_table
from gridids_flwr.data.sets.catalogue import DATASETS, generate_in_parts, locate
from gridids_flwr.data.splitting import digests, splits
from gridids_flwr.errors import InputError
from gridids_flwr.files import DataFile, sha256_of

TRAIN, VALIDATION, TEST = 0, 1, 2
_READ_KEYS = ("dataset", "label", "ignore", "keep", "site_column")
_loading = threading.Lock()


@dataclass(frozen=True)
class Corpus:
    rows: Records
    sources: list[DataFile]
    use: Array  # TRAIN, VALIDATION or TEST, for each row
    owners: Array  # each row's site; -1 for a test row that belongs to none
    site_names: list[str]
    unshared: list[str]  # columns that only some files have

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


def load(config: Config) -> Corpus:
    """A simulation's records, dealt to its sites."""
    corpus = load_own(config, 0)
    owners, site_names = _deal(corpus, config)
    return replace(corpus, owners=owners, site_names=site_names)


def load_own(config: Config, first_file: int) -> Corpus:
    """The records of one holder. A box that holds only file number `first_file` of a folder
    splits it as a simulation of the whole folder would."""
    files, tests = (
        locate(config) if config.data or not DATASETS[config.dataset].generate else ([], [])
    )
    stamps = tuple((file.stat().st_mtime_ns, file.stat().st_size) for file in files + tests)
    keys = (
        replace(Config(), **{key: getattr(config, key) for key in _READ_KEYS}) if files else config
    )
    with _loading:
        rows, sources, unshared = _read(keys, tuple(files + tests), stamps)
    ends = np.cumsum([source.rows for source in sources])
    hashed = config.split == "hash"
    parts = np.split(row_digests(rows, config) if hashed else label_ids(rows.labels), ends[:-1])
    own = len(sources) - len(tests)
    uses = _split(parts[:own], config, first_file, tested=bool(tests))
    use = np.concatenate(uses + [np.full(len(part), TEST) for part in parts[own:]]).astype(np.int8)
    return Corpus(rows, sources, use, np.zeros(len(use), np.int64), ["site 0"], unshared)


def row_digests(rows: Records, config: Config) -> Array:
    """Of the cells, without the label, which someone may correct later."""
    schema, columns = DATASETS[config.dataset].schema, by_key(rows.table)
    keys = map(names.key, schema.columns) if schema else columns
    return digests.of_rows(columns[key] for key in sorted(keys) if key in columns)


@lru_cache(maxsize=1)
def _read(
    config: Config, files: tuple[Path, ...], _stamps: object
) -> tuple[Records, list[DataFile], list[str]]:
    if not files:
        rows = generated(config)
        return rows, [DataFile(f"{config.dataset} (synthetic)", "", len(rows))], []
    parts = [DATASETS[config.dataset].read(file, config) for file in files]
    sources = [
        DataFile(str(file), sha256_of(file), len(part))
        for file, part in zip(files, parts, strict=True)
    ]
    if config.dataset == "table":
        own_table.check_named_columns(parts, config)
    unshared = _unshared_columns(parts, sources)
    return concatenate(parts), sources, unshared


def generated(config: Config) -> Records:
    schema = DATASETS[config.dataset].schema
    assert schema
    count = math.ceil(config.sites * config.site_rows / (1 - config.test_share))
    if count * len(schema.columns) > MAX_CELLS:
        raise InputError(f"sites times site-rows passes the limit of {MAX_CELLS:,} cells")
    return concatenate(
        list(generate_in_parts(config.dataset, count, seeded(config.seed, "generate")))
    )


def _unshared_columns(parts: list[Records], sources: list[DataFile]) -> list[str]:
    keys = [set(by_key(part.table)) for part in parts]
    shared = set.intersection(*keys)
    if 2 * len(shared) <= max(map(len, keys)):
        odd = min(range(len(keys)), key=lambda i: sum(len(keys[i] & other) for other in keys))
        raise InputError(
            f"{sources[odd].name}: has other columns than {sources[0 if odd else 1].name}; "
            "these are not one data set, so name one file or move this one away"
        )
    return sorted(
        {n for part in parts for n in part.table.column_names if names.key(n) not in shared}
    )


def hold_out(labels: Array, share: float, config: Config, purpose: str, *where: int) -> Array:
    """A mask of `share` of the rows, drawn in the way of the run's split."""
    random = seeded(config.seed, purpose, *where)
    if config.split == "blocks":
        return splits.blocks(labels, share, random)
    return splits.random_rows(len(labels), share, random)


def label_ids(labels: cells.Column) -> Array:
    """One number for each label, however it is spelt."""
    words, positions = cells.as_words(labels)
    _, ids = np.unique([cells.label_word(word) for word in words.to_pylist()], return_inverse=True)
    return ids[positions]


def _split(parts: list[Array], config: Config, first_file: int, *, tested: bool) -> list[Array]:
    """Each file's uses, from its rows' labels or, for `split=hash`, their digests."""
    whole_files = splits.random_rows(len(parts), config.test_share, seeded(config.seed, "files"))
    if config.split == "files" and not tested and whole_files.all():
        raise InputError("split=files needs a folder with more files than it holds out")

    def held(part: Array, share: float, purpose: str, position: int) -> Array:
        if config.split == "hash":
            return splits.by_hash(part, share, seeded(config.seed, purpose))
        return hold_out(part, share, config, purpose, first_file + position)

    uses = []
    for position, part in enumerate(parts):
        use = np.full(len(part), TRAIN)
        if not tested:
            by_file = np.full(len(part), whole_files[position])
            by_rows = held(part, config.test_share, "test", position)
            use[by_file if config.split == "files" else by_rows] = TEST
        if config.validation and len(rest := np.flatnonzero(use == TRAIN)):
            use[rest[held(part[rest], config.validation, "validation", position)]] = VALIDATION
        uses.append(use)
    return uses


def _deal(corpus: Corpus, config: Config) -> tuple[Array, list[str]]:
    training = corpus.use == TRAIN
    several_files = len(np.unique(corpus.origins[training])) > 1
    usual = "files" if several_files and config.dataset == "table" else "iid"
    partition = config.partition or ("column" if config.site_column else usual)
    if partition == "files":
        return _by_group(
            corpus.origins, [Path(source.name).name for source in corpus.sources], training
        )
    if partition == "column":
        column = by_key(corpus.rows.table).get(names.key(config.site_column or ""))
        if column is None:
            raise InputError("partition=column needs --site-column, a column that every file has")
        words, positions = cells.as_words(column)
        stripped = [word.strip() for word in words.to_pylist()]
        ordered = {name: i for i, name in enumerate(sorted(set(stripped), key=names.natural_order))}
        return _by_group(
            np.array([ordered[word] for word in stripped])[positions], list(ordered), training
        )
    if config.sites > training.sum():
        raise InputError(f"sites={config.sites} is more than the {training.sum()} training rows")
    labels = label_ids(corpus.rows.labels)
    random = seeded(config.seed, "partition")
    shares = random.dirichlet([config.alpha] * config.sites, labels.max() + 1)
    owners = np.zeros(len(labels), np.int64)
    for part in (training, ~training):  # held-out rows follow their site's mix of classes
        skewed = partition == "dirichlet"
        owners[part] = (
            splits.dirichlet(labels[part], shares, random)
            if skewed
            else splits.iid(part.sum(), config.sites, random)
        )
    owners[training] = splits.leave_no_site_empty(owners[training], config.sites)
    return owners, [f"site {site}" for site in range(config.sites)]


def _by_group(groups: Array, group_names: list[str], training: Array) -> tuple[Array, list[str]]:
    """One site for each group that has training rows."""
    present = np.unique(groups[training])
    sites = np.full(len(group_names), -1)
    sites[present] = np.arange(len(present))
    return sites[groups], [group_names[group] for group in present]
