"""The distributions on three outcomes as a triangle, with the feasible set and both solutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.compiling.finite import caps_of
from mce.compiling.model import Model, batch_size, members_of
from mce.compiling.operators import Ground
from mce.compiling.pieces import bounds_of, pieces_of
from mce.errors import InputError
from mce.language.lowering.parts import Cells
from mce.plots.canvas import GREY, PALE, colour, finished, legend, marker, panels, plain
from mce.problem import Problem, Values
from mce.program.arrays import Array
from mce.program.divergences import divergence_named

_CORNERS = np.array([[0.0, 0.0], [0.5, np.sqrt(0.75)], [1.0, 0.0]])
_DIRECTIONS: dict[Any, str] = {"forward": "forward, KL(p‖q)", "reverse": "reverse, KL(q‖p)"}
_SETS = 41


def simplex(problem: Problem, params: Values = None, *, ax: Any = None) -> Any:
    """Draw a problem on three outcomes: what is feasible, the prior, and both solutions.

    A problem with another power divergence gets a third.
    Each solution lies where a contour of its divergence touches the feasible set. With arrays in
    `params`, each value has its feasible set, and the solutions trace two paths.
    """
    if not isinstance(problem, Problem) or problem.space.is_continuous:
        raise InputError("The simplex plot takes a problem with three outcomes.")
    model, values = problem._model, problem._values(params, arrays=True)
    if not model.is_linear:
        raise InputError("The simplex plot needs linear statements, to draw their feasible set.")
    count = batch_size(values)
    shown = np.unique(np.linspace(0, (count or 1) - 1, _SETS).round().astype(int))
    grounds = [Ground(model.space, members_of(values, int(member))) for member in shown]
    ground = grounds[0]
    if ground.size != 3:
        raise InputError(f"The simplex plot needs three outcomes, and there are {ground.size:,}.")
    solved = {}
    for direction in dict.fromkeys([*_DIRECTIONS, model.direction.direction]):
        turned = problem.with_direction(direction)
        result = turned.solve(values) if count is None else turned.sweep(values)
        solved[direction] = _three(ground, result.p)
    priors = np.concatenate([_three(ground, each.masses_of(model.prior)) for each in grounds])

    [ax] = panels(ax, size=(5.4, 4.8), title=problem.title)
    _draw_frame(ax, ground)
    for at, each in enumerate(grounds):
        _draw_feasible(ax, feasible_polygon(model, each), "feasible" * (at == 0), count is None)
    name = "uniform" if model.prior is None else "prior"
    ax.plot(*(priors @ _CORNERS).T, "+", color="k", markersize=9, label=name, zorder=4)
    for position, (direction, masses) in enumerate(solved.items()):
        label = _DIRECTIONS.get(direction, str(direction))
        style = {"color": colour(position), "label": label, "clip_on": False}
        shape = marker(position) if len(masses) <= _SETS else ""
        size = (7 if count is None else 4.5) - position
        ax.plot(*(masses @ _CORNERS).T, marker=shape, ms=size, ls="-" if count else "", **style)
        if count is None:
            _draw_contour(ax, masses[0], priors[0], direction, colour(position))
    legend(ax, loc="upper left", borderaxespad=0, handlelength=1.4)
    return finished([ax])


def feasible_polygon(model: Model, ground: Ground) -> Array:
    """The vertices of the feasible set in order, as rows of three masses. Some may coincide."""
    certain = ground.measure(ground.spread_out(np.eye(3)))
    pieces = pieces_of(model.statements)
    lower, upper, _ = bounds_of(pieces, ground.params)
    limits: list[Any] = []
    for piece in pieces:
        part, rows = piece.part, slice(piece.start - 1, piece.start - 1 + piece.count)
        if part.sd is None:
            if isinstance(part, Cells):
                means = certain.table(part.names)
            else:
                means = certain.expect(part.feature)
            limits += zip(means.reshape(3, -1).T, lower[rows, 0], upper[rows, 0])
    [prior] = _three(ground, ground.masses_of(model.prior))
    for lo, hi in caps_of(model, ground.params).values():
        limits += zip(np.eye(3), lo * prior, hi * prior if hi < np.inf else np.ones(3))
    polygon = np.eye(3)
    for feature, lo, hi in limits:
        for slack in (feature - lo, hi - feature):
            if np.isfinite(slack).all():
                polygon = _clipped(polygon, slack)
    return polygon


def _clipped(polygon: Array, slack: Array) -> Array:
    """The part of a convex polygon where slack·p ≥ 0. The allowance keeps an equality's segment."""
    heights = polygon @ slack + 1e-9 * np.abs(slack).max()
    kept = []
    for at in range(len(polygon)):
        (last, this), (before, now) = polygon[[at - 1, at]], heights[[at - 1, at]]
        if (before < 0) != (now < 0):
            kept.append(last + (this - last) * before / (before - now))
        if now >= 0:
            kept.append(this)
    return np.reshape(kept, (-1, 3))


def _three(ground: Ground, masses: Array) -> Array:
    flat = masses.reshape(-1, ground.space.size)
    return flat if ground.places is None else flat[:, ground.places]


def _draw_frame(ax: Any, ground: Ground) -> None:
    ax.fill(*_CORNERS.T, facecolor="none", edgecolor=GREY, linewidth=1)
    for outcome, (offset, side) in enumerate([(-7, "top"), (6, "bottom"), (-7, "top")]):
        name = plain(ground.describe(outcome), 28)
        place = {"ha": ("left", "center", "right")[outcome], "va": side}
        ax.annotate(name, _CORNERS[outcome], (0, offset), textcoords="offset points", **place)
    ax.set(aspect="equal", xlim=(-0.04, 1.04), ylim=(-0.08, 0.94))
    ax.set_axis_off()


def _draw_feasible(ax: Any, polygon: Array, label: str, is_alone: bool) -> None:
    x, y = (polygon @ _CORNERS).T
    style = {"color": "#444444" if is_alone else PALE, "label": label, "zorder": 1.5}
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    if area > 1e-6:
        ax.fill(x, y, alpha=0.2, **style)
    else:
        ax.plot(x, y, linewidth=2 if is_alone else 0.8, **style)


def _draw_contour(ax: Any, p: Array, q: Array, direction: Any, ink: str) -> None:
    """The distributions that are as far from the prior as the solution is."""
    # Points crowd towards the edges, where the divergences are steep.
    steps = (1 - np.cos(np.linspace(1e-3, np.pi - 1e-3, 120))) / 2
    top, right = np.meshgrid(steps, steps)
    grid = np.stack([(1 - top) * (1 - right), top, (1 - top) * right], axis=-1)
    with np.errstate(all="ignore"):
        terms = divergence_named(direction).terms
        level, heights = (terms(np.log(each), np.log(q)).sum(axis=-1) for each in (p, grid))
    if np.isfinite(heights).all() and heights.min() < level < heights.max():
        x, y = np.moveaxis(grid @ _CORNERS, -1, 0)
        ax.contour(x, y, heights, [level], colors=ink, linewidths=0.9, linestyles="--")
