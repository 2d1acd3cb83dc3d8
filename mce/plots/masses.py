"""Distributions on a finite space, reduced to few enough numbers to draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.compiling.operators import Ground
from mce.distances import matched_masses
from mce.errors import InputError
from mce.finite.distribution import Distribution
from mce.language.expression.nodes import Expression, Variable
from mce.language.text.resolving import parse_expression
from mce.plots.views import Scale, View, Window, widened
from mce.program.arrays import Array
from mce.results.solution import Solution
from mce.spaces import Sample
from mce.spaces.priors import values_on

_CATEGORIES = 30
_POINTS = 250
_BINS = 40


def as_feature(thing: Any, names: Sequence[str]) -> Expression:
    """A variable's name, whatever its spelling, or any scalar expression."""
    if isinstance(thing, str) and thing in names:
        return Variable(thing)
    feature = parse_expression(thing, names)
    if feature.width is not None or not feature.names:
        raise InputError(f"Choose a variable or one expression in the variables, not {feature}.")
    return feature


class Masses:
    """A finite solution, its prior and the other layers, on the outcomes that a sample keeps."""

    def __init__(self, solution: Any, others: Sequence[Any]) -> None:
        self.ground = ground = Ground(solution.space, solution.params)
        layers = [solution.p, *(self._read(solution, each) for each in others)]
        self.layers = [ground.measure(masses).p for masses in layers]
        self.prior = ground.measure(solution.prior).p

    def _read(self, solution: Any, layer: Any) -> Array:
        space = self.ground.space
        if isinstance(layer, Distribution) and layer.space.size == space.size:
            return matched_masses(solution, layer)[1].reshape(space.shape)
        if isinstance(layer, Distribution | Solution):
            raise InputError(f"{layer.space!r} does not list the solution's outcomes.")
        return self.ground.spread_out(values_on(space, layer, self.ground.params, "claim"))

    def view(self, features: Sequence[Expression], windows: Sequence[Window | None]) -> View:
        scales, codes = zip(*map(self._scale, features, windows))
        shape = [len(scale.positions) for scale in scales]
        tables = [_tally(masses, codes, shape) for masses in [self.prior, *self.layers]]
        if self.ground.mask is not None and len(scales) == 2:
            kept = self.ground.measure(self.ground.mask.reshape(self.ground.space.shape)).p
            outside = _tally(kept, codes, shape) == 0
            tables = [np.where(outside, np.nan, table) for table in tables]
        binned = any(scale.kind == "bins" for scale in scales)
        if binned:
            size = math.prod(np.ix_(*[np.diff(scale.edges) for scale in scales]))
            tables = [table / size for table in tables]
        return View(list(scales), "density" if binned else "probability", tables[1:], tables[0])

    def _scale(self, feature: Expression, window: Window | None) -> tuple[Scale, Array]:
        """A scale, and the outcomes' places on it before broadcasting; -1 is off the scale."""
        scope = self.ground.scope
        title = feature.detail if feature.op == "variable" else str(feature)
        if feature.op == "variable" and (labels := scope.labels(title)) is not None:
            return self._labelled(title, scope.column(title).astype(np.intp), labels)
        values = np.asarray(self.ground.values(feature), dtype=float)
        levels, codes = np.unique(values, return_inverse=True)
        finite = np.isfinite(levels)
        places = np.where(finite, finite.cumsum() - 1, -1)
        levels, codes = levels[finite], places[codes.reshape(values.shape)]
        if not len(levels):
            raise InputError(f"{feature} has no finite value to draw.")
        if len(levels) == 1 or (len(levels) <= _CATEGORIES and window is None):
            return Scale.of_numerals(title, levels), codes
        listed = feature.op == "variable" and not isinstance(scope, Sample)
        if window is None and not (listed and len(levels) <= _POINTS):
            window = self._bulk(levels, codes)
        scale = _numeric(title, levels, window or (levels[0], levels[-1]), listed)
        places = np.searchsorted(scale.edges, levels, "right") - 1
        places[places == len(scale.positions)] = -1
        return scale, np.where(codes < 0, -1, places[codes])

    def _labelled(self, title: str, codes: Array, labels: Sequence[Any]) -> tuple[Scale, Array]:
        if len(labels) <= _CATEGORIES:
            return Scale.of_categories(title, list(map(str, labels))), codes
        mass = _tally(self.layers[0], [codes], [len(labels)])
        heaviest = np.argsort(-mass, kind="stable")[:_CATEGORIES]
        places = np.full(len(labels), -1)
        places[heaviest] = range(_CATEGORIES)
        title = f"{title} (the likeliest {_CATEGORIES} of {len(labels):,})"
        return Scale.of_categories(title, [str(labels[at]) for at in heaviest]), places[codes]

    def _bulk(self, levels: Array, codes: Array) -> Window:
        """Where nearly all the solution lies, with as much of the prior as fits beside it."""
        ends = []
        for masses in (self.layers[0], self.prior):
            cdf = _tally(masses, [codes], [len(levels)]).cumsum()
            ends.append(levels[np.searchsorted(cdf, cdf[-1] * np.array([1e-3, 1 - 1e-3]))])
        return widened(*ends)


def _numeric(title: str, levels: Array, window: Window, listed: bool) -> Scale:
    """The values in the window as points, or if they are many as bins."""
    first, last = np.searchsorted(levels, window[0]), np.searchsorted(levels, window[1], "right")
    if first == last:
        raise InputError(f"{title} takes no value from {window[0]:g} to {window[1]:g}.")
    borders = Scale.of_points(title, levels).edges[first : last + 1]
    if listed and last - first <= _POINTS:
        return Scale(title, "points", levels[first:last], borders)
    aims = np.linspace(levels[first], levels[last - 1], (_POINTS if listed else _BINS) + 1)
    chosen = np.r_[0, np.searchsorted(borders, aims[1:-1]), -1]
    return Scale.between(title, "bins", np.unique(borders[chosen]))


def _tally(masses: Array, codes: Sequence[Array], shape: Sequence[int]) -> Array:
    """The table of mass by place on each scale."""
    cells = np.ravel_multi_index([each + 1 for each in codes], [count + 1 for count in shape])
    masses = masses.sum(axis=tuple(np.flatnonzero(np.equal(cells.shape, 1))))
    table = np.bincount(cells.ravel(), masses.ravel(), math.prod(count + 1 for count in shape))
    return table.reshape([count + 1 for count in shape])[(slice(1, None),) * len(shape)]
