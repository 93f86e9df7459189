"""Keys, and the small frozen records that hold them.

A key is at once a flag, a preset key and a run-config key. One record defines it, with `key(...)`.
Another record that needs its value has a plain field of the same name.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Self, get_args

from gridids_flwr.errors import InputError, unknown


@dataclass(frozen=True)
class Key:
    """What a setting means and which values it takes."""

    default: Any
    help: str
    choices: tuple[str, ...] = ()
    within: str = ""  # an interval, such as "(0, 1]"
    strategies: tuple[str, ...] = ()  # where it has a meaning; empty: everywhere
    plugin: bool = False  # also takes module:name
    kind: type = str
    optional: bool = False

    def check(self, name: str, value: Any) -> None:
        if value is None and self.optional:
            return
        if self.kind is bool and not isinstance(value, bool):
            raise InputError(f"{name}={value!r} must be true or false")
        if self.kind is str and not isinstance(value, str):
            raise InputError(f"{name}={value!r} must be text")
        if self.choices and value not in self.choices and not (self.plugin and ":" in value):
            raise unknown(name, value, self.choices)
        if self.within and not self.admits(value):
            raise self.out_of_range(name, value)

    def admits(self, number: Any) -> bool:
        low, high = self._bounds
        return (
            type(number) in (int, self.kind)
            and (number > low or (number == low and self.within[0] == "["))
            and (number < high or (number == high and self.within[-1] == "]"))
        )

    def out_of_range(self, name: str, value: Any) -> InputError:
        low, high = self._bounds
        span = f"{self.within[0]}{low:,.12g}, {high:,.12g}{self.within[-1]}"
        return InputError(
            f"{name}={value!r} must be a {'whole ' * (self.kind is int)}number in {span}"
        )

    @property
    def _bounds(self) -> list[float]:
        return list(map(float, self.within[1:-1].split(",")))


def key(default: Any, help: str, **rules: Any) -> Any:
    return field(default=default, metadata={"key": Key(default, help, **rules)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A record of settings, which is checked when it is built."""

    def __post_init__(self) -> None:
        kind: Any = type(self)
        for name, rule in own_keys(kind).items():
            rule.check(name, getattr(self, name.replace("-", "_")))
        if conflict := next(self.conflicts(), None):
            raise InputError(conflict)

    def conflicts(self) -> Iterator[str]:
        """Values that are each valid, but do not go together."""
        return iter(())

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From the values of all keys."""
        return cls(
            **{
                f.name: f.type.of(values) if is_record(f.type) else values[f.name.replace("_", "-")]  # type: ignore[union-attr]
                for f in fields(cls)
            }
        )


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Settings)


@cache
def own_keys(record: Any) -> dict[str, Key]:
    return {
        f.name.replace("_", "-"): replace(
            f.metadata["key"], kind=(get_args(f.type) or [f.type])[0], optional=f.default is None
        )
        for f in fields(record)
        if "key" in f.metadata
    }


def listed(value: str | None) -> list[str]:
    """The items of a key that holds a list with commas."""
    return [item.strip() for item in (value or "").split(",") if item.strip()]
