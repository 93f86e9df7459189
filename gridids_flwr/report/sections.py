"""The parts of a report. Each takes groups of runs, so one run and a comparison share them."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gridids_flwr.pattern import GOSSIP
from gridids_flwr.report import plots, words
from gridids_flwr.report.page import Section
from gridids_flwr.report.plots import Plot, Series
from gridids_flwr.report.result import Result, Round
from gridids_flwr.report.tables import Table

Groups = Mapping[str, Sequence[Result]]
# Nominal bits a second and seconds of latency.
LINKS = {"5G": (50e6, 0.01), "NB-IoT": (30e3, 1.5), "Power line": (20e3, 0.1)}
_MOST_DRAWN = 64


def _series(
    groups: Groups, value: Callable[[Round], float | None], *, by_bytes: bool = False
) -> dict[str, Series | None]:
    series: dict[str, Series | None] = dict.fromkeys(groups)
    for label, results in groups.items():
        length = min(len(result.rounds) for result in results)
        runs = np.array(
            [[value(record) for record in result.rounds[:length]] for result in results], float
        )
        sent = np.cumsum([record.bytes.uplink for record in results[0].rounds[:length]]) / 1e6
        x = sent if by_bytes else np.arange(1, length + 1)
        known = ~np.isnan(runs).any(axis=0) & (x > 0)
        if known.any():
            series[label] = Series(x[known], runs[:, known])
    return series


def learning(groups: Groups, prefix: str = "") -> Section:
    def accuracy(record: Round) -> float | None:
        return record.accuracy and 100 * record.accuracy

    band = (
        " The band spans the seeds." if any(len(results) > 1 for results in groups.values()) else ""
    )
    by_bytes = _series(groups, accuracy, by_bytes=True)
    return Section(
        "Learning",
        plots=[
            plots.lines(
                f"{prefix}accuracy-by-round",
                "Test accuracy by round." + band,
                _series(groups, accuracy),
                "round",
                "accuracy (%)",
            ),
            plots.lines(
                f"{prefix}accuracy-by-bytes",
                "Test accuracy against what the sites have sent.",
                by_bytes,
                "MB sent by sites",
                "accuracy (%)",
                log_x=len(by_bytes) > 1,
            ),
            plots.lines(
                f"{prefix}consensus",
                "Consensus: each region's distance from its peers' models, "
                "against its own length, as it reports it.",
                _series(groups, lambda record: record.consensus),
                "round",
                "relative distance",
            ),
        ],
    )


def confusion(
    result: Result, name: str = "confusion", caption: str = "Test rows by true and predicted class."
) -> Plot | None:
    if not (result.test and result.test.confusion):
        return None
    return plots.confusion(
        name, caption, list(result.test.classes), np.array(result.test.confusion)
    )


def by_class(groups: Groups) -> Section:
    scored = {
        label: [r.test for r in results if r.test and r.test.classes]
        for label, results in groups.items()
    }
    rows = []
    for label, tests in scored.items():
        for name in dict.fromkeys(name for test in tests for name in test.classes):
            found = [test.classes[name] for test in tests if name in test.classes]
            rates = np.mean([(s.precision, s.recall, s.f1) for s in found], axis=0)
            rows.append(
                [
                    label,
                    name,
                    *(f"{rate:.2%}" for rate in rates),
                    f"{np.mean([s.rows for s in found]):,.0f}",
                ]
            )
    skip = int(len(groups) == 1)
    first = next(iter(groups.values()))[0]
    table = Table(
        ["Runs", "Class", "Precision", "Recall", "F1", "Test rows"][skip:],
        [row[skip:] for row in rows],
    )
    return Section(
        "Scores by class",
        plots=[confusion(first)] if skip else [],
        tables=[table] if rows else [],
        text=[] if rows else ["The test rows have no labels."],
    )


def by_site(groups: Groups) -> Section:
    series: dict[str, Series | None] = dict.fromkeys(groups)
    tables = []
    for label, results in groups.items():
        ranked = [sorted(100 * s for s in r.test.sites if s is not None) for r in results if r.test]
        if ranked and (length := min(map(len, ranked))):
            series[label] = Series(
                np.arange(1, length + 1), np.array([scores[:length] for scores in ranked])
            )
    first = next(iter(groups.values()))[0]
    own_models = first.config["strategy"] in (*GOSSIP, "isolated")
    if len(groups) == 1 and first.test and 0 < len(first.test.sites) <= _MOST_DRAWN:
        named = [
            name
            for site, name in enumerate(first.site_names)
            if not (own_models and site in first.attackers)
        ]
        tables.append(
            Table(
                ["Site", "Accuracy"],
                list(zip(named, map(words.percent, first.test.sites), strict=False)),
            )
        )
    if len(groups) == 1 and first.test and first.test.files:
        tables.append(
            Table(
                ["File", "Accuracy"],
                [(name, words.percent(score)) for name, score in first.test.files.items()],
            )
        )
    caption = (
        "Under a server: the global model on each site's share of the test rows. Otherwise: "
        "each honest site's own model on all of them."
    )
    return Section(
        "Scores by site",
        plots=[
            plots.lines("accuracy-by-site", caption, series, "sites, worst first", "accuracy (%)")
        ],
        tables=tables,
    )


def traffic(groups: Groups) -> Section:
    rows = []
    for label, results in groups.items():
        rounds = results[0].rounds
        tiers = [
            sum(getattr(r.bytes, tier) for r in rounds)
            for tier in ("to_edge", "to_cloud", "down", "peer_to_peer")
        ]
        estimates = [f"{transfer_seconds(results[0], *link):.3g} s" for link in LINKS.values()]
        rows.append([label, *map(words.size, tiers), *estimates])
    rates = ", ".join(
        f"{name} {rate / 1e3:,.0f} kbit/s and {latency:g} s"
        for name, (rate, latency) in LINKS.items()
    )
    header = [
        "Runs",
        "Meters to edges",
        "To the cloud",
        "Down",
        "Peer to peer",
        *(f"{name} (estimate)" for name in LINKS),
    ]
    note = (
        "Bytes are measured payloads over the whole run. "
        f"The times are estimates of one site's transfers in one round, at {rates} of latency."
    )
    return Section("Traffic", tables=[Table(header, rows, note=note)])


def transfer_seconds(result: Result, rate: float, latency: float) -> float:
    """Sites send side by side, so this is a mean site's share of a mean round."""
    sent = sum(record.bytes.uplink for record in result.rounds)
    turns = sum(len({*r.sites, *r.late, *r.distrusted}) for r in result.rounds)
    if not sent or not turns:
        return 0.0
    down = sum(record.bytes.down for record in result.rounds)
    if result.config["strategy"] == "hierarchical":  # leave out what the cloud sent to the edges
        down = down * turns // (turns + result.config["edges"] * len(result.rounds))
    return 8 * (sent + down) / turns / rate + latency * (2 if down else 1)


