"""Short ways to state continuous problems."""

from math import inf

import numpy as np

import mce

LINE, HALF, UNIT = (-inf, inf), (0, inf), (0, 1)
BELL = "exp(-x**2/2)"


def problem(intervals, statements, where=None, **options):
    """A problem in x, or in x and y if there are two intervals."""
    intervals = np.reshape(intervals, (-1, 2))
    variables = [mce.Continuous(name, *ends) for name, ends in zip("xy", intervals)]
    return mce.Problem(mce.Space(*variables, where=where), statements, **options)


def solve(intervals, statements, **options):
    return problem(intervals, statements, **options).solve(method="newton")


def decades(rng, lo=-3, hi=3):
    """A positive number with a uniform logarithm."""
    return float(10 ** rng.uniform(lo, hi))


def signed(rng):
    return float(rng.choice([-1, 1])) * decades(rng)


def assert_density(solution, density, *coordinates, rtol=1e-8):
    np.testing.assert_allclose(solution.pdf(*coordinates), density(*coordinates), rtol=rtol)
