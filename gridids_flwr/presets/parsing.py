"""A key and its value as a user wrote them, to the proper key and a typed value."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridids_flwr import plugins
from gridids_flwr.config import KEYS
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.exchange.settings import TOPOLOGIES

PATH_KEYS = ("out", "data", "test-data", "protocols")
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def parse(given: Mapping[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """Typed values under their proper keys, without the unset ones. Paths start from `folder`."""
    values = {}
    for name, value in given.items():
        key = proper(name)
        if value is not None and value != "":
            values[key] = _located(key, _chosen(key, _typed(key, value)), folder)
    return values


def proper(name: str) -> str:
    key = name.strip().lower().replace("_", "-")
    if key not in KEYS:
        raise unknown("key", name, KEYS)
    return key


def _typed(key: str, value: Any) -> Any:
    rule = KEYS[key]
    if rule.kind is str:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()
    if rule.kind is bool:
        return _TRUTH.get(str(value).lower(), value)
    try:
        number = float(str(value))
    except ValueError:
        raise rule.out_of_range(key, value) from None
    typed = rule.kind(number) if number.is_integer() else number
    if not rule.admits(typed):
        raise rule.out_of_range(key, value)
    return typed


def _chosen(key: str, value: Any) -> Any:
    rule = KEYS[key]
    if rule.choices and value not in rule.choices:
        value = next((choice for choice in rule.choices if choice.lower() == value.lower()), value)
    rule.check(key, value)
    return value


def _located(key: str, value: Any, folder: Path) -> Any:
    if KEYS[key].plugin and ":" in value:
        return plugins.anchor(value, folder)
    if key in PATH_KEYS or (key == "topology" and value not in TOPOLOGIES):
        path = (folder / Path(value).expanduser()).resolve()
        if key == "topology" and not path.is_file():
            raise InputError(
                f"{unknown(key, value, TOPOLOGIES)}, and there is no edge list at {path}"
            )
        return str(path)
    return value
