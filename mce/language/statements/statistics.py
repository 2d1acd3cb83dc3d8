"""The statistics of the language: numbers that describe a distribution."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import (
    Expression,
    as_expression,
)
from mce.language.expression.printing import value_text
from mce.language.statements.amounts import (
    as_amount,
)
from mce.language.statements.combinations import (
    Functional,
    require_event,
)
from mce.language.usage_errors import brief


def E(f: Any, given: Any = None) -> Functional:
    """Σ p f: the mean of an expression.

    Parameters
    ----------
    f
        An expression or its text, or a list of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> E("x**2", given="x > 3") == 20
    E(x**2, given=x > 3) == 20
    """
    return Functional("E", (as_expression(f),), given)


def Total(f: Any) -> Functional:
    """The total of the problem's `Counts` times E(f).

    Parameters
    ----------
    f
        An expression or its text, or a list of them.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        When it is used in a problem that has no `Counts` equality.

    Examples
    --------
    >>> Total("income") == 320_000
    Total(income) == 320000
    """
    return Functional("Total", (as_expression(f),))


def P(event: Any, given: Any = None) -> Functional:
    """The probability of an event.

    Parameters
    ----------
    event
        An event or its text. A comparison with a list is an event for each value.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If either argument is not an event.

    Examples
    --------
    >>> P("x > 3").between(0.2, 0.4)
    P(x > 3).between(0.2, 0.4)
    """
    return Functional("P", (require_event(event, "P"),), given)


def Var(f: Any, given: Any = None) -> Functional:
    """E((f - E(f))**2), the population variance.

    Parameters
    ----------
    f
        An expression or its text, or a list of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> Var("x") <= 2
    Var(x) <= 2
    """
    return Functional("Var", (as_expression(f),), given)


def Std(f: Any, given: Any = None) -> Functional:
    """sqrt(Var(f)), the standard deviation.

    Parameters
    ----------
    f
        An expression or its text, or a list of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> Std("x") == 1.5
    Std(x) == 1.5
    """
    return Functional("Std", (as_expression(f),), given)


def Cov(f: Any, g: Any, given: Any = None) -> Functional:
    """E((f - E(f)) (g - E(g))). A statement needs both means pinned.

    Parameters
    ----------
    f, g
        Expressions or their text, or lists of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> Cov("x", "y") >= 0
    Cov(x, y) >= 0
    """
    return Functional("Cov", (as_expression(f), as_expression(g)), given)


def Corr(f: Any, g: Any, given: Any = None) -> Functional:
    """Cov(f, g) / (Std(f) Std(g)). A statement needs the means and variances pinned.

    Parameters
    ----------
    f, g
        Expressions or their text, or lists of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> Corr("x", "y") == 0.6
    Corr(x, y) == 0.6
    """
    return Functional("Corr", (as_expression(f), as_expression(g)), given)


def Skew(f: Any, given: Any = None) -> Functional:
    """E((f - E(f))**3) / Std(f)**3. A statement needs the mean and variance pinned.

    Parameters
    ----------
    f
        An expression or its text, or a list of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> Skew("x") == -0.5
    Skew(x) == -0.5
    """
    return Functional("Skew", (as_expression(f),), given)


def Kurt(f: Any, given: Any = None) -> Functional:
    """E((f - E(f))**4) / Var(f)**2, which is 3 for a normal. It needs what `Skew` does.

    Parameters
    ----------
    f
        An expression or its text, or a list of them.
    given
        An event to condition on.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If text cannot be read, or `given` is not one event.

    Examples
    --------
    >>> Kurt("x") <= 4
    Kurt(x) <= 4
    """
    return Functional("Kurt", (as_expression(f),), given)


def Quantile(f: Any, level: Any) -> Functional:
    """The least value of f whose CDF reaches the level.

    Parameters
    ----------
    f
        An expression or its text, or a list of them.
    level
        A number from 0 to 1, or several.

    Returns
    -------
    A statistic, to compare with a target or to pass to `evaluate`.

    Raises
    ------
    InputError
        If a level lies outside that range.

    Examples
    --------
    >>> Quantile("x", 0.5) == 10
    Quantile(x, 0.5) == 10
    """
    feature, level = as_expression(f), as_amount(level)
    if not isinstance(level, Expression) and not np.all((level >= 0) & (level <= 1)):
        raise InputError(
            f"A quantile's level lies between 0 and 1, so it cannot be "
            f"{brief(value_text(level))}. For the median write Quantile(x, 0.5)."
        )
    return Functional("Quantile", (feature,), None, level)
