"""The temporal models' passes, which travel beside the encoder's and so need no round trip."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import observing
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.encoding.histograms import Sums
from gridids_flwr.data.encoding.settings import EncoderSettings
from gridids_flwr.data.reading import names
from gridids_flwr.keys import listed
from gridids_flwr.temporal import agreement
from gridids_flwr.temporal.budget import Budget
from gridids_flwr.temporal.kinds import Kind
from gridids_flwr.temporal.period import Period


@dataclass(frozen=True)
class _Both:
    """To the encoder's passes, this reads as their own `Sums`."""

    values: Array | None = None
    temporal: bytes = b""


def first_proposal(schema: Encoder, settings: EncoderSettings) -> bytes:
    decisions = schema.decisions
    if settings.private or not (settings.keeps_order and (decisions.time or decisions.by_order)):
        return b""
    allowed = Budget.of(settings.budget, settings.alerts_per_day, settings.false_alarm_rate)
    return wire.pack(agreement.first_proposal(observing.columns_of(decisions), allowed))


def summarise(counts: bytes | None, proposal: bytes, period: Period) -> bytes:
    values = wire.unpack(Sums, counts).values if counts else None
    own = agreement.summarise(wire.unpack(agreement.Proposal, proposal), period)
    return wire.pack(_Both(values, own))


def set_aside(summaries: Iterable[bytes], temporal: list[bytes]) -> Iterator[bytes]:
    """The same summaries, while their temporal parts are added to that list."""
    for summary in summaries:
        with suppress(wire.MalformedError):
            temporal.append(wire.unpack(_Both, summary).temporal)
        yield summary


def without_levels(encoder: Encoder, kinds: dict[str, Kind], settings: EncoderSettings) -> Encoder:
    """A counter's or a total's level is only a clock, and soon leaves its trained range."""
    kept = listed(settings.data.columns.keep)
    rising = {
        number.name: f"a {kind}, of which only the steps are judged"
        for number in encoder.numbers
        if (kind := kinds.get(number.name)) in (Kind.COUNTER, Kind.TOTAL)
        and not names.find(number.name, kept)
    }
    numbers = tuple(number for number in encoder.numbers if number.name not in rising)
    if not numbers and not encoder.categories:
        return encoder
    return replace(encoder, numbers=numbers, left_out=encoder.left_out | rising)
