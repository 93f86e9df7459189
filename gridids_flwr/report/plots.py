"""Plots as SVG, in Okabe and Ito's colours, each with a dash, so colour is never the only cue."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from gridids_flwr.arrays import Array
from gridids_flwr.errors import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
matplotlib.rcParams.update(
    {
        "svg.fonttype": "none",
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
)


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    svg: str

    @property
    def inline(self) -> str:
        return self.svg[self.svg.index("<svg") :]


@dataclass(frozen=True)
class Series:
    x: Array
    runs: Array  # (runs, points): the line is their mean, the band their range


def axes_for(left: float = 0.13, bottom: float = 0.15) -> Any:
    return Figure(figsize=(5.4, 3.3)).add_axes((left, bottom, 0.97 - left, 0.96 - bottom))


def finish(axes: Any, name: str, caption: str) -> Plot:
    text = io.StringIO()
    with warnings.catch_warnings(action="ignore"):  # of glyphs that the browser's fonts will supply
        FigureCanvasSVG(axes.figure).print_svg(
            text, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return Plot(name, caption, re.sub(r"<!DOCTYPE[^>]*>", "", text.getvalue()))


def _short(label: str, length: int = 22) -> str:
    return printable(label if len(label) <= length else label[: length - 1] + "…")


def lines(
    name: str,
    caption: str,
    series: Mapping[str, Series | None],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
) -> Plot | None:
    """A label with no series keeps its colour free, so that colours agree between plots."""
    if not any(series.values()):
        return None
    axes = axes_for()
    for index, (label, line) in enumerate(series.items()):
        if line is None:
            continue
        colour, dash = COLOURS[index % len(COLOURS)], _DASHES[index % len(_DASHES)]
        axes.plot(
            line.x,
            line.runs.mean(axis=0),
            dash,
            color=colour,
            label=" " + _short(label, 44),
            marker="o" if len(line.x) < 4 else "",
        )
        if len(line.runs) > 1:
            axes.fill_between(
                line.x,
                line.runs.min(axis=0),
                line.runs.max(axis=0),
                color=colour,
                alpha=0.18,
                linewidth=0,
            )
    axes.set(xlabel=x_label, ylabel=y_label, xscale="log" if log_x else "linear")
    if log_x:
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.25)
    if len(series) > 1:
        axes.legend(frameon=False, fontsize=8)
    return finish(axes, name, caption)


def bars(
    name: str,
    caption: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
    x_label: str,
) -> Plot:
    axes, thickness = axes_for(left=0.28, bottom=0.22), 0.8 / len(series)
    for index, (label, values) in enumerate(series.items()):
        places = np.arange(len(labels)) - 0.4 + thickness * (index + 0.5)
        style = {
            "color": COLOURS[index % len(COLOURS)],
            "hatch": ("", "//", "..", "xx")[index % 4],
            "edgecolor": "white",
        }
        drawn = axes.barh(places, values, thickness, label=" " + _short(label, 44), **style)
        if len(labels) * len(series) <= 20:
            axes.bar_label(drawn, fmt="%.4g", padding=2, fontsize=7)
    axes.set_yticks(range(len(labels)), list(map(_short, labels)))
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel(x_label)
    if len(series) > 1:
        axes.figure.legend(frameon=False, fontsize=8, loc="lower right", ncols=len(series))
    return finish(axes, name, caption)


def confusion(name: str, caption: str, classes: Sequence[str], counts: Array) -> Plot:
    labels = [_short(label, 16) for label in classes]
    room = 0.012 * max(map(len, labels))
    axes = axes_for(left=0.11 + room, bottom=0.17 + 0.9 * room)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(labels) <= 14:
        for row, column in zip(*counts.round().nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column,
                row,
                f"{counts[row, column]:,.0f}",
                ha="center",
                va="center",
                color=colour,
                fontsize=8 if len(labels) < 8 else 6,
            )
    step = len(labels) // 15 + 1
    axes.set_xticks(range(0, len(labels), step), labels[::step], rotation=35, ha="right")
    axes.set_yticks(range(0, len(labels), step), labels[::step])
    axes.set(xlabel="predicted", ylabel="true")
    return finish(axes, name, caption)


def attendance(name: str, caption: str, states: Array, labels: Sequence[str]) -> Plot:
    """`states` is (sites, rounds), each a position in `labels`."""
    axes = axes_for(bottom=0.24)
    colours = ("#eeeeee", COLOURS[5], COLOURS[4], COLOURS[6], COLOURS[1])
    extent = (0.5, states.shape[1] + 0.5, len(states) - 0.5, -0.5)
    axes.imshow(
        states,
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=4.5,
        aspect="auto",
        interpolation="none",
        extent=extent,
    )
    axes.set(xlabel="round", ylabel="site")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    keys = [axes.fill([], [], color=colour)[0] for colour in colours]
    axes.legend(
        keys,
        labels,
        ncols=5,
        frameon=False,
        fontsize=8,
        loc="upper center",
        bbox_to_anchor=(0.45, -0.2),
        columnspacing=1,
    )
    return finish(axes, name, caption)


def graph(
    name: str,
    caption: str,
    places: Mapping[str, tuple[float, float]],
    links: Sequence[tuple[str, str]],
    marked: Sequence[str],
) -> Plot:
    axes = axes_for(left=0.03, bottom=0.03)
    ends = np.array(
        [[places[start], places[end], (np.nan, np.nan)] for start, end in links]
    ).reshape(-1, 2)
    axes.plot(*ends.T, color="#999999", linewidth=0.8)
    for label, place in places.items():
        box = {
            "boxstyle": "square" if label in marked else "round",
            "facecolor": COLOURS[1 if label in marked else 0],
            "linewidth": 0,
        }
        axes.text(
            *place,
            label,
            ha="center",
            va="center",
            color="white",
            bbox=box,
            fontsize=9 if len(places) < 30 else 5,
        )
    axes.margins(0.1)
    axes.axis("off")
    return finish(axes, name, caption)
