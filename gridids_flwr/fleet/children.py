"""The Grid of a cloud or an edge: its children dial in, take a task, and bring back the answer."""

import math
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from flwr.app import Error, Message

from gridids_flwr import wire
from gridids_flwr.errors import RunError
from gridids_flwr.exchange.messages import FINISH, PROGRESS
from gridids_flwr.fleet import monitor, tls
from gridids_flwr.fleet.roster import Box, Member
from gridids_flwr.transport import flower_internals
from gridids_flwr.transport.grid import REFUSED, StreamingGrid

POLL_SECONDS = 5
_ENVELOPE_BYTES = 128


@dataclass(frozen=True)
class Task:
    ticket: bytes
    message_type: str
    content: bytes


@dataclass(frozen=True)
class Poll:
    """A child asks for work, with its answer to the last task if it has one."""

    run: str
    ticket: bytes = b""
    content: bytes = b""
    error: str | None = None
    leaving: bool = False  # for that error, so nobody need wait for it


class ChildGrid(StreamingGrid):
    def __init__(self, box: Box) -> None:
        super().__init__()
        self._box, self._timing, self._run_name = box, box.roster.timing, box.roster.run
        self._is_cloud = box.member.role == "cloud"
        self._over_edges = self._is_cloud and bool(box.roster.active("edge"))
        self._changed = threading.Condition()
        self._tasks: dict[int, Task] = {}
        self._answers: dict[int, Poll] = {}
        self._polls: dict[int, int] = {}  # how often each child has called
        self._missing: set[int] = set()  # not waited for, until they call again
        self._left: dict[int, str] = {}  # and why
        self._join_ends = time.monotonic() + self._timing.join
        self.server = tls.listen(box, self._admitted, self._on_poll)

    def _admitted(self) -> list[Member]:
        """An edge takes any meter of the fleet, since one whose own edge has failed may move."""
        return self._box.roster.active("edge" if self._over_edges else "meter")

    def get_node_ids(self) -> list[int]:
        return [
            m.number
            for m in self._admitted()
            if m.parent == self._box.own.name or m.number in self._polls
        ]

    def expect_no_joining(self) -> None:
        self._join_ends = 0

    def _on_poll(self, child: Member, request: bytes) -> bytes:
        poll, number = wire.unpack(Poll, request), child.number
        tls.require_run(poll.run, self._run_name)
        with self._changed:
            if number not in self._polls or number in self._missing:
                monitor.log("joined", child=child.name)
            turn = self._polls[number] = self._polls.get(number, 0) + 1
            self._missing.discard(number)
            self._left.pop(number, None)
            if poll.leaving:
                self._left[number] = (poll.error or "")[:300]
                monitor.log("left", child=child.name, reason=self._left[number])
            task = self._tasks.get(number)
            if task and secrets.compare_digest(poll.ticket, task.ticket):
                self._answers[number] = poll
                del self._tasks[number]
            elif poll.ticket:
                monitor.log("refused", caller=child.identity, reason="a stale or replayed answer")
            self._changed.notify_all()
            if poll.leaving or (poll.ticket and task and task.message_type == FINISH):
                return b""
            self._changed.wait_for(
                lambda: number in self._tasks or self._polls[number] != turn, POLL_SECONDS
            )
            return wire.pack(self._tasks[number]) if number in self._tasks else b""

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        contents = {id(message.content): message.content for message in messages}
        packed = {key: flower_internals.serialise(content) for key, content in contents.items()}
        for content in packed.values():
            tls.require_size(content + bytes(_ENVELOPE_BYTES), "a message to the boxes beneath")
        asked = {message.metadata.dst_node_id: message for message in messages}
        kinds = {message.metadata.message_type for message in messages}
        with self._changed:
            self._answers = {}
            self._tasks = {
                n: Task(secrets.token_bytes(16), m.metadata.message_type, packed[id(m.content)])
                for n, m in asked.items()
            }
            self._changed.notify_all()
            self._wait(set(asked), for_all=FINISH in kinds)
            answers, self._answers, self._tasks = self._answers, {}, {}
            if (
                self._is_cloud
                and FINISH not in kinds
                and self._left
                and self._left.keys() >= {*self.get_node_ids()}
            ):
                raise RunError(f"every box beneath has stopped: {next(iter(self._left.values()))}")
        if PROGRESS not in kinds:  # which an edge answers without waiting for its own meters
            self.expect_no_joining()
        for number, message in asked.items():
            if number in answers:
                yield _as_reply(answers.pop(number), message)

    def _wait(self, asked: set[int], *, for_all: bool) -> None:
        """Until every child that is present has answered, or a quorum has, or the deadline."""
        # Edges wait out their own deadline first.
        allowed = self._timing.deadline * (1.5 if self._over_edges else 1)
        ends = time.monotonic() + allowed
        while asked:
            awaited = asked - self._left.keys()
            # With nobody else to hear from, the cloud may as well wait. An edge would hold it up.
            if not for_all and (awaited - self._missing or not self._is_cloud):
                awaited -= self._missing
            joining = self._join_ends > time.monotonic()
            quorum = 1 if joining or for_all else self._timing.quorum
            if len(awaited & self._answers.keys()) >= math.ceil(len(awaited) * quorum):
                break
            if joining and (self._over_edges or asked - self._polls.keys()):
                ends = time.monotonic() + allowed
            if time.monotonic() > ends:
                if absent := sorted(awaited - self._answers.keys()):
                    monitor.log(
                        "deadline", missing=[m.name for m in self._admitted() if m.number in absent]
                    )
                self._missing.update(absent)
                break
            self._changed.wait(0.5)


def _as_reply(poll: Poll, message: Message) -> Message:
    try:
        if poll.error is None:
            return Message(flower_internals.deserialise(poll.content), reply_to=message)
        reason = poll.error[:300]
    except wire.MalformedError as error:
        reason = str(error)
    monitor.log("refused", child=message.metadata.dst_node_id, reason=reason)
    return Message(Error(REFUSED, reason), reply_to=message)
