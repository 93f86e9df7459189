"""A smart meter's round: take the global model, train, send the change."""

from flwr.app import ArrayRecord, MetricRecord, RecordDict

from clients.site import Site
from clients.state import SiteState
from gridids_flwr import wire
from gridids_flwr.exchange.codecs import CODECS
from gridids_flwr.exchange.messages import ModelCopy, Progress, TrainRequest, Update
from gridids_flwr.training.batches import longest_update


def train(site: Site, state: SiteState, request: TrainRequest) -> Update:
    if state.last_update and state.last_update.round == request.round:
        return state.last_update
    codec = CODECS[site.config.aggregation.codec]
    state.encoder = request.encoder or state.encoder
    learner = site.learner(state.encoder)
    if learner.encoder.hash != request.encoder_hash:
        raise wire.MalformedError("has another encoder")
    copy = request.apply(state.copy, codec)
    change = site.update(state, request.round, copy.weights)
    longest = longest_update(site.config.training, learner.encoder, request.round, len(change))
    payload, state.residual = codec.send(change, state.residual, longest)
    rows, labelled = site.claimed_rows(state), float(learner.labelled)
    update = Update(request.round, request.encoder_hash, payload, rows, labelled)
    state.copy = copy if codec.lossy or site.durable else None
    state.last_update = update if site.durable else None
    return update


def progress(site: Site, state: SiteState, done: int) -> Progress:
    """Only what a parent has sent it."""
    return Progress.of(state.round, state.encoder, state.copy, done)


def train_for_flower(site: Site, state: SiteState, content: RecordDict) -> RecordDict:
    """The same round, in the records that Flower's own strategies send and expect."""
    settings = content.config_records["config"]
    match settings["encoder"], settings["server-round"], settings.get("proximal-mu", 0.0):
        case bytes(state_encoder), int(number), (int() | float()) as proximal:
            state.encoder = state_encoder
        case _:
            raise wire.MalformedError("encoder, server-round or proximal-mu has the wrong type")
    ((name, array),) = content.array_records["arrays"].items()
    weights = array.numpy().astype("float32")
    change = site.update(state, number, weights, proximal)
    state.copy = ModelCopy(number, weights) if site.durable else None
    metrics: dict[str, float] = {"num-examples": site.claimed_rows(state)}
    if site.config.pattern.needs_loss:
        metrics["train_loss"] = site.learner(state.encoder).loss(weights)
    # An attack may give any shape; refusing that is the server's part.
    trained = ArrayRecord([weights + change if change.shape == weights.shape else change])
    return RecordDict(
        {"arrays": ArrayRecord({name: trained["0"]}), "metrics": MetricRecord(dict(metrics))}
    )
