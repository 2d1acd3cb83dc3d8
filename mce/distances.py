"""How far apart distributions on one finite space are."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.labels import identity
from mce.language.expression.literals import as_floats, is_labelled
from mce.language.statements.tabulated import Tabulated, axis_names, cells_by_label
from mce.program.arrays import Array
from mce.spaces import Space
from mce.spaces.labelled import by_position, paired_variables, reordered
from mce.spaces.measure import TINY_MASS, log_of


def kl_divergence(p: Any, q: Any) -> Any:
    """KL(p‖q) = Σ p log(p/q), in nats. Swap the arguments for the other direction.

    Parameters
    ----------
    p, q
        Solutions, sweeps, tables by label, or arrays of masses. Outcomes are matched by label,
        and rows by index. An array's last axis holds the outcomes, and any others are a batch.

    Returns
    -------
    A float, or an array with one for each member of a sweep or a batch.

    Raises
    ------
    InputError
        If the outcomes differ, or the masses are negative, missing or do not sum to 1.

    Examples
    --------
    >>> round(float(mce.kl_divergence([0.5, 0.5], [0.2, 0.8])), 4)
    0.2231
    """
    from scipy.special import rel_entr

    first, second = matched_masses(p, q)
    terms, tiny = rel_entr(first, second), second < TINY_MASS
    if tiny.any():  # a solution knows the logarithms of masses that are 0 as floats
        space = _common_space(p, q)
        log_p, log_q = _logs(p, first, space), _logs(q, second, space)
        with np.errstate(invalid="ignore"):
            by_logs = np.where(log_q == -np.inf, np.inf, first * (log_p - log_q))
        terms = np.where(tiny & (log_p > -np.inf), by_logs, terms)
    return terms.sum(axis=-1)


def total_deviation(p: Any, q: Any) -> Any:
    """Σ |p − q|, the L1 distance. It takes, gives and refuses what `kl_divergence` does.

    Examples
    --------
    >>> float(mce.total_deviation([0.5, 0.5], [0.25, 0.75]))
    0.5
    """
    return np.abs(np.subtract(*matched_masses(p, q))).sum(axis=-1)


def total_variation(p: Any, q: Any) -> Any:
    """Half of Σ |p − q|: the most that the probability of an event differs.

    It takes, gives and refuses what `kl_divergence` does.

    Examples
    --------
    >>> float(mce.total_variation({"a": 0.5, "b": 0.5}, {"b": 0.75, "a": 0.25}))
    0.25
    """
    return total_deviation(p, q) / 2


def euclidean_distance(p: Any, q: Any) -> Any:
    """The square root of Σ (p − q)². It takes, gives and refuses what `kl_divergence` does.

    Examples
    --------
    >>> round(float(mce.euclidean_distance([1, 0], [0, 1])), 4)
    1.4142
    """
    return np.linalg.norm(np.subtract(*matched_masses(p, q)), axis=-1)


def _have_same_values(one: Any, other: Any) -> bool:
    if not (isinstance(one, Space) and isinstance(other, Space)):
        return bool(one.size == other.size)
    # Variables of one name are compared when they are matched, which allows for rounding.
    return len(one.names) == len(other.names) and all(
        name == partner or set(one.levels(name)[0]) == set(other.levels(partner)[0])
        for name, partner in zip(one.names, paired_variables(one, other))
    )


def _common_space(*distributions: Any) -> Any:
    spaces = [
        each.space for each in distributions if not is_labelled(each) and hasattr(each, "space")
    ]
    if any(space.is_continuous for space in spaces):
        raise InputError(
            "These distances are for finite spaces. With an Integer or a Continuous variable, "
            "problem.check(other) reports the total variation from the solution."
        )
    if len(spaces) == 2 and not _have_same_values(*spaces):
        raise InputError(f"{spaces[0]!r} and {spaces[1]!r} do not list the same outcomes.")
    return spaces[0] if spaces else None


def matched_masses(p: Any, q: Any) -> tuple[Array, Array]:
    """Both as arrays that broadcast, with the outcomes flat on the last axis."""
    space = _common_space(p, q)
    if is_labelled(p) and is_labelled(q):
        p, q = _by_common_labels(p, q)
    first, second = _checked(p, space), _checked(q, space)
    try:
        np.broadcast_shapes(first.shape[:-1], second.shape[:-1])
        matched = first.shape[-1] == second.shape[-1]
    except ValueError:
        matched = False
    if not matched:
        raise InputError(f"Masses of shapes {first.shape} and {second.shape} cannot be compared.")
    return first, second


def _by_common_labels(p: Any, q: Any) -> tuple[Any, Any]:
    """The entries of two tables in one order. Only a computed table may leave out its zeros."""
    axes = [getattr(each, "axes", []) for each in (p, q)]
    if 0 < len(axes[0]) == len(axes[1]) and all(a.identical(b) for a, b in zip(*axes)):
        return p.to_numpy(), q.to_numpy()
    names = axis_names(p)
    tables = (cells_by_label(each, names, "a table") or {} for each in (p, q))
    first, second = ({tuple(map(identity, key)): each[key] for key in each} for each in tables)
    labels = list(first | second)
    for table, cells in ((p, first), (q, second)):
        if len(cells) < len(labels) and not isinstance(table, Tabulated):
            lacking = ", ".join(map(repr, next(key for key in labels if key not in cells)))
            raise InputError(f"The two tables do not list the same labels: one lacks {lacking}.")
    return [first.get(label, 0) for label in labels], [second.get(label, 0) for label in labels]


def _flat(values: Array, space: Any) -> Array:
    shape = () if space is None else space.shape
    if len(shape) > 1 and values.shape[-len(shape) :] == shape:
        return values.reshape(*values.shape[: -len(shape)], -1)
    return values


def _logs(distribution: Any, masses: Array, space: Any) -> Array:
    if is_labelled(distribution) or not hasattr(distribution, "log_p"):
        return log_of(masses)
    return _flat(reordered(space, distribution.space, distribution.log_p, "other"), space)


def _checked(distribution: Any, space: Any) -> Array:
    try:
        ordered = distribution
        if space is not None:
            ordered = by_position(space, distribution, "other distribution", absent=0.0)
        masses = _flat(np.atleast_1d(as_floats(ordered)), space)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            "A distance is between solutions, sweeps, tables by label or arrays of masses; "
            f"this {type(distribution).__name__} is none of those."
        ) from None
    # A sweep's members without a solution are nan throughout, and stay so.
    missing = np.isnan(masses)
    if missing.any() and (masses.ndim == 1 or (missing.any(axis=-1) != missing.all(axis=-1)).any()):
        raise InputError("A mass is missing: it is masked or nan. Give every outcome one.")
    if (masses < 0).any() or (np.abs(masses.sum(axis=-1) - 1) > 1e-6).any():
        raise InputError(
            "Masses must not be negative, and must sum to 1 along the last axis. "
            "Normalise them, and flatten a joint table."
        )
    return masses
