"""A protocol: one small table from Wireshark's fields to our columns."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from gridids_flwr.errors import InputError, unknown
from gridids_flwr.files import read_toml
from gridids_flwr.keys import listed

PLACEHOLDER = re.compile(r"\{([^{}:]+):?([^{}]*)\}")  # fields, and a table of names
MAX_FIELDS = 90
_FIELD = r"^[A-Za-z_][\w.-]*\Z"  # so that none can be taken for a flag
Field = Annotated[str, msgspec.Meta(pattern=_FIELD)]
Port = Annotated[int, msgspec.Meta(gt=0, lt=65536)]
# A dissector's own setting. The general ones could make tshark look names up, or load a file.
Preference = Annotated[
    str,
    msgspec.Meta(
        pattern=r"^(?!nameres|gui|capture|extcap)"
        r"(\w+\.[\w.]+:[\w ,.-]*|uat:pres_context_list:[\d\",.]+)\Z"
    ),
]


class _Table(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"
):
    pass


class Point(_Table, frozen=True):
    name: str
    value: Field
    read: Literal["number", "hex", "flag", "float-bytes"] = "number"
    label: str = ""  # a pattern, whose one group is the number in the field's label

    @property
    def field(self) -> str:
        return label_field(self.value) if self.label else self.value

    def could_name(self, column: str) -> bool:
        return bool(
            re.fullmatch(".*".join(map(re.escape, PLACEHOLDER.split(self.name)[::3])), column)
        )


class Protocol(_Table, frozen=True, kw_only=True):
    name: str
    filter: Field
    message: Field  # comes once in each message, before its other fields
    dissector: Field | None = None  # if it is not `filter`
    ports: tuple[Port, ...] = ()
    port_setting: Field | None = None  # for a dissector that must be told its ports itself
    preferences: tuple[Preference, ...] = ()
    groups: tuple[Field, ...] = ()  # each starts a run of points within a message
    channel: str = ""  # tells streams between the same two addresses apart
    remember: str = ""  # a message for which this has a value is needed to decode later ones
    addresses: dict[Literal["source mac", "source ip"], Field] = {}
    words: dict[str, tuple[str, ...]] = {}
    counters: dict[str, Field] = {}
    points: tuple[Point, ...] = ()
    names: dict[str, dict[str, str]] = {}

    def __post_init__(self) -> None:
        for template in self._templates:
            for _, names in PLACEHOLDER.findall(template):
                if names not in ("", "x", *self.names):
                    raise ValueError(f"{template!r} needs the table names.{names}")
        for field in self.fields:
            if not re.match(_FIELD, field):
                raise ValueError(f"{field!r} is not the name of a Wireshark field")
        if len(self.fields) > MAX_FIELDS:
            raise ValueError(f"more than {MAX_FIELDS} fields")
        for point in self.points:
            try:
                groups = re.compile(point.label).groups
            except re.PatternError as error:
                raise ValueError(f"label {point.label!r}: {error}") from error
            if point.label and groups != 1:
                raise ValueError(f"label {point.label!r} must have one group")

    @property
    def _templates(self) -> list[str]:
        words = [template for templates in self.words.values() for template in templates]
        return [self.channel, self.remember, *words, *(point.name for point in self.points)]

    @property
    def fields(self) -> list[str]:
        named = [found[0] for text in self._templates for found in PLACEHOLDER.findall(text)]
        named = [field for fields in named if fields != "#" for field in fields.split("|")]
        plain = *self.groups, *self.addresses.values(), *self.counters.values()
        return list(dict.fromkeys([self.message, *plain, *named, *(p.value for p in self.points)]))


def label_field(field: str) -> str:
    return f"gridids.label.{field}"


class Decoding(_Table, frozen=True):
    """What the user adds to the built-in protocols. A model keeps it, and detection obeys it."""

    own: tuple[Protocol, ...] = ()
    ports: tuple[tuple[str, Port], ...] = ()

    @classmethod
    def of(cls, tables: str | None, ports: str | None) -> Decoding:
        """From the keys `protocols` and `ports`."""
        path = Path(tables or "")
        files = [] if not tables else sorted(path.glob("*.toml")) if path.is_dir() else [path]
        own = cls(tuple(map(_load, files)))
        pairs, known = [], [protocol.name for protocol in own.protocols]
        for item in listed(ports):
            name, _, port = (part.strip() for part in item.lower().partition("="))
            if not (port.isdecimal() and 0 < int(port) < 65536):
                raise InputError(f"ports: {item!r} should read protocol=port, such as modbus=5020")
            if name not in known:
                raise unknown("protocol", name, known)
            pairs.append((name, int(port)))
        return cls(own.own, tuple(pairs))

    @property
    def protocols(self) -> list[Protocol]:
        """One of the user's takes the place of a built-in one of its name."""
        return list({protocol.name: protocol for protocol in (*_built_in(), *self.own)}.values())

    def ports_of(self, protocol: Protocol) -> list[int]:
        return [*protocol.ports, *(port for name, port in self.ports if name == protocol.name)]


@cache
def _built_in() -> tuple[Protocol, ...]:
    return tuple(map(_load, sorted(Path(__file__).with_name("protocols").glob("*.toml"))))


def _load(path: Path) -> Protocol:
    try:
        return msgspec.convert(read_toml(path), Protocol)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('$.', '')}") from error
