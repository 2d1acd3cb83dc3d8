"""Drawing a view along two scales, as heat maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mce.plots.curves import label_scale
from mce.plots.views import View
from mce.program.arrays import Array

_NUMBERED = 6
_DECADES = 6


class Map(NamedTuple):
    title: str
    values: Array
    is_error: bool = False


def maps_of(view: View, labels: Sequence[str], prior: str | None) -> list[Map]:
    """The solution; then its prior if it is alone, or else each other layer and its error."""
    solution, *others = view.layers
    maps = [Map(labels[0], solution)]
    if not others and prior is not None and view.prior is not None:
        maps.append(Map(prior, view.prior))
    for label, values in zip(labels[1:], others):
        maps += [Map(label, values), Map(f"{label} − {labels[0]}", values - solution, True)]
    return maps


def draw_maps(axes: Sequence[Any], view: View, maps: Sequence[Map], log: bool | None) -> None:
    """The first scale runs across. All maps but the errors share their colours."""
    from matplotlib.colors import LogNorm, Normalize

    top = max(np.nanmax(each.values) for each in maps if not each.is_error) or 1.0
    floor, first = top / 10**_DECADES, maps[0].values
    if log is None:  # on a linear scale, a heavy-tailed density is one dark speck
        log = first.size > 1000 and bool(np.mean(first > np.nanmax(first) / 20) < 0.02)
    shared = LogNorm(floor, top, clip=True) if log else Normalize(0, top)
    across, up = view.scales
    for ax, (title, values, is_error) in zip(axes, maps):
        reach = np.nanmax(np.abs(values)) or 1.0
        norm, colours = (Normalize(-reach, reach), "RdBu_r") if is_error else (shared, "Blues")
        shown = np.maximum(values, floor) if log and not is_error else values
        mesh = ax.pcolormesh(
            across.edges, up.edges, shown.T, cmap=colours, norm=norm, rasterized=True
        )
        bar = ax.figure.colorbar(mesh, ax=ax, label="" if is_error else view.unit, aspect=25)
        bar.outline.set_visible(False)
        if is_error:
            bar.formatter.set_powerlimits((-3, 4))
            bar.ax.yaxis.set_offset_position("left")
        if across.kind == up.kind == "categories" and max(values.shape) <= _NUMBERED:
            _write_numbers(ax, values, mesh.to_rgba(shown))
        ax.set_title(title, fontsize="medium")
        label_scale(ax.xaxis, across)
        label_scale(ax.yaxis, up)


def _write_numbers(ax: Any, values: Array, shades: Array) -> None:
    for cell in zip(*np.nonzero(~np.isnan(values))):
        value, ink = values[cell], "w" if shades[cell][:3].mean() < 0.55 else "k"
        text = f"{value:.3f}" if abs(value) >= 5e-4 else f"{value:.0e}" if value else "0"
        size = "small" if len(values) < 5 else "xx-small"
        ax.text(*cell, text, color=ink, ha="center", va="center", fontsize=size)
