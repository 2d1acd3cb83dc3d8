"""Changes of variable. Each is monotone on its range, under signs that are proved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sympy as sp

from mce.symbolic.algebra import coefficients, normal
from mce.symbolic.facts import Facts, Range
from mce.symbolic.kernels import X
from mce.symbolic.signs import POSITIVE, factored_form

_U = sp.Dummy("u", real=True)
_HALF_LINE, _HALF_TURN = Range(X, sp.S.Zero, sp.oo), Range(X, sp.S.Zero, sp.pi)
_MOST_TURNS = 12


class Integral(NamedTuple):
    """An integral over a range of X, or a sum if the range has a step."""

    integrand: sp.Expr
    range: Range


def _moved(task: Integral, origin: sp.Expr, scale: sp.Expr, onto: Range, sign: int = 1) -> Integral:
    """The task in the variable u of x = origin + sign*scale*u, which runs over `onto`."""
    integrand = task.integrand.xreplace({X: origin + sign * scale * X})
    integrand = _with_plain_angles(integrand) if onto.hi in (sp.pi, 2 * sp.pi) else integrand
    return Integral(integrand if onto.step else integrand * scale, onto)


def placements(task: Integral, facts: Facts) -> Iterator[Integral]:
    """The task shifted and scaled onto supports of the table."""
    r = task.range
    if r.lo == -sp.oo and r.hi == sp.oo:
        yield task
        for centre, width in () if r.step else _quadratics(task.integrand, facts):
            yield _moved(task, centre, width, r)
    elif r.lo.is_infinite or r.hi.is_infinite:
        end, sign = (r.lo, 1) if r.hi.is_infinite else (r.hi, -1)
        if r.step:
            for start in (0, 1):
                onto = Range(X, sp.S(start), sp.oo, 1)
                yield _moved(task, end - sign * r.step * start, sp.S(r.step), onto, sign)
            return
        gaps = [sign * (end - root) for root in _roots(task.integrand)]
        calls = [node for base in _bases(task.integrand) for node in sp.ordered(base.atoms(sp.exp))]
        gaps += [sign / line[0] for node in calls if (line := _line(node.exp))]
        for scale in dict.fromkeys([*(g for g in gaps if facts.signs(g) == {1}), sp.S.One]):
            yield _moved(task, end, scale, _HALF_LINE, sign)
    elif r.step:
        yield _moved(task, r.lo, sp.S(r.step), Range(X, sp.S.Zero, (r.hi - r.lo) / r.step, 1))
    else:
        for end in (sp.S.One, 2 * sp.pi, sp.pi) if task.integrand.has(sp.sin, sp.cos) else (1,):
            yield _moved(task, r.lo, (r.hi - r.lo) / end, r.between(sp.S.Zero, sp.S(end)))


def _bases(e: sp.Expr) -> list[sp.Expr]:
    """What stands under a logarithm, or under a power that expanding does not remove."""
    found = [node.args[0] for node in e.atoms(sp.log)]
    found += [node.base for node in e.atoms(sp.Pow) if not (node.exp.is_Integer and node.exp > 0)]
    return list(sp.ordered({base for base in found if base.has(X)}))


def _line(e: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    terms = coefficients(e, [X])
    return (terms[X], terms.get(1, sp.S.Zero)) if terms.keys() - {1} == {X} else None


def _roots(e: sp.Expr) -> list[sp.Expr]:
    lines = filter(None, map(_line, _bases(e)))
    return list(dict.fromkeys(-offset / slope for slope, offset in lines))


def _quadratics(e: sp.Expr, facts: Facts) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """The centre and width of each base that is a multiple of (x - centre)² + width²."""
    for base in _bases(e):
        terms = coefficients(base, [X])
        if X**2 in terms and terms.keys() <= {1, X, X**2}:
            centre = -terms.get(X, sp.S.Zero) / (2 * terms[X**2])
            square = sp.factor(terms.get(1, 0) / terms[X**2] - centre**2)
            if facts.is_positive(square):
                yield centre, sp.sqrt(square)


def changes(task: Integral, facts: Facts) -> Iterator[list[Integral]]:
    """Lists of integrals that add up to the task, and may be nearer to the table."""
    e, r = task
    if not r.step:
        changed = (_substituted(*each, facts) for each in _substitutions(task, facts))
        yield from ([each] for each in changed if each is not None)
        yield from ([each] for each in _rationalised(task, facts))
        yield from _half_turns(task, facts)
    if r.lo == -sp.oo and r.hi == sp.oo:
        centres = [] if r.step else [centre for centre, _ in _quadratics(e, facts)]
        for centre in dict.fromkeys([*centres, *_centres(e, facts, r), sp.S.Zero]):
            half = Range(X, sp.S.Zero, sp.oo, r.step)
            left = _moved(task, centre - r.step, sp.S.One, half, -1)
            yield [left, _moved(task, centre, sp.S.One, half)]
    elif not r.step and r.lo != 0 and not r.lo.is_infinite:
        if facts.signs(r.lo) == {-1} and (r.hi.is_infinite or facts.signs(r.hi) == {1}):
            left = _moved(task, sp.S.Zero, sp.S.One, r.between(sp.S.Zero, -r.lo), -1)
            yield [left, Integral(e, r.between(sp.S.Zero, r.hi))]
        yield [_moved(task, r.lo, sp.S.One, r.between(sp.S.Zero, r.hi - r.lo))]
    elif not r.step and r.lo.is_infinite:
        yield [_moved(task, r.hi, sp.S.One, _HALF_LINE, -1)]


def _centres(e: sp.Expr, facts: Facts, r: Range) -> Iterator[sp.Expr]:
    """The points about which a polynomial in an exponent has no second-highest term."""
    exponent = sp.Add(*[node.args[0] for node in sp.Mul.make_args(e) if isinstance(node, sp.exp)])
    if not r.step and exponent.is_polynomial(X) and sp.degree(exponent, X) > 2:
        first, second, *rest = sp.Poly(exponent, X).all_coeffs()
        if facts.is_defined(centre := -second / (first * (len(rest) + 1))):
            yield centre


class _Function(NamedTuple):
    """A function that is smooth and one-to-one where `inside` is positive, and its inverse there.

    One with no inverse is substituted only where that leaves nothing else of the variable.
    """

    of: Callable[[sp.Expr], sp.Expr]
    inverse: Any = None
    inside: sp.Expr = sp.S.One


_FUNCTIONS = {
    sp.log: _Function(lambda y: -sp.oo if y == 0 else sp.log(y), sp.exp, X),
    sp.cos: _Function(sp.cos, sp.acos, X * (sp.pi - X)),
    sp.sin: _Function(sp.sin, sp.asin, (sp.pi / 2 - X) * (sp.pi / 2 + X)),
    **{kind: _Function(kind) for kind in (sp.atan, sp.asinh, sp.tanh, sp.erf, sp.asin, sp.atanh)},
}


def _power(c: sp.Expr, sign: int) -> _Function:
    return _Function(lambda y: abs(y**sign) if y in (0, sp.oo) else y**c, lambda u: u ** (1 / c), X)


def _substitutions(task: Integral, facts: Facts) -> Iterator[tuple[Integral, _Function, sp.Expr]]:
    """Functions in the integrand, with their arguments. A mere factor is left to the table."""
    e, r = task
    plain = e.rewrite([sp.sinh, sp.cosh, sp.tanh], sp.exp)
    inner = sp.Tuple(*[arg for factor in sp.Mul.make_args(plain) for arg in factor.args])
    rising: dict[sp.Expr, sp.Expr] = {}
    for node in sp.ordered(inner.atoms(sp.exp)):
        if (line := _line(node.exp)) and (size := facts.magnitude(line[0])):
            rising.setdefault(size, node.exp if size == line[0] else -node.exp)
    for argument in (rate * each for each in rising.values() for rate in (-1, 1, -2)):
        yield Integral(plain, r), _Function(sp.exp, sp.log), argument
    for c in sp.ordered({node.exp for node in inner.atoms(sp.Pow) if node.base == X}):
        if sign := facts.sign(c):
            yield task, _power(c, sign), X
    for kind, function in _FUNCTIONS.items():
        calls = e.atoms(sp.sin, sp.cos) if kind in (sp.sin, sp.cos) else e.atoms(kind)
        yield from ((task, function, each) for each in sp.ordered({f.args[0] for f in calls}))


def _substituted(task: Integral, g: _Function, argument: sp.Expr, facts: Facts) -> Integral | None:
    """The task in u = g(argument), if the argument is linear and g is monotone on its values."""
    e, r = task
    if not ((line := _line(argument)) and (sign := facts.sign(line[0]))):
        return None
    slope, offset = line
    ends = [sign * v if v.is_infinite else sp.expand(slope * v + offset) for v in (r.lo, r.hi)]
    along, images = facts.given(r.between(*ends[::sign])), [g.of(end) for end in ends]
    rate = 1 / sp.cosh(X) ** 2 if g.of is sp.tanh else g.of(X).diff(X)
    if along.signs(g.inside) != POSITIVE or not (turn := along.sign(rate)):
        return None
    if not all(end in (sp.oo, -sp.oo) or facts.is_defined(end) for end in images):
        return None
    e = e.xreplace({argument: _U}).xreplace({X: (X - offset) / slope, _U: X})
    e = (e / (sign * slope * turn * rate)).xreplace({g.of(X): _U})
    e = e.xreplace({X: g.inverse(_U)}) if g.inverse else sp.powsimp(normal(e, along, [X]))
    e, onto = _with_plain_angles(e), r.between(*images[:: sign * turn])
    return None if e.has(X) else Integral(e.xreplace({_U: X}), onto)


def _half_turns(task: Integral, facts: Facts) -> Iterator[list[Integral]]:
    """A range of several half turns of an angle, as that many integrals over (0, π)."""
    e, r = task
    for angle in sp.ordered({node.args[0] for node in e.atoms(sp.sin, sp.cos)}):
        if (line := _line(angle)) and not (r.lo.is_infinite or r.hi.is_infinite):
            turns = [sp.cancel(angle.xreplace({X: end}) / sp.pi) for end in (r.lo, r.hi)]
            if all(each.is_Integer for each in turns) and 0 < turns[1] - turns[0] <= _MOST_TURNS:
                parts = [
                    _moved(task, (turn * sp.pi - line[1]) / line[0], 1 / line[0], _HALF_TURN)
                    for turn in range(*turns)
                ]
                if parts != [task]:
                    yield parts


def _with_plain_angles(e: sp.Expr) -> sp.Expr:
    """Sines and cosines of sums and multiples, in terms of those of single angles."""
    return e.replace(
        lambda n: isinstance(n, sp.sin | sp.cos),
        lambda n: sp.expand_trig(n.func(sp.expand(n.args[0]))),
    )


def _rationalised(task: Integral, facts: Facts) -> Iterator[Integral]:
    """Maps from the half-line that make sines, a root of 1 + x², or the odds rational."""
    e, r = task
    maps = []
    if r == _HALF_TURN:
        trig = {sp.cos(X): (1 - _U**2) / (1 + _U**2), sp.sin(X): 2 * _U / (1 + _U**2)}
        if not (rest := e.xreplace(trig) * 2 / (1 + _U**2)).has(X):
            yield Integral(rest.xreplace({_U: X}), _HALF_LINE)
    elif (r.lo, r.hi) == (0, 1) and {sp.log(X), sp.log(1 - X)} <= e.atoms(sp.log):
        maps = [X / (1 + X)]
    elif (r.lo, r.hi) == (-sp.oo, sp.oo) and any(not p.exp.is_Integer for p in e.atoms(sp.Pow)):
        maps = [centre + width * (X - 1 / X) / 2 for centre, width in _quadratics(e, facts)]
    yield from (Integral(e.xreplace({X: x}) * factored_form(x.diff(X)), _HALF_LINE) for x in maps)
