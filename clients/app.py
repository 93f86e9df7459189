"""The ClientApp of a SuperNode: any number of simulated sites, or the one whose data it holds."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from clients import hosting
from clients.dispatch import Response, respond
from clients.site import Site
from gridids_flwr import plugins
from gridids_flwr.config import Config
from gridids_flwr.data.splitting import corpus
from gridids_flwr.data.splitting.corpus import Holding
from gridids_flwr.errors import RunError, printable
from gridids_flwr.process import close_ray, cores, reuse_memory
from gridids_flwr.transport import flower_internals
from gridids_flwr.transport.grid import BAD_INPUT, Refusal, body_of, reply
from gridids_flwr.transport.ray_engine import CORES_A_WORKER, adapt_ray
from gridids_flwr.transport.sites import Answer, Answers, Bundle, Hello, Request

app = ClientApp()
_opening = threading.Lock()


def warm_up() -> None:
    """Flower's actor would import TensorFlow itself, without our settings and twice as slowly."""
    reuse_memory()
    import gridids_flwr.training.learner  # noqa: F401


# Under `flwr run`, Flower loads this module just before it starts Ray.
if flower_internals.starting_simulation():
    close_ray()
    adapt_ray(warm_up)


@app.query("hello")
def hello(message: Message, context: Context) -> Message:
    own = context.node_config
    return reply(message, Hello(int(own["partition-id"]) if "data" in own else None))


@app.train("bundle")
def bundle(message: Message, context: Context) -> Message:
    flower_internals.allow_messages()
    work = body_of(message.content, Bundle)
    contents = list(map(flower_internals.deserialise, work.contents))

    def play(request: Request) -> Answer:
        if "data" in context.node_config:
            return _play_own(work, request, contents[request.content], context)
        return _play_simulated(work, request, contents[request.content])

    with ThreadPoolExecutor(min(cores(), CORES_A_WORKER)) as threads:
        return reply(message, Answers(list(threads.map(play, work.requests))))


def _play_simulated(work: Bundle, request: Request, content: RecordDict) -> Answer:
    try:
        with _opening:
            site = _simulated_sites(tuple(work.config.items()), work.run)(request.site)
    except RunError as error:
        return Answer(b"", Refusal.of(error), None)
    response = respond(site, request.state, request.message_type, content)
    # The user is every simulated site's operator, so a fault of their own ends the run.
    failure = response.failure
    if failure and (isinstance(failure, RunError | MemoryError) or plugins.blame(failure)):
        return Answer(b"", Refusal.of(failure), None)
    return _answer(response, None if response.state is request.state else response.state)


@lru_cache(maxsize=1)
def _simulated_sites(keys: tuple[tuple[str, Any], ...], _run: str) -> Callable[[int], Site]:
    config = Config.from_keys(dict(keys))
    source, pooled = corpus.load(config.data, config.split), config.pattern.pooled
    return cache(lambda i: hosting.site_for(config, i, Holding(source, None if pooled else i)))


def _play_own(work: Bundle, request: Request, content: RecordDict, context: Context) -> Answer:
    """Its data and its ceiling come from `node_config`, which no run config can change."""
    own = context.node_config
    try:
        config, index = Config.from_keys(work.config), int(own["partition-id"])
        ceiling = float(own.get("max-epsilon", 0))
        hosting.require_within(ceiling, hosting.price(config, index), "this site")
        holding = hosting.own_holding(config, index, str(own["data"]))
        site = hosting.site_for(config, index, holding, durable=True)
    except RunError as error:
        _log(error)  # it may quote a row
        return Answer(b"", Refusal("cannot take part; its own log has the reason", BAD_INPUT), None)
    state = context.state.config_records.get("site", ConfigRecord()).get("state", b"")
    assert isinstance(state, bytes)
    response = respond(site, state, request.message_type, content)
    context.state["site"] = ConfigRecord({"state": response.state})
    if response.failure:
        _log(response.failure)
    return _answer(response, None)


def _answer(response: Response, state: bytes | None) -> Answer:
    if isinstance(response.reply, Refusal):
        return Answer(b"", response.reply, state)
    return Answer(flower_internals.serialise(response.reply), None, state)


def _log(error: Exception) -> None:
    print(f"gridids: {printable(Refusal.of(error).reason)}", file=sys.stderr, flush=True)
