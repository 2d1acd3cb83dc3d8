"""Drawing a view along one scale: bars, curves or histograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mce.plots.canvas import GREY, PALE, colour, marker, name_ticks, plain
from mce.plots.views import Scale, View
from mce.program.arrays import Array


def draw_curves(ax: Any, view: View, labels: Sequence[str], prior: str | None, log: bool) -> None:
    """`prior` is the prior's label, or None to leave it out."""
    scale, (solution, *others) = view.scales[0], view.layers
    shown = view.prior is not None and prior is not None
    if scale.kind == "categories":
        width = 0.4 if shown else 0.7
        if shown:
            ax.bar(
                scale.positions - width, view.prior, width, color=PALE, label=prior, align="edge"
            )
        ax.bar(
            scale.positions + shown * width / 2, solution, width, color=colour(0), label=labels[0]
        )
    else:
        if shown:
            _trace(ax, scale, view.prior, color=GREY, linewidth=1.2, linestyle=":", label=prior)
        _trace(ax, scale, solution, color=colour(0), linewidth=1.8, label=labels[0])
        _shade(ax, scale, solution)
    for position, values in enumerate(others, 1):
        _overlay(ax, scale, values, position, labels[position], shown * 0.2)
    if log:
        ax.set_yscale("log")
    elif not any((values < 0).any() for values in others):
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


def _shade(ax: Any, scale: Scale, values: Array) -> None:
    style = {"color": colour(0), "alpha": 0.12, "linewidth": 0}
    if scale.kind == "bins":
        ax.stairs(values, scale.edges, fill=True, **style)
    else:
        ax.fill_between(scale.positions, values, **style)
