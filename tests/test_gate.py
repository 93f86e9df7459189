"""A dishonest parent and peer against a private site, on two files that differ by one row."""

import dataclasses

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, RecordDict

from clients import gate, hosting, peer_agreement
from clients.dispatch import respond
from clients.peer_messages import PeerMessage
from clients.state import unpack_state
from gridids_flwr import wire
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.encoding.agreement import AGREED, Proposal
from gridids_flwr.data.encoding.encoder import Projection
from gridids_flwr.data.sets import catalogue
from gridids_flwr.errors import InputError
from gridids_flwr.exchange import messages
from gridids_flwr.exchange.links import Changes
from gridids_flwr.exchange.messages import GossipRequest, TrainedModel, TrainRequest
from gridids_flwr.training import privacy
from gridids_flwr.training.private_learner import PrivateLearner
from gridids_flwr.transport import flower_internals
from gridids_flwr.transport.grid import REFUSED, Refusal, content_of
from tests.support import configured

CLIP_NORM, ROUNDS = 1.0, 50


def neighbours(folder, dataset="demo-meters", **keys):
    """Two sites, of which the first trains on one more row: an attack, at the top of its file."""
    config = configured(epsilon=3, sample_rate=1, local_steps=1, rounds=ROUNDS, **keys)
    header, *lines = b"".join(catalogue.generate_csv(dataset, 150, 0)).splitlines(keepends=True)

    def site(name, rows):
        (folder / name).write_bytes(header + b"".join(rows))
        own = (
            config
            if dataset == "demo-meters"
            else config.with_keys(dataset="msu-ornl", labelling="three-class")
        )
        holding = hosting.own_holding(own, 0, str(folder / name))
        return hosting.site_for(own, 0, holding, durable=True), len(holding.training())

    without, count = site("without.csv", lines[50:])
    for extra in (line for line in lines[:50] if b"normal" not in line):
        with_it, more = site("with.csv", [extra, *lines[50:]])
        assert more in (count, count + 1)
        if more > count:
            return with_it, without
    raise AssertionError("every extra row was held out")


def lies(value, random):
    """Other values for a field: one for each part of it, and some for the whole."""
    match value:
        case _ if dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                for lie in lies(getattr(value, field.name), random):
                    yield dataclasses.replace(value, **{field.name: lie})
        case np.ndarray():
            for scale in (0, 3, 1e3, 1e5, 1e30, np.nan):
                yield np.float32(scale) * random.normal(size=value.shape).astype(np.float32)
            yield value[:-1]
        case bool():
            yield not value
        case int() | float():
            yield from (0, -1, value + 1, ROUNDS + 1, 10**9)
        case str():
            yield from ("", value[::-1])
        case bytes() | None:
            yield from (None, b"", random.bytes(20))
        case Packed():
            yield from (Packed(lie, value.pack) for lie in lies(value.content, random))
            yield from lies(b"", random)
        case dict():
            yield from ({}, {**value, 1: random.bytes(9)}, {**value, "x": "y"})
        case tuple() | list():
            yield from (value[:0], value[:-1], value[::-1], value * 2)
            for position in random.permutation(len(value))[:3]:
                for lie in lies(value[position], random):
                    yield type(value)([*value[:position], lie, *value[position + 1 :]])


class Packed:
    """A record that travels as bytes inside another."""

    def __init__(self, content, pack=wire.pack):
        self.content, self.pack = content, pack


def packed(value):
    match value:
        case Packed():
            return value.pack(packed(value.content))
        case TrainRequest() | TrainedModel() | GossipRequest() | PeerMessage() | Changes():
            return type(value)(**{name: packed(part) for name, part in vars(value).items()})
        case tuple() | list():
            return type(value)(map(packed, value))
    return value


@dataclasses.dataclass
class FlowerRequest:
    weights: np.ndarray
    encoder: Packed
    round: int
    proximal: float

    def content(self):
        values = {"encoder": packed(self.encoder) or b"", "server-round": self.round}
        settings = ConfigRecord(values | {"proximal-mu": self.proximal})
        return RecordDict({"arrays": ArrayRecord([self.weights]), "config": settings})


