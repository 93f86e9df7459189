"""A report's section on detection over time: the scores, the threshold, the attacks, the alerts."""

import matplotlib.dates
import numpy as np

from gridids_flwr.report import plots, words
from gridids_flwr.report.page import Section
from gridids_flwr.report.plots import COLOURS, Plot
from gridids_flwr.report.result import OverTime, Trace
from gridids_flwr.report.tables import Table
from gridids_flwr.temporal.events import EventScores
from gridids_flwr.temporal.timeline import DAY

_FLOOR, _CEILING = 0.03, 100


def section(learned: OverTime, events: EventScores | None) -> Section:
    columns: dict[str, list[str]] = {}
    for name, kind in learned.kinds.items():
        columns.setdefault(kind, []).append(name)
    kinds = [
        (kind, ", ".join(names[:40]) + ", ..." * (len(names) > 40))
        for kind, names in columns.items()
    ]
    tables = [Table(["Kind", "Columns"], kinds, "What each column was found to be")]
    if events and events.attacks:
        attacks = [
            (
                attack.name[:60],
                words.moment(attack.start, events),
                words.delay(attack.delay, events),
            )
            for attack in events.attacks[: words.MOST_ATTACKS]
        ]
        tables.insert(0, Table(["Attack", "Start", "Delay"], attacks, "Attacks in the test rows"))
    return Section("Over time", plots=list(map(_plot, learned.traces)), tables=tables)


def _plot(trace: Trace) -> Plot:
    axes, unit = plots.axes_for(), DAY if trace.dated else 1  # Matplotlib counts dates in days
    times, scores = np.array(trace.times) / unit, np.clip(trace.scores, _FLOOR, _CEILING)
    for place, (start, end) in enumerate(trace.attacks):
        # The edge keeps a short attack visible.
        axes.axvspan(
            start / unit,
            end / unit,
            ymax=0.88,
            color="#F6D9A0",
            lw=2,
            label="_" * bool(place) + "attack",
        )
    steps = np.diff(times)
    holes = np.flatnonzero(steps > 10 * np.median(steps)) + 1
    axes.plot(
        np.insert(times, holes, np.nan),
        np.insert(scores, holes, np.nan),
        color=COLOURS[0],
        lw=0.8,
        label="score",
    )
    axes.axhline(1, color="black", ls="--", lw=0.8, label="threshold")
    axes.plot(times[scores > 1], scores[scores > 1], "x", color=COLOURS[1], ms=4, label="alert")
    axes.set(
        yscale="log", ylim=(_FLOOR, 6 * max(scores.max(), 2)), ylabel="Score, against its threshold"
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Time, UTC" if trace.dated else "Time, or record")
    if trace.dated:
        axes.xaxis.set_major_locator(ticks := matplotlib.dates.AutoDateLocator(maxticks=8))
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(ticks))
    axes.legend(loc="upper center", ncols=4, frameon=False, columnspacing=1)
    return plots.finish(
        axes, "over-time", f"{trace.name}: the highest score in each short stretch of the test rows"
    )