def topology(result: Result, name: str = "topology", label: str = "") -> Plot | None:
    count, strategy = result.config["sites"], result.config["strategy"]
    if count > _MOST_DRAWN or strategy in ("central", "isolated"):
        return None
    if strategy in GOSSIP:
        places = {
            str(i): (math.sin(2 * math.pi * i / count), math.cos(2 * math.pi * i / count))
            for i in range(count)
        }
        links = [
            (str(site), str(peer)) for site, peers in enumerate(result.links) for peer in peers
        ]
    else:
        edges = {f"edge {edge}": meters for edge, meters in enumerate(result.links)}
        parents = edges or {"cloud": list(range(count))}
        places = {str(site): (float(site), 0.0) for site in range(count)}
        places |= {parent: (float(np.mean(meters)), 1.0) for parent, meters in parents.items()}
        places["cloud"] = ((count - 1) / 2, 2.0)
        links = [
            (parent, child)
            for parent, meters in parents.items()
            for child in ("cloud", *map(str, meters))
        ]
    caption = f"Who talks to whom in {label}." if label else "Who talks to whom."
    if result.attackers:
        caption += " Attackers are square."
    return plots.graph(name, caption, places, links, list(map(str, result.attackers)))


def participation(result: Result) -> Plot:
    states = np.zeros((result.config["sites"], len(result.rounds)), np.uint8)
    for column, record in enumerate(result.rounds):
        for state, sites in enumerate(
            (record.sites, record.late, record.distrusted, list(record.rejected)), start=1
        ):
            states[[site for site in sites if 0 <= site < len(states)], column] = state
    return plots.attendance(
        "participation",
        "Who took part in each round.",
        states,
        ("absent", "counted", "late", "distrusted", "unusable"),
    )


def provenance(results: Sequence[Result], command: str) -> Section:
    files = {
        (Path(file.name).name, file.sha256 or "generated from the seed")
        for r in results
        for file in r.data
    }
    versions = ", ".join(f"{name} {version}" for name, version in results[0].versions.items())
    return Section(
        "How this was made",
        code=[command, "", versions, "", *(f"{name}  {digest}" for name, digest in sorted(files))],
    )
