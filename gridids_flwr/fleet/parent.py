"""A meter's or an edge's side of the link: dial the parent, and answer what it asks."""

import itertools
import random
import time
from collections.abc import Callable

from flwr.app import Message

from gridids_flwr import wire
from gridids_flwr.exchange.messages import FINISH
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.children import POLL_SECONDS, Poll, Task
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.tls import Connection
from gridids_flwr.transport import flower

_LONGEST_PAUSE = 3.0
_SLOWEST_BYTES_A_SECOND = 2000


def work_for_parent(box: Box, answer: Callable[[Message], Message]) -> None:
    """Returns once the finished model is taken. A meter whose edge stays away tries the others."""
    flower.allow_messages()
    own, roster = box.member, box.roster
    others = [
        edge.name
        for edge in roster.active("edge")
        if own.role == "meter" and edge.name != own.parent
    ]
    lines = itertools.cycle([Connection(box, name) for name in (own.parent or "", *others)])
    line, poll = next(lines), Poll(roster.run)
    pause, finished = 0.1, False
    give_up = time.monotonic() + max(roster.timing.join, roster.timing.deadline)
    while True:
        request = wire.pack(poll)
        upload = min(len(request) / _SLOWEST_BYTES_A_SECOND, roster.timing.deadline)
        response = line.call(request, POLL_SECONDS + roster.timing.deadline / 2 + upload)
        if finished:
            return
        if response is None:
            if time.monotonic() > give_up and others:
                line = next(lines)
                poll = Poll(roster.run)
                give_up = time.monotonic() + roster.timing.deadline
                monitor.log("moving", to=line.name)
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)
            continue
        poll, pause = Poll(roster.run), 0.1
        if response:
            poll, finished = _do(response, roster.run, own.number, answer)
        give_up = time.monotonic() + roster.timing.deadline


def _do(
    packed: bytes, run: str, number: int, answer: Callable[[Message], Message]
) -> tuple[Poll, bool]:
    ticket = b""
    try:
        task = wire.unpack(Task, packed)
        ticket = task.ticket
        reply = answer(Message(flower.deserialise(task.content), number, task.message_type))
        if not reply.has_error():
            return Poll(run, ticket, flower.serialise(reply.content)), task.message_type == FINISH
        reason = reply.error.reason or "failed"
    except ValueError as error:  # malformed, or of a type that Flower does not have
        reason = str(error)
    monitor.log("refused", reason=reason[:300])
    return Poll(run, ticket, error=reason[:300]), False
