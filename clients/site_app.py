"""The ClientApp of one site, the same in a simulation and on a box."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from clients import meter, region, state, work
from clients.site import site_of
from gridids_flwr.data.encoding.agreement import Proposal
from gridids_flwr.exchange.messages import GossipRequest, Summaries, TrainedModel, TrainRequest
from gridids_flwr.transport.grid import body_of, reply

site_app = ClientApp()


@site_app.query("summary")
def summary(message: Message, context: Context) -> Message:
    return reply(message, Summaries([work.summarise(site_of(context), body_of(message, Proposal))]))


@site_app.train("order")
def order(message: Message, context: Context) -> Message:
    with state.changing(context) as own:
        return reply(message, meter.follow(site_of(context), own, body_of(message, TrainRequest)))


@site_app.train()
def flower_order(message: Message, context: Context) -> Message:
    with state.changing(context) as own:
        return Message(
            meter.follow_flower(site_of(context), own, message.content), reply_to=message
        )


@site_app.train("turn")
def turn(message: Message, context: Context) -> Message:
    with state.changing(context) as own:
        return reply(
            message, region.take_turn(site_of(context), own, body_of(message, GossipRequest))
        )


@site_app.query("profile")
def profile(message: Message, context: Context) -> Message:
    return reply(
        message,
        Summaries([work.describe_normal_rows(site_of(context), body_of(message, TrainedModel))]),
    )


@site_app.evaluate("score")
def score(message: Message, context: Context) -> Message:
    return reply(
        message,
        Summaries([work.score_own_test_rows(site_of(context), body_of(message, TrainedModel))]),
    )


@site_app.evaluate("predict")
def predict(message: Message, context: Context) -> Message:
    return reply(message, region.predict(site_of(context), state.load(context)))