def conversation(site, random):
    """Every kind of message, first as it should be and then with each of its fields changed."""
    public = agreement.public_encoder(
        catalogue.DATASETS["demo-pmu"].schema.columns, site.config.encoding
    )
    weights = site.learner(wire.pack(public)).trainer.network.initial_weights(0)
    raw = Packed(weights, np.ndarray.tobytes)
    shares = np.full(len(public.classes), 0.25) * 0.004 ** (np.arange(len(public.classes)) == 2)
    encoders = [
        public,
        dataclasses.replace(public, class_shares=tuple(shares.tolist())),
        dataclasses.replace(
            public, projection=Projection(((1.0, 1.0),) * len(public.inputs), (0.0,) * 2)
        ),
    ]
    for encoder in encoders:
        sent, agreed = Packed(encoder), Proposal(AGREED, encoder, sites=6)
        state = unpack_state(b"")
        peer_agreement.adopt(state, agreed)
        changes = Changes(1, [raw], whole=True)
        peer = PeerMessage(state.peer.rank, Packed(agreed), {1: b"x"}, {1: b"x"}, changes, 0, b"v")
        for kind, honest in (
            (messages.TRAIN_REQUEST, TrainRequest(1, encoder.hash, raw, True, sent)),
            (messages.FLOWER_TRAIN, FlowerRequest(weights, sent, 1, 0.0)),
            (messages.GOSSIP_REQUEST, GossipRequest(1, [(1, Packed(peer))])),
            (messages.SUMMARY, Proposal(agreement.FIRST_COUNT, encoder, [np.arange(3.0)])),
            (messages.PROFILE, TrainedModel(sent, weights)),
            (messages.SCORE, TrainedModel(sent, weights)),
            ("evaluate.predict", GossipRequest(0, [])),
        ):
            for request in (honest, *(lies(honest, random) if encoder is public else ())):
                is_flower = kind == messages.FLOWER_TRAIN
                yield kind, request.content() if is_flower else content_of(packed(request))


@pytest.fixture
def sums(monkeypatch):
    """The sums before noise. What follows them sees one fixed value, as if noise had hidden all."""
    seen, real = [], PrivateLearner.clipped_sum

    def recorded(learner, weights, chosen):
        seen.append(real(learner, weights, chosen))
        return np.linspace(-1, 1, len(weights), dtype=np.float32)

    monkeypatch.setattr(PrivateLearner, "clipped_sum", recorded)
    monkeypatch.setattr(privacy, "gaussian_noise", lambda size, _: np.zeros(size, np.float32))
    return seen


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "keys",
    [
        {"strategy": "fedavg"},
        {"strategy": "epidemic"},
        {"strategy": "fedavg", "dataset": "demo-pmu"},
    ],
    ids=str,
)
def test_one_row_moves_the_sum_by_the_clip_norm_and_changes_nothing_else(tmp_path, sums, keys):
    sites, moves = neighbours(tmp_path, **keys), []
    for kind, content in conversation(sites[0], np.random.default_rng(0)):
        sums.clear()
        first, second = (respond(site, b"", kind, content) for site in sites)
        assert first.state == second.state
        if isinstance(first.reply, Refusal):
            assert first.reply == second.reply == Refusal(gate.REFUSAL, REFUSED)
        else:
            assert flower_internals.serialise(first.reply) == flower_internals.serialise(
                second.reply
            )
        if sums:
            with_it, without = sums
            assert unpack_state(first.state).round > 0, "privacy was spent, and not booked"
            moves.append(np.linalg.norm(with_it - without))
    assert len(moves) > 15 and 0.9 * CLIP_NORM < np.max(moves) < 1.001 * CLIP_NORM


@pytest.mark.parametrize(
    ("strategy", "kind", "asked"),
    [
        ("fedavg", messages.GOSSIP_REQUEST, GossipRequest(1, [])),
        ("epidemic", messages.SUMMARY, Proposal(0, catalogue.DATASETS["nsl-kdd"].schema)),
    ],
)
def test_a_site_answers_only_its_own_roles_messages(tmp_path, strategy, kind, asked):
    site, _ = neighbours(tmp_path, strategy=strategy)
    response = respond(site, b"", kind, content_of(asked))
    assert response.reply == Refusal(gate.REFUSAL) and "role" in str(response.failure)


def test_a_round_is_never_answered_with_fresh_noise_twice(tmp_path):
    site, _ = neighbours(tmp_path, strategy="FedAvg")
    encoder = Packed(catalogue.DATASETS["nsl-kdd"].schema)
    weights = site.learner(packed(encoder)).trainer.network.initial_weights(0)
    state, answered = b"", []
    for number in (2, 2, 1, ROUNDS, ROUNDS + 1):
        request = FlowerRequest(weights, encoder, number, 0.0).content()
        response = respond(site, state, messages.FLOWER_TRAIN, request)
        state = response.state
        answered.append(not isinstance(response.reply, Refusal))
    assert answered == [True, False, False, True, False]


def test_labels_outside_the_public_classes_are_refused_before_any_message(tmp_path):
    (data := tmp_path / "pmu.csv").write_bytes(b"".join(catalogue.generate_csv("demo-pmu", 900, 0)))
    config = configured(epsilon=3).with_keys(dataset="msu-ornl")
    with pytest.raises(InputError, match="set labelling"):
        hosting.site_for(config, 0, hosting.own_holding(config, 0, str(data)))
