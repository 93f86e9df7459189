"""A smart meter's round: take the global model, train, send the change."""

from flwr.app import ArrayRecord, MetricRecord, RecordDict

from clients import work
from clients.site import Site
from clients.state import SiteState
from gridids_flwr import wire
from gridids_flwr.exchange.codecs import CODECS, checked
from gridids_flwr.exchange.messages import TrainRequest, Update
from gridids_flwr.training.batches import longest_update


def follow(site: Site, state: SiteState, order: TrainRequest) -> Update:
    if state.last_update and state.last_update.round == order.round:
        return state.last_update
    codec = CODECS[site.config.codec]
    state.encoder = order.encoder or state.encoder
    prepared = site.prepared(state.encoder)
    if prepared.encoder.hash != order.encoder_hash:
        raise wire.MalformedError("has another encoder")
    copy = order.apply(state.copy, codec)
    work.start_round(site, state, order.round)
    change = work.local_update(
        site, state, checked(copy.weights, prepared.learner.trainer.network.size)
    )
    longest = longest_update(site.config, prepared.encoder, order.round, len(change))
    payload, state.residual = codec.send(change, state.residual, longest)
    labelled = site.config.private or bool((prepared.learner.rows.labels >= 0).any())
    update = Update(
        order.round, order.encoder_hash, payload, work.claimed_rows(site, state), float(labelled)
    )
    state.copy = copy if codec.lossy else None
    state.last_update = update if site.durable else None
    return update


def follow_flower(site: Site, state: SiteState, content: RecordDict) -> RecordDict:
    """The same round, in the records that Flower's own strategies send and expect."""
    settings = content.config_records["config"]
    encoder = settings["encoder"]
    number = settings["server-round"]
    proximal = settings.get("proximal-mu", 0.0)
    assert (
        isinstance(encoder, bytes) and isinstance(number, int) and isinstance(proximal, int | float)
    )
    state.encoder = encoder
    ((name, _),) = content.array_records["arrays"].items()
    (weights,) = content.array_records["arrays"].to_numpy_ndarrays()
    weights = weights.astype("float32")
    work.start_round(site, state, number)
    metrics: dict[str, float] = {"num-examples": work.claimed_rows(site, state)}
    if site.config.strategy == "QFedAvg":
        metrics["train_loss"] = site.prepared(encoder).learner.loss(weights)
    change = work.local_update(site, state, weights, proximal=proximal)
    # An attack may give any shape; refusing that is the server's part.
    trained = ArrayRecord([weights + change if change.shape == weights.shape else change])
    return RecordDict(
        {"arrays": ArrayRecord({name: trained["0"]}), "metrics": MetricRecord(dict(metrics))}
    )
