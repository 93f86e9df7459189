"""The ClientApp of a SuperNode: it runs the site app for each site that it is asked to play."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from clients.site_app import site_app
from clients.state import packed_state, set_packed_state
from gridids_flwr.process import close_ray, cores, reuse_memory
from gridids_flwr.transport import flower
from gridids_flwr.transport.grid import body_of, reply
from gridids_flwr.transport.local import answer, context_for
from gridids_flwr.transport.ray_engine import CORES_A_WORKER
from gridids_flwr.transport.sites import Answer, Answers, Bundle, Hello, Request

app = ClientApp()


def warm_up() -> None:
    """Flower's actor would import TensorFlow itself, without our settings and twice as slowly."""
    reuse_memory()
    import gridids_flwr.training.learner  # noqa: F401


# Under `flwr run`, Flower loads this module just before it starts Ray.
if flower.starting_simulation():
    close_ray()
    flower.adapt_ray(warm_up)


@app.query("hello")
def hello(message: Message, context: Context) -> Message:
    own = context.node_config
    return reply(message, Hello(int(own["partition-id"]) if "data" in own else None))


@app.train("bundle")
def bundle(message: Message, context: Context) -> Message:
    flower.allow_messages()
    work = body_of(message, Bundle)
    contents = list(map(flower.deserialise, work.contents))
    is_one_site = "data" in context.node_config

    def play(request: Request) -> Answer:
        if is_one_site:
            site = replace(context, run_config=work.config)
        else:
            site = context_for(request.site, {"partition-id": request.site, "run": work.run})
            site.run_config = work.config
            set_packed_state(site, request.state)
        result = answer(
            site_app, Message(contents[request.content], request.site, request.message_type), site
        )
        if result.has_error():
            return Answer(b"", (result.error.code, result.error.reason or ""), None)
        unchanged = is_one_site or packed_state(site) is request.state
        return Answer(
            flower.serialise(result.content), None, None if unchanged else packed_state(site)
        )

    with ThreadPoolExecutor(min(cores(), CORES_A_WORKER)) as threads:
        return reply(message, Answers(list(threads.map(play, work.requests))))
