"""The combinations of a comparison, all checked before any of them runs."""

import itertools
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gridids_flwr.config import Config
from gridids_flwr.errors import InputError
from gridids_flwr.presets import parsing, resolution

MAX_RUNS = 10_000
VALIDATION = 0.1
_ONE_FOR_ALL = ("seed", "out", "resume", "engine", "supernodes", "ray-address")


@dataclass(frozen=True)
class Cell:
    """One combination, with a config for each seed."""

    values: dict[str, str]
    configs: list[Config]

    @property
    def label(self) -> str:
        return ", ".join(
            value if key in ("strategy", "model", "preset") else f"{key}={value}"
            for key, value in self.values.items()
        )


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    command: str


def plan(given: Mapping[str, Any], vary: Sequence[str], seeds: int) -> Plan:
    axes = _axes(vary, parsing.parse(given))
    count = seeds * math.prod(map(len, axes.values()))
    if count > MAX_RUNS:
        raise InputError(f"{count:,} runs; the limit is {MAX_RUNS:,}")
    first_seed, cells = parsing.parse(given).get("seed", 0), []
    for combination in itertools.product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        try:
            configs = [
                resolution.resolve(
                    {"validation": VALIDATION, **given, **values, "seed": first_seed + n},
                    strict=False,
                )
                for n in range(seeds)
            ]
        except InputError as error:
            raise InputError(f"with {Cell(values, []).label}: {error}") from error
        cells.append(Cell(values, configs))
    for key in parsing.parse(given).keys() | axes.keys():
        if not any(
            key in cell.configs[0].set_by_user or cell.values.get(key) == "" for cell in cells
        ):
            raise InputError(f"{key} has no meaning in any run of this comparison")
    flags = [
        word for key, value in given.items() if key != "preset" for word in (f"--{key}", str(value))
    ]
    varied = [word for axis in vary for word in ("--vary", axis)]
    words = ["gridids", "compare", given.get("preset", "demo"), *varied, *flags]
    return Plan(cells, shlex.join([*words, "--seeds", str(seeds)]))


def _axes(vary: Sequence[str], fixed: Mapping[str, Any]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for axis in vary:
        name, equals, listed = axis.partition("=")
        key = parsing.proper(name)
        if not (equals and listed):
            raise InputError(f"--vary {axis!r} should read KEY=A,B,C")
        if key in _ONE_FOR_ALL:
            raise InputError(f"{key} cannot be varied{'; use --seeds' * (key == 'seed')}")
        if key in axes or key in fixed:
            raise InputError(f"{key} is given twice")
        # Semicolons part values that hold commas themselves.
        axes[key] = list(
            dict.fromkeys(value.strip() for value in listed.split(";" if ";" in listed else ","))
        )
    return axes
