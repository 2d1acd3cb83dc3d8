"""How far each statement is from its target, before and after reweighting."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.compiling.naming import component_name
from mce.compiling.pieces import Piece, bounds_of, pieces_of
from mce.errors import InputError
from mce.language.lowering.parts import Cells
from mce.language.statements.queries import Measure, value_of
from mce.language.statements.statistics import Std
from mce.plots.canvas import GREY, PALE, colour, finished, legend, name_ticks, panels
from mce.program.arrays import Array
from mce.results.solution import Solution

_SHOWN = 30


def balance(solution: Solution, *, threshold: float | None = 0.1, ax: Any = None) -> Any:
    """Draw each statement's standardised difference under the prior and under the solution.

    That is (mean − target)/sd, with the feature's standard deviation under the prior; inside a
    range it is 0. The 30 largest are shown, and a band marks ±`threshold`.
    """
    names, before, after = standardised_differences(solution)
    order = np.argsort(-np.abs(before), kind="stable")[:_SHOWN]
    [ax] = panels(ax, size=(6.4, 1.5 + 0.24 * len(order)), title=solution.title)
    rows = np.arange(len(order))
    if threshold:
        ax.axvspan(-threshold, threshold, color=PALE, alpha=0.35, linewidth=0)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, before[order], after[order], color=PALE)
    ax.plot(before[order], rows, "o", color=colour(1), markerfacecolor="w", label="before")
    ax.plot(after[order], rows, "o", color=colour(0), label="after")
    name_ticks(ax.yaxis, [names[at] for at in order], 0)
    cut = f" (the largest {_SHOWN} of {len(names):,})" * (len(names) > _SHOWN)
    ax.set(xlabel=f"standardised difference{cut}", ylim=(len(order) - 0.4, -0.6))
    legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return finished([ax])


def standardised_differences(solution: Solution) -> tuple[list[str], Array, Array]:
    """Each linear statement's or component's name, and its difference before and after."""
    if not isinstance(solution, Solution):
        raise InputError(f"This plot takes a solution, not a {type(solution).__name__}.")
    if solution._model is None:
        raise InputError("An unpickled solution has lost its statements. Solve again to plot them.")
    pieces, prior = pieces_of(solution._model.statements), solution._prior_measure()
    if prior is None or not pieces:
        raise InputError("A balance plot needs a linear statement, and a prior that is proper.")
    found: dict[tuple[int, int], tuple[str, Array]] = {}
    for piece in pieces:
        statement = piece.statement
        for index, pair in enumerate(_differences(piece, solution, prior).T):
            name = component_name(statement, index, solution._scope)
            if (label := statement.constraint.label) is not None:
                name = label if piece.count == 1 else f"{label}: {name}"
            # A conditional range has a piece for each end, and at most one of them is missed.
            key = statement.position, index
            found[key] = name, pair + (found[key][1] if key in found else 0)
    before, after = np.transpose([pair for _, pair in found.values()])
    return [name for name, _ in found.values()], before, after


def _differences(piece: Piece, solution: Solution, prior: Measure) -> Array:
    """A row for the prior and one for the solution, with a column for each component."""
    part, measures = piece.part, (prior, solution._measure())
    if isinstance(part, Cells):
        means = np.array([measure.table(part.names).ravel() for measure in measures])
        sd = np.sqrt(np.maximum(means[0] * (1 - means[0]), 0))
    else:
        means = np.array([np.ravel(measure.expect(part.feature)) for measure in measures])
        sd = np.ravel(value_of(Std(part.feature), prior, solution.params))
    lower, upper, _ = bounds_of([Piece(piece.statement, part, piece.count, 1)], solution.params)
    with np.errstate(all="ignore"):
        misses = means - np.clip(means, lower[:, 0], upper[:, 0])
        # A feature that is constant under the prior misses by rounding alone, or without measure.
        constant = sd <= 1e-14 * np.abs(means[0])
        return np.where(constant & np.isclose(means, means - misses, 1e-12, 0), 0, misses / sd)
