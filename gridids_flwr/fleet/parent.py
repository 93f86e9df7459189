"""A meter's or an edge's side of the link: dial the parent, and answer what it asks."""

import itertools
import random
import time
from collections.abc import Callable
from dataclasses import replace

from flwr.app import Message

from clients import gate
from gridids_flwr import wire
from gridids_flwr.errors import RunError
from gridids_flwr.exchange.messages import FINISH
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.children import POLL_SECONDS, Poll, Task
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.tls import Connection, require_size
from gridids_flwr.transport import flower_internals

_LONGEST_PAUSE = 3.0
_SLOWEST_BYTES_A_SECOND = 2000


def work_for_parent(box: Box, answer: Callable[[Message], Message]) -> None:
    """Returns once the finished model is taken. A meter whose edge stays away tries the others."""
    flower_internals.allow_messages()
    own, roster = box.member, box.roster
    others = [
        edge.name
        for edge in roster.active("edge")
        if own.role == "meter" and edge.name != own.parent
    ]
    connections = itertools.cycle([Connection(box, name) for name in (own.parent or "", *others)])
    connection, poll = next(connections), Poll(roster.run)
    pause, finished = 0.1, False
    give_up = time.monotonic() + max(roster.timing.join, roster.timing.deadline)
    while True:
        request = wire.pack(poll)
        upload = min(len(request) / _SLOWEST_BYTES_A_SECOND, roster.timing.deadline)
        response = connection.call(request, POLL_SECONDS + roster.timing.deadline / 2 + upload)
        if finished:
            return
        if response is None:
            if time.monotonic() > give_up and others:
                connection = next(connections)
                poll = Poll(roster.run)
                give_up = time.monotonic() + roster.timing.deadline
                monitor.log("moving", to=connection.name)
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)
            continue
        poll, pause = Poll(roster.run), 0.1
        if response:
            poll, finished = _do(response, box, connection, answer)
        give_up = time.monotonic() + roster.timing.deadline


def _do(
    packed: bytes, box: Box, parent: Connection, answer: Callable[[Message], Message]
) -> tuple[Poll, bool]:
    """The next poll, and whether that was the last task."""
    poll = Poll(box.roster.run)
    try:
        task = wire.unpack(Task, packed)
        poll = replace(poll, ticket=task.ticket)
        content = flower_internals.deserialise(task.content)
        reply = answer(Message(content, box.member.number, task.message_type))
        if reply.has_error():
            return replace(poll, error=(reply.error.reason or "failed")[:300]), False
        answered = replace(poll, content=flower_internals.serialise(reply.content))
        require_size(wire.pack(answered), "this box's reply")
        return answered, task.message_type == FINISH
    except ValueError as error:  # malformed, or of a type that Flower does not have
        monitor.log("refused", reason=str(error)[:300])
        return replace(poll, error=_told(box, error)), False
    except RunError as error:
        parent.call(wire.pack(replace(poll, error=_told(box, error), leaving=True)), POLL_SECONDS)
        raise


def _told(box: Box, error: Exception) -> str:
    return gate.REFUSAL if box.config.private and box.member.role == "meter" else str(error)[:300]
