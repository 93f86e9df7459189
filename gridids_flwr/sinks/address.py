"""A sink as the user names it."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from gridids_flwr.errors import InputError, unknown

PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
_TLS_FILES = ("ca", "cert", "key")


@dataclass(frozen=True)
class Receiver:
    transport: str
    host: str
    port: int
    ca: str | None = None  # none: the system's authorities
    cert: str | None = None
    key: str | None = None

    def __str__(self) -> str:
        return (
            f"{self.transport}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"
        )


def parse(sink: str) -> Path | Receiver:
    kind, _, path = sink.partition(":")
    if kind.lower() == "file" and path:
        return Path(path.removeprefix("//")).expanduser()
    try:
        parts = urlsplit(sink)
        port = parts.port
    except ValueError as error:
        raise InputError(f"sink {sink!r}: {error}") from error
    if parts.scheme not in PORTS or not parts.hostname or parts.path.strip("/"):
        raise InputError(
            f"sink {sink!r} should read file:PATH, or udp, tcp or tls and then ://HOST:PORT"
        )
    files = dict(parse_qsl(parts.query))
    if files and parts.scheme != "tls":
        raise InputError(f"sink {sink!r}: only tls:// takes {', '.join(_TLS_FILES)}")
    for name, file in files.items():
        if name not in _TLS_FILES:
            raise unknown("setting of a sink", name, _TLS_FILES)
        if not Path(file).is_file():
            raise InputError(f"sink {sink!r}: {name}={file} is no file")
    return Receiver(parts.scheme, parts.hostname, port or PORTS[parts.scheme], **files)
