"""A solution against its prior, with other solutions or claims beside it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.compiling.pieces import names_in, pieces_of
from mce.errors import InputError
from mce.language.expression.nodes import Variable
from mce.plots.canvas import GREY, colour, finished, legend, panels, plain
from mce.plots.curves import draw_by_value, draw_curves, draw_errors
from mce.plots.densities import Densities
from mce.plots.maps import draw_maps, maps_of
from mce.plots.masses import Masses, as_feature
from mce.plots.views import MOST_CURVES, View, Window
from mce.results.solution import Solution
from mce.spaces import Sample

_MARGINALS = 9
_COLUMNS_TRIED, _COLUMNS_SHOWN = 12, 5
_RANKS = 1000


def solution(
    solution: Solution,
    *others: Any,
    of: Any = None,
    labels: Sequence[str] | None = None,
    prior: bool = True,
    log: bool | None = None,
    window: Any = None,
    ax: Any = None,
) -> Any:
    """Draw a solution and its prior. `others` are solutions or claims, shown with their errors.

    `of` chooses one variable or a pair, or on a finite space expressions. `labels` name the
    solution and the others. `window` is a range (lo, hi), or one for each of a pair. With fewer
    axes in `ax` than there are panels, the first panels are drawn.
    """
    if not isinstance(solution, Solution):
        raise InputError(f"This plot takes a solution, not a {type(solution).__name__}.")
    space = solution.space
    source = (Densities if space.is_continuous else Masses)(solution, others)
    names = _labels(solution, others, labels)
    backdrop = _prior_label(solution) if prior else None
    if of is None and (len(space.names) > 2 or _is_sample(solution)):
        if window is not None:
            raise InputError("A window needs of= to say which variable it is for.")
        return _overview(solution, source, names, backdrop, bool(log), ax)
    chosen = space.names if of is None else of if isinstance(of, list | tuple) else [of]
    if len(chosen) not in (1, 2):
        raise InputError("of= takes one variable or expression, or a pair of them.")
    features = [as_feature(each, space.names) for each in chosen]
    view = source.view(features, _windows(window, len(features)))
    if len(features) == 1:
        return _along_one(view, names, backdrop, bool(log), ax, solution.title)
    if space.is_continuous and not others and _suits_curves(view):
        [ax] = panels(ax, title=solution.title)
        draw_by_value(ax, view, bool(log))
        legend(ax)
        return finished([ax])
    maps = maps_of(view, names, backdrop if solution.has_prior or _is_sample(solution) else None)
    columns = min(len(maps), 3)
    size = (max(3.9 * columns, 5.2), 3.4 * -(-len(maps) // columns) + 0.6 * (columns == 1))
    axes = panels(ax, len(maps), columns, size, solution.title)
    draw_maps(axes, view, maps, log)
    return finished(axes)


def _suits_curves(view: View) -> bool:
    fewest, most = sorted(view.layers[0].shape)
    return fewest <= MOST_CURVES < most


def _is_sample(solution: Solution) -> bool:
    return isinstance(solution.space, Sample)


def _prior_label(solution: Solution) -> str:
    return "prior" if solution.has_prior else "unweighted" if _is_sample(solution) else "uniform"


def _labels(solution: Solution, others: Sequence[Any], given: Sequence[str] | None) -> list[str]:
    if given is not None:
        given = [given] if isinstance(given, str) else list(given)
        if len(given) != 1 + len(others):
            raise InputError(f"Give {1 + len(others)} labels: the solution's, then each other's.")
        return [plain(label, 40) for label in given]
    layers = [solution, *others]
    mixed = len({each.direction for each in layers if isinstance(each, Solution)}) > 1
    kinds = [
        (each.direction if mixed else "solution") if isinstance(each, Solution) else "claim"
        for each in layers
    ]
    return [
        kind if kinds.count(kind) == 1 else f"{kind} {kinds[: at + 1].count(kind)}"
        for at, kind in enumerate(kinds)
    ]


def _windows(window: Any, count: int) -> list[Window | None]:
    if window is None:
        return [None] * count
    try:
        ends = np.broadcast_to(np.asarray(window, dtype=float), (count, 2))
    except (TypeError, ValueError):
        ends = np.zeros((count, 2))
    if not (np.isfinite(ends).all() and (ends[:, 0] < ends[:, 1]).all()):
        raise InputError("window is a finite range (lo, hi), or a list with one for each variable.")
    return [(lo, hi) for lo, hi in ends.tolist()]


def _along_one(
    view: View, labels: list[str], prior: str | None, log: bool, ax: Any, title: str | None
) -> Any:
    if len(labels) == 1:
        axes = panels(ax, title=title)
    else:
        axes = panels(ax, 2, size=(6.4, 4.8), title=title, sharex=True, height_ratios=[3, 1])
    draw_curves(axes[0], view, labels, prior, log)
    legend(axes[0])
    if len(axes) == 2:
        draw_errors(axes[1], view, labels)
        if ax is None:
            axes[0].set_xlabel("")
    return finished(axes)


def _overview(
    solution: Solution, source: Any, labels: list[str], prior: str | None, log: bool, ax: Any
) -> Any:
    """The marginals that moved most, after a sample's weights."""
    sample = _is_sample(solution)
    names = _stated_columns(solution)[:_COLUMNS_TRIED] if sample else solution.space.names
    views = [source.view([Variable(name)], [None]) for name in names]
    moved = np.argsort([-_movement(view) for view in views], kind="stable")
    views = [views[at] for at in sorted(moved[: _COLUMNS_SHOWN if sample else _MARGINALS])]
    count = len(views) + sample
    columns = 2 if count == 4 else min(count, 3)
    size = (max(3.2 * columns, 5.0), 2.4 * -(-count // columns) + 0.5)
    axes = panels(ax, count, columns, size, solution.title)
    if sample:
        _draw_weights(axes[0], source, labels, prior if solution.has_prior else None)
    for panel, view in zip(axes[sample:], views):
        draw_curves(panel, view, labels, prior, log)
    if ax is None:
        left_out = len(solution.space.names) - len(views)
        note = f"{left_out:,} more not shown; choose with of=" if left_out else None
        axes[-1].figure.legend(
            *axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=4,
            frameon=False, fontsize="small", title=note, title_fontsize="small",
        )  # fmt: skip
        for text in axes[-1].figure.legends[0].get_texts():
            text.set_usetex(False)
    else:
        legend(axes[-1])
    return finished(axes)


def _stated_columns(solution: Solution) -> list[str]:
    """The columns that statements use, which are known to have no missing values."""
    used = () if solution._model is None else names_in(pieces_of(solution._model.statements))
    return [name for name in solution.space.names if name in used]


def _movement(view: View) -> float:
    """The total deviation of a marginal from the prior's."""
    if view.prior is None:
        return 0.0
    scale = view.scales[0]
    widths = np.diff(scale.edges) if view.unit == "density" else 1.0
    return float(np.sum(np.abs(view.layers[0] - view.prior) * widths))


def _draw_weights(ax: Any, source: Masses, labels: list[str], prior: str | None) -> None:
    """Each layer's weights in rising order, in units of the mean weight."""
    count = len(source.prior)
    ranks = np.linspace(0, count - 1, min(count, _RANKS)).round().astype(int)
    shares = 100 * (ranks + 0.5) / count
    ax.axhline(1, color=GREY, linewidth=0.6)
    if prior is not None:
        ax.plot(shares, count * np.sort(source.prior)[ranks], ":", color=GREY, label=prior)
    for position, (label, masses) in enumerate(zip(labels, source.layers)):
        ax.plot(shares, count * np.sort(masses)[ranks], color=colour(position), label=label)
    if count * source.layers[0].max() > 10:
        ax.set_yscale("log")
        lowest = count * source.layers[0][source.layers[0] > 0].min()
        ax.set_ylim(min(max(lowest, 1e-4), 1) / 2, 2 * count * np.max(source.layers))
    ax.set(xlabel="rows in order of weight, %", ylabel="weight / mean weight")
