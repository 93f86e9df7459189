"""How sites agree on one encoder without a row leaving any of them.

In each pass every site calls `summarise` on the current proposal, and whoever holds the summaries
calls `advance`. A cloud does that once; gossip peers each do it for themselves.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import beside, cuts, histograms, pca
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.encoding.histograms import Sums, tally_of
from gridids_flwr.data.encoding.schema import agree_on_schema
from gridids_flwr.data.encoding.settings import EncoderSettings
from gridids_flwr.data.encoding.survey import Survey, survey
from gridids_flwr.data.reading.records import Records, require
from gridids_flwr.data.sets import msu_ornl
from gridids_flwr.data.sets.catalogue import DATASETS
from gridids_flwr.temporal import agreement as over_time
from gridids_flwr.temporal.period import Period

SURVEY, FIRST_COUNT, LAST_COUNT, BY_CLASS, MOMENTS, COMPONENT_RANGES, AGREED = 0, 1, 3, 4, 5, 6, 7
MOST_COUNTS_BY_CLASS = 2_000_000
NO_HISTORY = Period([])


@dataclass(frozen=True)
class Proposal:
    stage: int
    encoder: Encoder
    edges: list[Array] = field(default_factory=list)  # this pass's bins, for each column
    sites: int = 0  # how many summaries it was made from
    temporal: bytes = b""  # the temporal models' proposal, until their passes are done

    @property
    def agreed(self) -> bool:
        return self.stage == AGREED


def first_proposal(settings: EncoderSettings) -> Proposal:
    schema = DATASETS[settings.data.dataset].schema
    if schema is None:
        return Proposal(SURVEY, Encoder(numbers=(), classes=(), normal=()))
    return _after_schema(schema, settings, sites=0)


def public_encoder(columns: Iterable[str], settings: EncoderSettings) -> Encoder:
    """A private run's encoder: the data set's own schema, for those of `columns` that it has."""
    return DATASETS[settings.data.dataset].schema or msu_ornl.schema(
        columns, [], settings.data.labelling
    )


def _after_schema(schema: Encoder, settings: EncoderSettings, *, sites: int) -> Proposal:
    if settings.encoder != "quantile":
        plain = tuple(replace(n, bins=1) for n in schema.numbers if not n.angle_from)
        schema = replace(schema, numbers=plain, binned=False)
    if settings.private:  # the public knots cost no privacy
        return Proposal(AGREED, schema, sites=sites)
    edges = [np.union1d(histograms.FIRST_EDGES, n.knots * n.precise) for n in schema.numbers]
    return Proposal(FIRST_COUNT, schema, edges, sites, beside.first_proposal(schema, settings))


def summarise(
    proposal: Proposal,
    rows: Records,
    settings: EncoderSettings,
    site: int = 0,
    history: Period = NO_HISTORY,
) -> bytes:
    """What one site says of its training rows in this pass."""
    if proposal.stage == SURVEY:
        return wire.pack(replace(survey(rows), site=site))
    if not proposal.temporal:
        return _counts(proposal, rows)
    counts = None if _only_temporal(proposal) else _counts(proposal, rows)
    return beside.summarise(counts, proposal.temporal, history)


def _only_temporal(proposal: Proposal) -> bool:
    return proposal.stage == BY_CLASS and not proposal.edges


def _counts(proposal: Proposal, rows: Records) -> bytes:
    encoder = proposal.encoder
    require(rows.table, encoder.columns)
    values, _ = encoder.read_numbers(rows.table)
    if proposal.stage == MOMENTS:
        return wire.pack(Sums(pca.moments(encoder.scale(pca.impute(values)))))
    if proposal.stage == COMPONENT_RANGES:
        values = encoder.scale(pca.impute(values)).T
    labels = encoder.class_codes(rows)
    if proposal.stage == BY_CLASS:
        classes = len(encoder.classes)
        by_class = [
            histograms.count_by_class(*column, labels, classes)
            for column in zip(values, proposal.edges, strict=True)
        ]
        return histograms.packed_counts(np.hstack(by_class))
    counts = [
        np.bincount(labels + 1, minlength=len(encoder.classes) + 1),
        np.isnan(values).sum(axis=1),
        np.isinf(values).sum(axis=1),
        *map(histograms.count, values, proposal.edges, strict=True),
    ]
    return histograms.packed_counts(np.concatenate(counts))


def advance(proposal: Proposal, summaries: Iterable[bytes], settings: EncoderSettings) -> Proposal:
    """The next proposal. A summary that is malformed is passed over."""
    if not proposal.temporal:
        return _advance(proposal, summaries, settings)
    parts: list[bytes] = []
    summaries = beside.set_aside(summaries, parts)
    if _only_temporal(proposal):
        following = replace(proposal, stage=_after_knots(settings), sites=len(list(summaries)))
    else:
        following = _advance(proposal, summaries, settings)
    temporal = over_time.advance(wire.unpack(over_time.Proposal, proposal.temporal), parts)
    encoder = following.encoder
    if temporal.agreed:
        learned = wire.pack(temporal.learned) if temporal.learned else b""
        return replace(following, encoder=replace(encoder, temporal=learned), temporal=b"")
    if proposal.stage == FIRST_COUNT:
        fewer = beside.without_levels(encoder, temporal.model.kinds, settings)
        pairs = zip(encoder.numbers, following.edges, strict=True)
        edges = [own for number, own in pairs if number in fewer.numbers]
        following = replace(following, encoder=fewer, edges=edges)
    return replace(following, stage=proposal.stage + 1, temporal=wire.pack(temporal))


def _after_knots(settings: EncoderSettings) -> int:
    return MOMENTS if settings.encoder == "pca" else AGREED


def _advance(proposal: Proposal, summaries: Iterable[bytes], settings: EncoderSettings) -> Proposal:
    encoder = proposal.encoder
    if proposal.stage == SURVEY:
        surveys = []
        for summary in summaries:
            with suppress(wire.MalformedError):
                surveys.append(wire.unpack(Survey, summary))
        if settings.private:
            surveys = [Survey.of_names(survey.columns, survey.site) for survey in surveys]
        return _after_schema(agree_on_schema(surveys, settings.data), settings, sites=len(surveys))
    if proposal.stage == MOMENTS:
        tally = tally_of(summaries, (len(encoder.inputs) + 1,) * 2)
        axes = pca.principal_axes(tally.total)
        edges = [pca.component_edges(axes)] * len(axes.offset)
        return Proposal(COMPONENT_RANGES, replace(encoder, projection=axes), edges, tally.sites)
    if proposal.stage == BY_CLASS:
        sizes = [len(edges) - 1 for edges in proposal.edges]
        tally = tally_of(summaries, (len(encoder.classes), sum(sizes)))
        totals = (
            histograms.fair(tally.guarded(), tally.total, tally.sites)
            if settings.defence
            else tally.total
        )
        numbers = map(
            cuts.with_cuts,
            encoder.numbers,
            proposal.edges,
            np.split(totals, np.cumsum(sizes)[:-1], axis=1),
            strict=True,
        )
        return Proposal(AGREED, replace(encoder, numbers=tuple(numbers)), sites=tally.sites)
    return _after_counts(proposal, summaries, settings)


def _after_counts(
    proposal: Proposal, summaries: Iterable[bytes], settings: EncoderSettings
) -> Proposal:
    encoder, columns = proposal.encoder, len(proposal.edges)
    sizes = [
        len(encoder.classes) + 1,
        columns,
        columns,
        *(len(edges) - 1 for edges in proposal.edges),
    ]
    tally = tally_of(summaries, (sum(sizes),))
    guarded = tally.guarded() if settings.defence else tally.total
    both = np.split(np.stack([guarded, tally.total - guarded]), np.cumsum(sizes)[:-1], axis=1)
    (labels, lone_labels), (missing, _), (infinite, _), *counts = both

    def shares(column: int, parts: int) -> Array:
        return histograms.blend(*counts[column], parts=parts, sites=tally.sites)

    if proposal.stage < LAST_COUNT:
        edges = [
            histograms.refine(proposal.edges[i], shares(i, 16), precise=number.precise)
            for i, number in enumerate(encoder.numbers)
        ]
        return Proposal(proposal.stage + 1, encoder, edges, tally.sites)
    if encoder.projection:
        ranges = [histograms.range_knots(proposal.edges[i], shares(i, 1)) for i in range(columns)]
        projection = pca.scaled_to_range(encoder.projection, np.array(ranges))
        return Proposal(AGREED, replace(encoder, projection=projection), sites=tally.sites)
    numbers = tuple(
        replace(
            number,
            knots=histograms.quantile_knots(proposal.edges[i], shares(i, number.bins), number.bins),
            flag_missing=number.flag_missing or bool(missing[i]),
            flag_infinite=number.flag_infinite or bool(infinite[i]),
        )
        for i, number in enumerate(encoder.numbers)
    )
    labels = histograms.fair(labels, labels + lone_labels, tally.sites)
    encoder = replace(
        encoder,
        numbers=numbers,
        class_shares=tuple(((labels[1:] + 1) / (labels[1:] + 1).sum()).tolist()),
        site_rows=float(labels.sum() / tally.sites),
    )
    cells_by_class = len(encoder.classes) * columns * cuts.SHARED_BINS
    if (
        settings.data.dataset == "table"
        and encoder.binned
        and 0 < cells_by_class <= MOST_COUNTS_BY_CLASS
    ):
        edges = [
            histograms.thin(proposal.edges[i], shares(i, 16), cuts.SHARED_BINS)
            for i in range(columns)
        ]
        return Proposal(BY_CLASS, encoder, edges, tally.sites)
    return Proposal(_after_knots(settings), encoder, sites=tally.sites)


def agree_alone(rows: Records, settings: EncoderSettings) -> Encoder:
    """The encoder of a single holder of rows."""
    proposal = first_proposal(settings)
    while not proposal.agreed:
        proposal = advance(proposal, [summarise(proposal, rows, settings)], settings)
    return proposal.encoder
