"""From what the user set to a whole Config: the user beats the preset, which beats the defaults."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridids_flwr.config import DEFAULTS, KEYS, Config
from gridids_flwr.data.sets.settings import SYNTHETIC, ColumnSettings
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.exchange.settings import cluster_sizes
from gridids_flwr.files import read_toml
from gridids_flwr.keys import own_keys
from gridids_flwr.models.settings import CLASSICAL
from gridids_flwr.pattern import Pattern
from gridids_flwr.presets import parsing

PRESET_FOLDER = Path(__file__).parent
PRESETS = sorted(path.stem for path in PRESET_FOLDER.glob("*.toml"))
_DATASET_KEYS = {
    **dict.fromkeys(own_keys(ColumnSettings), ("table",)),
    **dict.fromkeys(("alerts-per-day", "budget", "split-by-time"), ("table",)),
    "labelling": ("msu-ornl",),
    "site-rows": SYNTHETIC,
}
_MAX_NESTING = 8


def resolve(given: Mapping[str, Any], *, strict: bool = True) -> Config:
    """The checked Config. Unless `strict`, a key with no meaning for it is dropped, not refused."""
    user = parsing.parse(given)
    preset = _read_preset(user.get("preset", "demo"), Path(), _MAX_NESTING)
    merged = {**preset[""], **user}
    if merged.get("model") in CLASSICAL and "strategy" not in user:
        user["strategy"] = merged["strategy"] = "central"
    outline = DEFAULTS | merged
    pattern = Pattern.of(outline)
    by_pattern = preset["gossip" if pattern.gossips else "server"]
    values = {
        **preset[""],
        **by_pattern,
        **(preset["private"] if outline["epsilon"] else {}),
        **user,
    }
    for key, reason in _meaningless(outline, pattern).items():
        if strict and key in user:
            raise InputError(f"{key} has no meaning for {reason}")
        if key != "defence":
            values.pop(key, None)
        user.pop(key, None)
    values = DEFAULTS | values
    if values["dataset"] == "table":
        values |= _for_times(preset["chosen"] | user)
    return Config.from_keys(values | _implied(values, user, pattern), tuple(user))


def _read_preset(name: str, folder: Path, nesting: int) -> dict[str, dict[str, Any]]:
    """A preset's keys under "", and those that hold only in gossip, under a server or privacy.
    Under "chosen" are all that come from the user's own files."""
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
        own = {table: parsing.parse(values, path.parent) for table, values in tables.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    own["chosen"] = {} if path == shipped else {k: v for t in own.values() for k, v in t.items()}
    if "preset" not in own[""]:
        return own
    base = _read_preset(own[""].pop("preset"), path.parent, nesting - 1)
    return {
        table: {k: v for k, v in base[table].items() if k not in own[""]} | own[table]
        for table in own
    }


def _for_times(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Where a table has times, a shipped preset's split and rate give way, and the user's stay."""
    return {
        "split-by-time": chosen.get("split-by-time", "split" not in chosen),
        "budget": chosen.get("budget", "rows" if chosen.get("false-alarm-rate") else "incidents"),
    }


def _meaningless(values: Mapping[str, Any], pattern: Pattern) -> dict[str, str]:
    """The keys that do nothing in this run, each with the setting that makes it so."""
    reasons = {}
    for key, rule in KEYS.items():
        if rule.strategies and pattern.family not in rule.strategies:
            reasons[key] = f"strategy={pattern.strategy}"
    for key, datasets in _DATASET_KEYS.items():
        if values["dataset"] not in datasets:
            reasons[key] = f"dataset={values['dataset']}"
    if values["engine"] == "local":
        reasons["ray-address"] = "engine=local"
    if pattern.gossips and values["gossip-rule"] == "vote":
        reasons["pull"] = "gossip-rule=vote"
    return reasons


def _implied(
    values: Mapping[str, Any], user: Mapping[str, Any], pattern: Pattern
) -> dict[str, Any]:
    """What follows from the keys that the user set."""
    implied: dict[str, Any] = {
        "codec": values["codec"] or ("sign" if pattern.gossips else "float32")
    }
    if "local-epochs" in user:
        if "local-steps" in user:
            raise InputError("set local-epochs or local-steps, not both")
        steps = max(1, round(user["local-epochs"] / values["sample-rate"]))
        implied["local-steps"] = steps if values["epsilon"] else None
    if "alpha" in user and "partition" not in user:
        implied["partition"] = "dirichlet"
    if (values["epsilon"] or values["model"] in CLASSICAL) and "false-alarm-rate" not in user:
        implied["false-alarm-rate"] = None
    sizes = cluster_sizes(values["clusters"])
    implied["sites"] = user.get("sites", sum(sizes) or values["sites"])
    implied["edges"] = user.get("edges", min(len(sizes) or values["edges"], implied["sites"]))
    return implied


def with_sites(config: Config, sites: int) -> Config:
    """The config for this many sites, with no more edges than sites unless the user asked."""
    before, edges = config.federation.sites, config.federation.edges
    if sites != before and "sites" in config.set_by_user:
        raise InputError(f"sites={before}, but the data's files or site column give {sites}")
    return config.with_keys(
        sites=sites, edges=edges if "edges" in config.set_by_user else min(edges, sites)
    )
