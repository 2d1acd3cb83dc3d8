"""A distribution on a finite space, and what can be asked of it."""

from __future__ import annotations

from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.errors import InputError
from mce.extras import require
from mce.language.evaluation.labels import LabelIndex
from mce.language.expression.literals import is_exact_integers, is_missing, plain_array
from mce.language.statements.margins import Marginal
from mce.language.text.resolving import as_event
from mce.program.arrays import Array
from mce.results.solution import draw_count
from mce.spaces import Sample, Space
from mce.spaces.measure import FiniteMeasure, log_of, normalised_logs, read_only
from mce.spaces.priors import weighted

_MISSING = -2


class Distribution:
    """Masses `p` in the shape of a finite space, with 0 outside its `where`."""

    _noise = 0.0  # a probability below this is the solver's error

    def __init__(
        self, space: Space | Sample, log_p: Array, params: Params, total: float | None = None
    ) -> None:
        self.space, self.params, self._total = space, params, total
        self._p = np.exp(log_p)
        self._logs: Array | None = log_p  # None if they are just the logarithms of `p`

    def __repr__(self) -> str:
        return f"Distribution on {self.space!r} with p =\n{self.p}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.p, dtype=dtype, copy=copy)

    @property
    def p(self) -> Array:
        """The masses, which cannot be changed in place. `p.copy()` and `weights()` can."""
        return read_only(self._p)

    @property
    def log_p(self) -> Array:
        """The logarithms of the masses: finite also where a mass is too small for a float."""
        return log_of(self._p) if self._logs is None else read_only(self._logs)

    @cached_property
    def _ground(self) -> Ground:
        return Ground(self.space, self.params)

    def _measure(self) -> FiniteMeasure:
        measure = self._ground.measure(self._p, self._total, lambda: self.log_p)
        measure.require_unchanged()
        measure.noise = self._noise
        return measure

    def evaluate(self, statistic: Any) -> Any:
        """The value of a statistic under this distribution.

        Parameters
        ----------
        statistic
            A statistic or its text, such as ``"E(x, given=x > 3)"``.

        Returns
        -------
        A float, or an array for a vector or a table. A table of a sample's columns is a dict by
        label. A mean given an event of probability 0 is nan.

        Raises
        ------
        InputError
            If the statistic names an unknown variable or meets a missing value, or if a sample's
            data has been changed in place.

        Examples
        --------
        >>> die = mce.Problem(mce.Discrete("x", range(1, 7)), ["E(x) == 4.5"]).solve()
        >>> round(die.evaluate("P(x >= 5)"), 4)
        0.5873
        """
        return self._measure().value(statistic)

    @cached_property
    def entropy(self) -> float:
        """−Σ p log p, in nats."""
        p = self.p[self.p > 0]
        return float(0.0 - p @ np.log(p))

    def marginal(self, *variables: Any) -> Any:
        """The table of probabilities of some variables, as in ``marginal("sex", "region")``.

        Parameters
        ----------
        *variables
            Variables or their names.

        Returns
        -------
        An array with an axis for each variable, or for a sample's columns a dict by label.

        Raises
        ------
        InputError
            If a variable is unknown or listed twice.
        """
        return self.evaluate(Marginal(*variables))

    def marginal_frame(self, *variables: Any) -> Any:
        """The same table as a pandas Series, indexed by the variables' values."""
        pandas = require("pandas", "frames", "A table as a data frame")
        names = Marginal(*variables).names
        self.space.require_unchanged(names)
        table = self._measure().table(names)
        levels = [self._ground.scope.levels(name)[0] for name in names]
        index = pandas.MultiIndex.from_product(levels, names=names)
        index = index if len(names) > 1 else index.get_level_values(0)
        return pandas.Series(table.ravel(), index, name="probability")

    def given(self, evidence: Any) -> Distribution:
        """The distribution conditional on an event, however rare, as in ``given("x > 3")``.

        Parameters
        ----------
        evidence
            An event or its text.

        Returns
        -------
        A distribution on the same space. Its Counts are those of that part.

        Raises
        ------
        InputError
            If the event has probability 0.
        """
        event, ground = as_event(evidence, self.space.names), self._ground
        measure = self._measure()
        measure.require_unchanged(event.names)
        measure.require_resolved(event)
        inside = ground.spread_out(ground.flat(ground.values(event))) > 0
        logs = np.where(inside, self.log_p, -np.inf)
        if logs.max() == -np.inf:
            raise InputError(f"The evidence {event} has probability 0, so nothing is given it.")
        mass = float(self._p[inside].sum())
        total = self._total and self._total * mass
        conditional = Distribution(self.space, normalised_logs(logs), self.params, total)
        conditional._noise = self._noise and self._noise / mass
        return conditional

    def pdf(self, *coordinates: Any) -> Any:
        """The mass at some values of the variables, as in ``pdf([1, 2], "heads")``.

        Parameters
        ----------
        *coordinates
            A value or an array for each variable, in declared order. Arrays broadcast.

        Returns
        -------
        A float or an array: 0 at values that the variables do not take, and nan at missing ones.

        Raises
        ------
        InputError
            On a sample, whose outcomes are rows, or if the number of coordinates is wrong.
        """
        space = self.space
        if not isinstance(space, Space):
            raise InputError("A sample's outcomes are rows, not points. Use .p or .weights().")
        if len(coordinates) != len(space.names):
            raise InputError(f"pdf takes one value for each of {', '.join(space.names)}.")
        cell = np.broadcast_arrays(*map(partial(_positions, space), space.names, coordinates))
        least = np.min(cell, axis=0)
        masses = np.where(least < 0, 0.0, self._p[tuple(np.maximum(cell, 0))])
        masses[least == _MISSING] = np.nan
        return masses if masses.ndim else float(masses)

    def sample(self, n: int, rng: Any = None) -> Array:
        """Independent draws, as in ``sample(1000, rng=0)``.

        Parameters
        ----------
        n
            How many.
        rng
            A seed or a NumPy generator.

        Returns
        -------
        Values of one variable, rows of values of several, or a sample's row numbers.

        Raises
        ------
        InputError
            If `n` is not a whole number, or is past the limit.
        """
        p = self.p.ravel()
        drawn = np.random.default_rng(rng).choice(len(p), size=draw_count(n), p=p / p.sum())
        return outcome_values(self.space, drawn)

    def weights(self, total: float | None = None) -> Any:
        """The masses scaled to a total, as in ``frame["w"] = solution.weights(len(frame))``.

        Parameters
        ----------
        total
            What they add up to: by default the total of the Counts, or else 1.

        Returns
        -------
        A new array, or for a data frame a column of its kind, aligned with its rows.

        Raises
        ------
        InputError
            If the total is not positive, or if a sample's data has been changed in place.
        """
        weights = self.p * self._total_of_weights(total)
        if not isinstance(self.space, Sample):
            return weights
        self.space.table.require_unchanged()
        return self.space.table.align(weights, "weight")

    def _total_of_weights(self, total: float | None) -> float:
        if total is not None and not (isinstance(total, Real) and 0 < total < np.inf):
            raise InputError(f"The total of the weights must be a positive number, not {total}.")
        return total or self._total or 1.0

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, 1/Σp²."""
        return float(1 / np.vdot(self.p, self.p))

    def largest_weights(self, count: int = 5, total: float | None = None) -> dict[str, float]:
        """The heaviest outcomes, in words, with their weights."""
        if not (isinstance(count, int | np.integer) and count > 0):
            raise InputError(f"Ask for a positive whole number of weights, not {count!r}.")
        weights = self.p.ravel() * self._total_of_weights(total)
        rank = max(len(weights) - count, 0)
        heavy = np.flatnonzero(weights >= np.partition(weights, rank)[rank])
        order = heavy[np.argsort(-weights[heavy], kind="stable")[:count]]
        return {self.space.describe(outcome): float(weights[outcome]) for outcome in order}


def _positions(space: Space, name: str, values: Any) -> Array:
    """Where values stand among a variable's: -1 if it does not take one, or else _MISSING."""
    index, values = LabelIndex(name, space.levels(name)[0]), plain_array(values)
    is_time = getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m")
    array = np.asarray(values, dtype=None if is_time else object)
    found = [_MISSING if is_missing(value) else index.find(value) for value in array.flat]
    return np.array(found, dtype=int).reshape(array.shape)


def prior_measure(model: Model, params: Params) -> FiniteMeasure:
    """The normalised prior, whose Counts have the problem's total."""
    measure = weighted(model.space, model.prior, params)
    measure.total = model.total
    return measure


def outcome_values(space: Space | Sample, outcomes: Array) -> Array:
    """Outcomes, given by flat position, as values, rows of values, or a sample's row numbers."""
    if not isinstance(space, Space):
        return outcomes
    cell = np.unravel_index(outcomes, space.shape)
    columns = [variable.values[index] for variable, index in zip(space.variables, cell)]
    if len(columns) == 1:
        return columns[0]
    mixed = any(column.dtype.kind not in "biuf" or is_exact_integers(column) for column in columns)
    return np.stack([column.astype(object) if mixed else column for column in columns], axis=-1)
