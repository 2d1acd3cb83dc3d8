"""Drawing a view along one scale: bars, curves or histograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.plots.canvas import GREY, PALE, colour, marker, name_ticks, plain
from mce.plots.views import Scale, View
from mce.program.arrays import Array


def draw_curves(ax: Any, view: View, labels: Sequence[str], prior: str | None, log: bool) -> None:
    """`prior` is the prior's label, or None to leave it out."""
    scale, (solution, *others) = view.scales[0], view.layers
    shown = view.prior is not None and prior is not None
    width, shift = (0.4, 0.2) if shown else (0.7, 0.0)  # of the solution's bars
    if scale.kind == "categories":
        if shown:
            ax.bar(scale.positions - width / 2, view.prior, width, color=PALE, label=prior)
        ax.bar(scale.positions + shift, solution, width, color=colour(0), label=labels[0])
    else:
        if shown:
            _trace(ax, scale, view.prior, color=GREY, linewidth=1.2, linestyle=":", label=prior)
        _shaded(ax, scale, solution, 0, labels[0])
    for position, values in enumerate(others, 1):
        _overlay(ax, scale, values, position, labels[position], shift)
    _frame(ax, view, scale, log)


def draw_by_value(ax: Any, view: View, log: bool) -> None:
    """A curve for each value of the shorter of two scales. Its area is that value's probability."""
    few = int(np.argmin(view.layers[0].shape))
    values, along = view.scales[few], view.scales[1 - few]
    for at, (name, heights) in enumerate(zip(values.names, np.moveaxis(view.layers[0], few, 0))):
        _shaded(ax, along, heights, at, plain(f"{values.title} = {name}", 40))
    _frame(ax, view, along, log)


def _frame(ax: Any, view: View, scale: Scale, log: bool) -> None:
    if log:
        ax.set_yscale("log")
    elif not any((values < 0).any() for values in view.layers):
        ax.set_ylim(bottom=0)
    ax.set_ylabel(view.unit)
    label_scale(ax.xaxis, scale)


def draw_errors(ax: Any, view: View, labels: Sequence[str]) -> None:
    """Each other layer minus the solution."""
    scale, (solution, *others) = view.scales[0], view.layers
    ax.axhline(0, color=GREY, linewidth=0.8)
    for position, values in enumerate(others, 1):
        if scale.kind == "categories":
            ax.vlines(scale.positions, 0, values - solution, color=colour(position), linewidth=1)
        _overlay(ax, scale, values - solution, position, labels[position])
    ax.set_ylabel(f"minus\n{labels[0]}")
    ax.ticklabel_format(axis="y", scilimits=(-3, 4))
    label_scale(ax.xaxis, scale)


def label_scale(axis: Any, scale: Scale) -> None:
    axis.set_label_text(plain(scale.title, 50))
    if scale.kind == "categories":
        inches = axis.axes.bbox.width / axis.axes.figure.dpi
        name_ticks(axis, scale.names, int(11.5 * inches))
    else:
        axis.axes.ticklabel_format(axis=axis.axis_name, scilimits=(-3, 4))
        if axis.axes.bbox.width < 3 * axis.axes.figure.dpi:
            axis.axes.locator_params(axis.axis_name, nbins=5)
        axis.axes.set(**{f"{axis.axis_name}lim": scale.edges[[0, -1]]})


def _overlay(
    ax: Any, scale: Scale, values: Array, position: int, label: str, shift: float = 0.0
) -> None:
    style = {"color": colour(position), "label": label}
    if scale.kind == "categories":
        ax.plot(scale.positions + shift, values, marker(position), ms=6, mec="w", mew=0.7, **style)
    else:
        _trace(ax, scale, values, linestyle=(0, (4, 1 + position)), linewidth=1.6, **style)


def _trace(ax: Any, scale: Scale, values: Any, **style: Any) -> None:
    if scale.kind == "bins":
        ax.stairs(values, scale.edges, baseline=None, **style)
    else:
        ax.plot(scale.positions, values, marker="." if len(values) < 60 else "", **style)


def _shaded(ax: Any, scale: Scale, values: Array, position: int, label: str) -> None:
    _trace(ax, scale, values, color=colour(position), linewidth=1.8, label=label)
    style = {"color": colour(position), "alpha": 0.12, "linewidth": 0}
    if scale.kind == "bins":
        ax.stairs(values, scale.edges, fill=True, **style)
    else:
        ax.fill_between(scale.positions, values, **style)
