"""The Grid that shows each site as a node, however few SuperNodes host them.

In a simulation any SuperNode can play any site: a site's state travels with its message, as
bytes that only the site reads. A SuperNode with its own data is one site, and keeps its state.
"""

import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flwr.app import Message
from flwr.serverapp import Grid

from gridids_flwr.errors import OUT_OF_MEMORY, InputError, RunError
from gridids_flwr.transport import flower_internals
from gridids_flwr.transport.grid import BAD_INPUT, FAILED, Refusal, StreamingGrid, call, reply

HELLO, BUNDLE = "query.hello", "train.bundle"
SITES_A_BUNDLE = 250
STATE_A_BUNDLE = 64 << 20  # bytes, which are copied several times on their way
JOIN_SECONDS = 600


@dataclass(frozen=True)
class Hello:
    site: int | None = None  # the site whose data this SuperNode holds


@dataclass(frozen=True)
class Request:
    site: int
    message_type: str
    content: int  # a position in the bundle's contents, since most sites get the same
    state: bytes


@dataclass(frozen=True)
class Bundle:
    run: str
    config: dict[str, Any]
    contents: list[bytes]
    requests: list[Request]


@dataclass(frozen=True)
class Answer:
    content: bytes
    refusal: Refusal | None
    state: bytes | None  # None: unchanged


@dataclass(frozen=True)
class Answers:
    items: list[Answer]


class SiteGrid(StreamingGrid):
    def __init__(
        self,
        supernodes: Grid,
        keys: dict[str, Any],
        sites: int,
        owners: dict[int, int] | None = None,
    ) -> None:
        super().__init__()
        self._supernodes, self._keys, self._sites, self._owners = supernodes, keys, sites, owners
        self._run_name = secrets.token_hex(8)
        self.states: dict[int, bytes] = {}

    def get_node_ids(self) -> list[int]:
        return list(range(self._sites))

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        hosts = sorted(self._supernodes.get_node_ids())
        if self._owners:
            yield from self._send_bundles(
                {self._owners[m.metadata.dst_node_id]: [m] for m in messages}
            )
            return
        largest = max(
            (len(self.states.get(m.metadata.dst_node_id, b"")) for m in messages), default=0
        )
        at_once = len(hosts) * max(8, min(SITES_A_BUNDLE, STATE_A_BUNDLE // (largest + 1)))
        for start in range(0, len(messages), at_once):
            wave = messages[start : start + at_once]
            # An even number each, so that no core of a two-core worker waits for the other.
            each = 2 * -(-len(wave) // (2 * len(hosts)))
            shares = [wave[first : first + each] for first in range(0, len(wave), each)]
            yield from self._send_bundles(dict(zip(hosts, shares, strict=False)))

    def _send_bundles(self, shares: dict[int, list[Message]]) -> Iterator[Message]:
        bundles = {host: self._bundle(messages) for host, messages in shares.items()}
        for host, answers in call(self._supernodes, BUNDLE, bundles, Answers):
            if isinstance(answers, Refusal) and not self._owners:
                raise RunError(_why_failed(answers.reason))
            if not isinstance(answers, Answers):
                continue  # a real site may fail; the others go on
            for message, answer in zip(shares[host], answers.items, strict=False):
                yield self._open(message, answer)

    def _bundle(self, messages: list[Message]) -> Bundle:
        contents = {id(message.content): message.content for message in messages}
        positions = {key: position for position, key in enumerate(contents)}
        requests = [
            Request(
                site, m.metadata.message_type, positions[id(m.content)], self.states.get(site, b"")
            )
            for m in messages
            for site in [m.metadata.dst_node_id]
        ]
        return Bundle(
            self._run_name,
            self._keys,
            list(map(flower_internals.serialise, contents.values())),
            requests,
        )

    def _open(self, message: Message, answer: Answer) -> Message:
        site = message.metadata.dst_node_id
        if answer.state is not None:
            self.states[site] = answer.state
        if (refusal := answer.refusal) is None:
            return reply(message, flower_internals.deserialise(answer.content))
        if refusal.code == BAD_INPUT:
            raise InputError(f"site {site}: {refusal.reason}" if self._owners else refusal.reason)
        if refusal.code == FAILED and not self._owners:
            raise RunError(f"site {site} failed: {refusal.reason}")
        return reply(message, refusal)


def _why_failed(reason: str) -> str:
    """Under `flwr run`, Ray's errors come as text, with their tracebacks."""
    if re.search("MemoryError|ObjectStoreFullError|out of memory", reason):
        return OUT_OF_MEMORY
    return f"a SuperNode failed: {reason.strip().rpartition('\n')[2]}"


def find_owners(supernodes: Grid, sites: int) -> dict[int, int] | None:
    """Wait for SuperNodes. Gives each site's SuperNode, or None if they hold no data."""
    hellos: dict[int, Hello] = {}
    deadline = time.monotonic() + JOIN_SECONDS
    while time.monotonic() < deadline:
        new = [node for node in supernodes.get_node_ids() if node not in hellos]
        if new and flower_internals.is_simulation(supernodes):
            return None
        replies = call(supernodes, HELLO, dict.fromkeys(new, Hello()), Hello) if new else ()
        hellos |= {node: hello for node, hello in replies if isinstance(hello, Hello)}
        owners = {hello.site: node for node, hello in hellos.items() if hello.site is not None}
        if hellos and not owners:
            return None
        if owners.keys() >= set(range(sites)):
            return owners
        time.sleep(0.05 if flower_internals.is_simulation(supernodes) else 1)
    raise RunError(f"waited {JOIN_SECONDS} s for SuperNodes with partition-id 0 to {sites - 1}")
