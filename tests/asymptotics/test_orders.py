"""Leading orders and convergence, against textbook results."""

from math import e, exp, inf, isnan, pi, sqrt

import numpy as np
import pytest

import mce
from mce.asymptotics import ACROSS, T, converges, leading_order, tail, towards
from mce.language.text.resolving import parse_expression

FAR, LEFT, ZERO = tail("x"), tail("x", -1), towards("x", 0)


def read(text):
    return parse_expression(text, ("x", "y"))


@pytest.mark.parametrize(
    ("text", "path", "limit"),
    [
        ("(1 + 1/x)**x", FAR, e),
        ("sqrt(x**2 + x) - x", FAR, 0.5),
        ("sqrt(x**2 + x) + x", LEFT, -0.5),
        ("(x - sin(x))/x**3", ZERO, 1 / 6),
        ("(1 - cos(x))/tanh(x)**2", ZERO, 0.5),
        ("x**x", ZERO, 1),
        ("x*(exp(1/x + exp(-x)) - 1)", FAR, 1),
        ("exp(x)*(exp(1/x - exp(-x)) - 1 - 1/x)", FAR, inf),
        ("log(1 + exp(x)) - x + 2", FAR, 2),
        ("factorial(x)*exp(x)/x**(x + 1/2)", FAR, sqrt(2 * pi)),
        ("gamma(x + 1/2)/gamma(x)/sqrt(x)", FAR, 1),
        ("x*gamma(x)", ZERO, 1),
        ("(1 - erf(x))*x*exp(x**2)", FAR, 1 / sqrt(pi)),
        ("sin(x)/(pi - x)", towards("x", pi, -1), 1),
        ("log(10*x - 2)/(x - 0.3)", towards("x", 0.3), 10),
        ("maximum(x - 3, 0) - maximum(x - 5, 0)", FAR, 2),
        ("(x > 5)*x + abs(x)/x", LEFT, -1),
        ("(x > 0)*log(x)", LEFT, 0),
        ("sin(x)/x", FAR, 0),
        ("x*(2 + cos(x))", LEFT, -inf),
        ("(x + x % 7)/x", FAR, 1),
        ("floor(x)/x + atan(x)", FAR, 1 + pi / 2),
        ("log(x)**50/exp(sqrt(log(x)))", FAR, 0),
        ("(exp(-x**2) + exp(-(x - 1e4)**2))*exp(x**2)", FAR, inf),
        ("(exp(-x**2) + exp(-(x - 1e4)**2))*exp(x**2 + 1)", LEFT, exp(1)),
        ("x*y + log(x + y)/log(x)", {"x": T, "y": 2 / T}, 3),
    ],
)
def test_limits(text, path, limit):
    assert leading_order(read(text), path).limit == pytest.approx(limit, rel=1e-12)


def test_the_parts_of_an_order():
    order = leading_order(read("-3*exp(-x)*(1 + x)**2.5/log(x**2)"), FAR)
    assert order == (-1, -1, 2.5, 0)
    rest = leading_order(read("-3*exp(-x)*(1 + x)**2.5/log(x**2)*exp(x)*log(x)/x**2.5"), FAR)
    assert rest.limit == pytest.approx(-1.5)


def test_an_oscillation_has_a_bound_but_no_sign():
    order = leading_order(read("x**2*sin(x) + x"), FAR)
    assert (order.sign, order.power) == (None, 2) and isnan(order.limit)


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ("x**-1.00001", FAR, True),
        ("1/(1 + x)", FAR, False),
        ("x**-0.99999", ZERO, True),
        ("1/(1 - x**2)", towards("x", 1, -1), False),
        ("1/(x*(1 + log(x))**1.1)", FAR, True),
        ("1/(x*log(x))", FAR, False),
        ("1/(x*log(x)*log(log(x)))", FAR, False),
        ("1/(x*log(x)*log(log(x))**2)", FAR, True),
        ("exp(-50*log(1 + x)**0.9)", FAR, False),
        ("exp(-sqrt(log(x)))/x", FAR, True),
        ("exp(1e-9*x - x**0.999)", FAR, False),
        ("exp(x)/(1 + x)**2*exp(-x)", FAR, True),
        ("exp(1e-30*x**3 - x**2)", LEFT, True),
        ("exp(1e-30*x**3 - x**2)", FAR, False),
        ("exp((x - 2e4)/15 - exp((x - 2e4)/15))", FAR, True),
        ("(1 + exp(x - exp(x - 2000)))/x**2", FAR, True),
        ("200**x/factorial(x)", FAR, True),
        ("cos(x)/(1 + x**2)", FAR, True),
        ("exp(5*cos(x))/x", FAR, False),
        ("(x < 3)*exp(x)", FAR, True),
        ("sin(x)/x", FAR, None),
        ("exp(x*sin(x))", FAR, None),
        ("1/(x**2*sin(x))", FAR, None),
        ("1/(sqrt(1 + x**2) - x)/x**3", FAR, True),
    ],
)
def test_convergence(text, path, expected):
    assert converges(read(text), path) is expected


@pytest.mark.parametrize("miss", [-3e-11, 3e-11])
def test_an_exponent_within_its_error_of_the_threshold_is_on_it(miss):
    pareto = f"x*exp({-2 + miss}*log(1 + x))"
    assert converges(read(pareto), FAR, error=1e-10) is False
    assert converges(read(f"{pareto}/log(x)**2"), FAR, error=1e-10) is True
    assert converges(read(pareto), FAR) is (miss < 0)


def test_a_sector_of_the_plane():
    sector = {"x": T, "y": T * (1 + ACROSS / 2)}
    assert converges(read("(1 + x + y)**-2.1"), sector, jacobian=T) is True
    assert converges(read("(1 + x + y)**-2"), sector, jacobian=T) is False
    assert converges(read("exp(-(x - y)**2)"), sector, jacobian=T) is None


def test_a_function_of_the_user_is_unknown_unless_something_bounds_it():
    x = mce.Continuous("x")
    hidden = mce.apply(np.square, x)
    assert leading_order(hidden, FAR) is None and converges(mce.exp(-hidden), FAR) is None
    assert converges(mce.cos(hidden) / x**2, FAR) is True


@pytest.mark.parametrize("seed", range(20))
def test_the_leading_term_matches_the_values_far_out(seed):
    a, b, c = np.random.default_rng(seed).uniform(0.5, 3, 3).tolist()

    def function(x):
        return ((x + a) ** b - x**b) * np.log(1 + c / x) / np.tanh(a / np.sqrt(x + c))

    x = mce.Continuous("x")
    power = leading_order(function(x), FAR).power
    assert leading_order(function(x) / x**power, FAR).limit * 1e7**power == pytest.approx(
        function(1e7), rel=1e-5
    )
