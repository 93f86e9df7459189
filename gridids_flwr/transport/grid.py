"""The base of every Grid here, and typed calls over any Grid."""

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.serverapp import Grid

from gridids_flwr import plugins, wire
from gridids_flwr.errors import OUT_OF_MEMORY, InputError, RunError
from gridids_flwr.transport import flower_internals

# Error codes. The first two are part of the protocol; the others end a simulation.
REFUSED, SAT_OUT, FAILED, BAD_INPUT = 100, 103, 101, 102


class StreamingGrid(Grid):
    """A Grid defined by one method, whose replies come in the order of the requests."""

    def __init__(self) -> None:
        flower_internals.allow_messages()
        self._run = flower_internals.Run.create_empty(1)
        self._replies: dict[str, Message] = {}
        self._ids = itertools.count()

    @abstractmethod
    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        """Replies as they are asked for, so that not all are held at once. Some may be missing."""

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return list(self.exchange(list(messages)))

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {str(next(self._ids)): reply for reply in self.send_and_receive(messages)}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def set_run(self, run: flower_internals.Run) -> None:
        self._run = run

    @property
    def run(self) -> flower_internals.Run:
        return self._run


@dataclass(frozen=True)
class Refusal:
    reason: str
    code: int = REFUSED

    @classmethod
    def of(cls, error: Exception) -> Refusal:
        if isinstance(error, wire.MalformedError):
            return cls(str(error))
        if isinstance(error, MemoryError):
            return cls(OUT_OF_MEMORY, FAILED)
        plain = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
        return cls(
            plugins.blame(error) or plain, BAD_INPUT if isinstance(error, InputError) else FAILED
        )


@dataclass(frozen=True)
class Late[T]:
    """An answer that came after its round had closed."""

    answer: T


def content_of(record: object) -> RecordDict:
    return RecordDict({"gridids": ConfigRecord({"body": wire.pack(record)})})


def packed_body(content: RecordDict) -> bytes:
    body = content.config_records.get("gridids", ConfigRecord()).get("body")
    if not isinstance(body, bytes):
        raise wire.MalformedError("a message without a body")
    return body


def body_of[T](content: RecordDict, kind: type[T]) -> T:
    return wire.unpack(kind, packed_body(content))


def reply(message: Message, answer: object) -> Message:
    """`answer` is a refusal, Flower's records, or a record of ours."""
    if isinstance(answer, Refusal):
        return Message(Error(answer.code, answer.reason), reply_to=message)
    return Message(
        answer if isinstance(answer, RecordDict) else content_of(answer), reply_to=message
    )


def as_late(answer: Message) -> Message:
    if answer.has_content():
        answer.content["late"] = ConfigRecord()
    return answer


def is_late(answer: Message) -> bool:
    return "late" in answer.content


def round_of(message: Message) -> int:
    """The training round that a message belongs to, which Flower keeps as its group; or 0."""
    return int(group) if (group := message.metadata.group_id).isdecimal() else 0


def in_order(grid: Grid, messages: list[Message]) -> Iterable[Message]:
    """Any Grid's replies, in the order of the messages."""
    if isinstance(grid, StreamingGrid):
        return grid.exchange(messages)
    order = {message.metadata.dst_node_id: position for position, message in enumerate(messages)}
    return sorted(grid.send_and_receive(messages), key=lambda r: order[r.metadata.src_node_id])


def call[T](
    grid: Grid, message_type: str, requests: Mapping[int, Any], kind: type[T], number: int = 0
) -> Iterator[tuple[int, T | Late[T] | Refusal]]:
    """Send each node its request, as part of training round `number` if that is set."""
    contents = {id(request): request for request in requests.values()}
    contents = {key: content_of(request) for key, request in contents.items()}
    messages = [
        Message(contents[id(request)], node, message_type, group_id=str(number))
        for node, request in requests.items()
    ]
    for answer in in_order(grid, messages):
        yield answer.metadata.src_node_id, _opened(answer, kind)


def _opened[T](answer: Message, kind: type[T]) -> T | Late[T] | Refusal:
    if answer.has_error():
        return Refusal(answer.error.reason or "failed", answer.error.code)
    try:
        body = body_of(answer.content, kind)
    except wire.MalformedError as error:
        return Refusal(str(error))
    return Late(body) if is_late(answer) else body
