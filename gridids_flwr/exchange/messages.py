"""What nodes say to each other. No message holds code or a path."""

from dataclasses import dataclass, field

from gridids_flwr.arrays import Array
from gridids_flwr.exchange.codecs import FLOAT32, Codec
from gridids_flwr.wire import MalformedError

# Flower message types, each with its request and its reply.
SUMMARY = "query.summary"  # Proposal, Summaries
TRAIN_REQUEST = "train.round"  # TrainRequest, Update
PROFILE = "query.profile"  # TrainedModel, Summaries
SCORE = "evaluate.score"  # TrainedModel, Summaries
FINISH = "query.finish"  # TrainedModel, Summaries; only in a fleet
GOSSIP_REQUEST = "train.gossip"  # GossipRequest, GossipReply
PROGRESS = "query.progress"  # the rounds that the parent has done, Progress; only in a fleet
FLOWER_TRAIN = "train"  # the records of Flower's own strategies

type Addressed = list[tuple[int, bytes]]  # peers' messages, each with its sender or its receiver


@dataclass(frozen=True)
class Summaries:
    """One from a site; an edge passes on those of its meters."""

    items: list[bytes]


@dataclass(frozen=True)
class ModelCopy:
    """The global model as the nodes below the cloud know it."""

    round: int
    weights: Array


@dataclass(frozen=True)
class Progress:
    """The last round that a child was sent, with its model if the parent has fallen behind."""

    round: int
    encoder: bytes = b""
    weights: bytes = b""  # float32

    @classmethod
    def of(cls, number: int, encoder: bytes, copy: ModelCopy | None, done: int) -> Progress:
        if copy and copy.round == number > done + 1:
            return cls(number, encoder, FLOAT32.encode(copy.weights))
        return cls(number)


@dataclass(frozen=True)
class TrainRequest:
    round: int
    encoder_hash: str
    payload: bytes
    whole: bool  # float32 weights; otherwise the coded change since the round before
    encoder: bytes | None = None  # for a child that may not have it yet

    def apply(self, copy: ModelCopy | None, codec: Codec) -> ModelCopy:
        if self.whole:
            return ModelCopy(self.round, FLOAT32.decode(self.payload, len(self.payload) // 4))
        if copy and copy.round == self.round:  # a retry
            return copy
        if copy is None or copy.round != self.round - 1:
            raise MalformedError("missed a round, and needs the whole model")
        return ModelCopy(self.round, copy.weights + codec.decode(self.payload, len(copy.weights)))


@dataclass
class Participation:
    """What happened beneath a node in one round. Bytes are payload lengths."""

    sites: list[int] = field(default_factory=list)  # whose updates were used
    distrusted: list[int] = field(default_factory=list)
    late: list[int] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    unanswered: int = 0  # requests
    bytes_up: int = 0
    bytes_down: int = 0

    @property
    def silent(self) -> bool:
        """Whether sites were asked, and not one was heard."""
        heard = self.sites or self.distrusted or self.late or self.rejected
        return bool(self.unanswered and not heard)


@dataclass(frozen=True)
class Update:
    round: int
    encoder_hash: str
    payload: bytes  # the coded change of the weights
    rows: float
    labelled: float = 1.0
    beneath: Participation | None = None  # from an edge


@dataclass(frozen=True)
class TrainedModel:
    encoder: bytes
    weights: Array
    profile: Array | None = None  # summed over sites


@dataclass(frozen=True)
class GossipRequest:
    """One step of a peer. Round 0 agrees on the encoder; after the last comes the profile."""

    round: int
    inbox: Addressed
    resend: bool = False  # messages may have been lost
    give_up: bool = False  # stop waiting for summaries that have not come
    encoder: bytes | None = None  # for isolated sites, which have no peers to agree with


@dataclass(frozen=True)
class GossipReply:
    outbox: Addressed
    waiting: bool = False
    distance: float | None = None  # from its peers' models, against its own length
    distrusted: list[int] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    trained: TrainedModel | None = None  # a peer's own model, for its own box, once it is done
