"""From what the user set to a whole Config: the user beats the preset, which beats the defaults."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gridids_flwr.config import CLASSICAL, KEYS, SYNTHETIC, Config, listed
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.files import read_toml
from simulations import keys

PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = sorted(path.stem for path in PRESET_FOLDER.glob("*.toml"))
MAX_REGIONS = 128  # each one holds every other's summary
_DATASET_KEYS = {
    **dict.fromkeys(("label", "normal", "ignore", "keep", "site-column"), ("table",)),
    "labelling": ("msu-ornl",),
    "site-rows": SYNTHETIC,
}
_MAX_NESTING = 8


def resolve(given: Mapping[str, Any], *, strict: bool = True) -> Config:
    """The checked Config. Unless `strict`, a key with no meaning for it is dropped, not refused."""
    user = keys.parse(given)
    preset = _read_preset(user.get("preset", "demo"), Path(), _MAX_NESTING)
    merged = {**preset[""], **user}
    if merged.get("model") in CLASSICAL and "strategy" not in user:
        user["strategy"] = merged["strategy"] = "central"
    outline = Config.from_keys(merged)
    by_pattern = preset["gossip" if outline.gossips else "server"]
    values = {**preset[""], **by_pattern, **(preset["private"] if outline.private else {}), **user}
    for key, reason in _meaningless(outline).items():
        if strict and key in user:
            raise InputError(f"{key} has no meaning for {reason}")
        if key != "defence":
            values.pop(key, None)
        user.pop(key, None)
    config = _completed(Config.from_keys(values), user)
    check(config)
    return config


def _read_preset(name: str, folder: Path, nesting: int) -> dict[str, dict[str, Any]]:
    """A preset's keys under "", and those that hold only in gossip, under a server or privacy."""
    shipped = PRESET_FOLDER / f"{name.lower()}.toml"
    path = shipped if name.lower() in PRESETS else folder / Path(name).expanduser()
    if name.endswith(".toml") and not path.is_file():
        raise InputError(f"{name}: no such preset file")
    if not path.is_file():
        raise unknown("preset", name, PRESETS)
    if not nesting:
        raise InputError(f"{path}: presets build on each other more than {_MAX_NESTING} deep")
    written = read_toml(path)
    tables = {table: written.pop(table, {}) for table in ("gossip", "server", "private")}
    tables[""] = written
    try:
        if not all(isinstance(table, dict) for table in tables.values()):
            raise InputError("gossip, server and private must be tables")
        own = {table: keys.parse(values, path.parent) for table, values in tables.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if "preset" not in own[""]:
        return own
    base = _read_preset(own[""].pop("preset"), path.parent, nesting - 1)
    return {
        table: {k: v for k, v in base[table].items() if k not in own[""]} | own[table]
        for table in own
    }


def _meaningless(config: Config) -> dict[str, str]:
    """The keys that do nothing in this run, each with the setting that makes it so."""
    reasons = {}
    for key, rule in KEYS.items():
        if rule.strategies and config.family not in rule.strategies:
            reasons[key] = f"strategy={config.strategy}"
    for key, datasets in _DATASET_KEYS.items():
        if config.dataset not in datasets:
            reasons[key] = f"dataset={config.dataset}"
    if config.engine == "local":
        reasons["ray-address"] = "engine=local"
    if config.gossips and config.gossip_rule == "vote":
        reasons["pull"] = "gossip-rule=vote"
    return reasons


def _completed(config: Config, user: dict[str, Any]) -> Config:
    """Fill in what follows from the keys that the user set."""
    changes: dict[str, Any] = {"codec": config.codec or ("sign" if config.gossips else "float32")}
    if "local-epochs" in user:
        if "local-steps" in user:
            raise InputError("set local-epochs or local-steps, not both")
        steps = max(1, round(user["local-epochs"] / config.sample_rate))
        changes["local_steps"] = steps if config.private else None
    if "alpha" in user and "partition" not in user:
        changes["partition"] = "dirichlet"
    if config.clusters:
        sizes = listed(config.clusters)
        if not all(size.isdecimal() and int(size) > 0 for size in sizes):
            raise InputError(
                f"clusters={config.clusters!r} must be sizes with commas, such as 5,3,2"
            )
        changes |= {
            "edges": user.get("edges", len(sizes)),
            "sites": user.get("sites", sum(map(int, sizes))),
        }
    if (config.private or config.model in CLASSICAL) and "false-alarm-rate" not in user:
        changes["false_alarm_rate"] = None
    config = replace(config, **changes, set_by_user=tuple(user))
    return with_sites(config, config.sites)


def with_sites(config: Config, sites: int) -> Config:
    """The config for this many sites, with no more edges than sites unless the user asked."""
    if sites != config.sites and "sites" in config.set_by_user:
        raise InputError(f"sites={config.sites}, but the data's files or site column give {sites}")
    return replace(
        config,
        sites=sites,
        edges=config.edges if "edges" in config.set_by_user else min(config.edges, sites),
    )


def check(config: Config) -> None:
    """Refuse keys that are each valid but do not go together."""
    if conflict := next(_conflicts(config), None):
        raise InputError(conflict)
    if config.private and (leak := next(_leaks(config), None)):
        raise InputError(f"epsilon={config.epsilon} cannot be kept with {leak}")


def _conflicts(config: Config) -> Iterator[str]:
    sites, edges, model = f"sites={config.sites}", f"edges={config.edges}", f"model={config.model}"
    sizes = [int(size) for size in listed(config.clusters)]
    if config.edges > config.sites:
        yield f"{edges} is more than {sites}"
    if sizes and (len(sizes), sum(sizes)) != (config.edges, config.sites):
        yield f"clusters={config.clusters} does not give {edges} and {sites}"
    if config.attackers >= config.sites:
        yield f"attackers={config.attackers} leaves no honest one of {sites}"
    if config.gossips and not 2 <= config.sites <= MAX_REGIONS:
        yield f"strategy={config.strategy} takes 2 to {MAX_REGIONS} sites, not {sites}"
    if config.model in CLASSICAL and config.strategy != "central":
        yield f"{model} cannot be federated; it needs strategy=central"
    if config.model in CLASSICAL and (config.private or config.false_alarm_rate):
        yield f"{model} takes neither epsilon nor false-alarm-rate"
    if config.split == "official" and config.dataset != "nsl-kdd":
        yield "split=official is for dataset=nsl-kdd; give other sets their test-data"
    if config.gossip_rule == "vote" and config.codec != "sign":
        yield f"gossip-rule=vote sends signs, not codec={config.codec}"


def _leaks(config: Config) -> Iterator[str]:
    """What would leave a site without the noise that epsilon accounts for."""
    if config.dataset == "table":
        yield "dataset=table: its columns, categories and classes come from the rows"
    if config.encoder != "quantile":
        yield f"encoder={config.encoder}: its ranges come from the rows; use encoder=quantile"
    if config.false_alarm_rate:
        yield (
            "false-alarm-rate: the threshold comes from the rows; "
            "run `gridids calibrate` at each site instead"
        )
    if config.strategy == "QFedAvg":
        yield "strategy=QFedAvg: it needs each site's loss"
