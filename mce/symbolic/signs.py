"""Which signs an expression can take, for all values of its symbols.

Each symbol is positive or merely real. Every rule is a theorem, so the answer may hold signs that
never occur but omits none. None means that the expression is not known to be real and finite.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, reduce

import sympy as sp
from sympy.core.evalf import PrecisionExhausted

from mce.symbolic.functions import Indicator, zeta_derivative

Signs = frozenset[int]
NEGATIVE, ZERO, POSITIVE = frozenset({-1}), frozenset({0}), frozenset({1})
NOT_NEGATIVE, NOT_POSITIVE, NOT_ZERO = ZERO | POSITIVE, ZERO | NEGATIVE, NEGATIVE | POSITIVE
ANY = NOT_ZERO | ZERO

# How many times a sum may be restated, by logarithms or a derivative, on the way to its sign.
_DEPTH = 3
# A sum with more operations than this is only factored.
_LARGEST_RESTATED = 80
_LARGEST_POWER = 20
# Factoring works modulo primes as large as the coefficients.
_LARGEST_FACTORED = 10**150
_MOST_DIGITS = 150
_PROBES = (0.07, 0.6, 1.7, 9.0, 0.3)

_ODD_INCREASING = (sp.sinh, sp.tanh, sp.atan, sp.asinh, sp.erf)
_DEFINED_EVERYWHERE = (sp.exp, sp.cosh, sp.erfc, sp.sin, sp.cos, *_ODD_INCREASING)
_BOUNDS = {sp.sin: 1, sp.cos: 1, sp.tanh: 1, sp.erf: 1, sp.atan: sp.pi / 2}
_JUMPS = (Indicator, sp.floor, sp.Mod, sp.sign, sp.Abs, sp.Max, sp.Min)


def within(found: Signs | None, allowed: Signs) -> bool:
    return found is not None and found <= allowed


def with_gamma(expression: sp.Expr) -> sp.Expr:
    """Factorials and their kin in terms of the gamma function."""
    gamma = sp.gamma
    return (
        expression.replace(sp.factorial, lambda n: gamma(n + 1))
        .replace(sp.beta, lambda a, b: gamma(a) * gamma(b) / gamma(a + b))
        .replace(sp.binomial, lambda n, k: gamma(n + 1) / gamma(k + 1) / gamma(n - k + 1))
        .replace(sp.loggamma, lambda z: sp.log(gamma(z)))
    )


def one_square(e: sp.Expr) -> sp.Expr:
    """Powers of a sine in terms of the cosine, as far as possible."""
    return e.replace(
        lambda n: n.is_Pow and isinstance(n.base, sp.sin) and n.exp.is_Integer and n.exp > 1,
        lambda n: (1 - sp.cos(n.base.args[0]) ** 2) ** (n.exp // 2) * n.base ** (n.exp % 2),
    )


@lru_cache(maxsize=10_000)
def factored_form(e: sp.Expr) -> sp.Expr:
    """The expression over one denominator, and factored.

    Roots, and exponentials that would count as powers of high degree, stand as symbols meanwhile.
    """
    e = one_square(sp.together(e))
    if not has_small_numbers(e, _LARGEST_FACTORED):
        return e
    whole = [p for p in e.atoms(sp.Pow) if not p.exp.is_Integer or abs(p.exp) > _LARGEST_POWER]
    whole += [node for node in e.atoms(sp.exp) if not has_small_numbers(node.exp)]
    hidden = {node: sp.Dummy() for node in sp.ordered(whole)}
    return sp.factor(e.xreplace(hidden)).xreplace({d: node for node, d in hidden.items()})


def has_small_numbers(e: sp.Expr, limit: int = _LARGEST_POWER) -> bool:
    """Whether its fractions are short: by default, enough so to serve as exponents."""
    return all(max(abs(r.p), r.q) <= limit for r in e.atoms(sp.Rational))


@lru_cache(maxsize=50_000)
def is_defined(e: sp.Expr, depth: int = _DEPTH) -> bool:
    """Whether `signs` has an answer. This is quicker, as it seeks only the signs that matter."""
    whole_power = e.is_Pow and e.exp.is_Integer and e.exp > 0
    if e.is_Add or e.is_Mul or whole_power or isinstance(e, _DEFINED_EVERYWHERE):
        return all(is_defined(arg, depth) for arg in e.args)
    if isinstance(e, sp.log):
        return signs(e.args[0], depth) == POSITIVE
    return signs(e, depth) is not None


@lru_cache(maxsize=50_000)
def signs(e: sp.Expr, depth: int = _DEPTH) -> Signs | None:
    if e.is_Rational:
        return frozenset({(e.p > 0) - (e.p < 0)})
    if e.is_Atom:
        return POSITIVE if e.is_positive else ANY if e.is_real else None
    if isinstance(e, sp.hyper):
        return None
    if isinstance(e, sp.CRootOf):
        return _of_constant(e)
    if isinstance(e, sp.exp | sp.cosh | sp.erfc):
        return POSITIVE if is_defined(e, depth) else None
    if e.is_Pow and not e.exp.is_Integer and signs(e.base, depth) == POSITIVE:
        return POSITIVE if is_defined(e.exp, depth) else None
    parts = [signs(arg, depth) for arg in e.args]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    found = _by_rule(e, known, depth)
    if found is None or len(found) == 1 or e.is_Mul or e.is_Pow:
        return found
    if not e.free_symbols:
        return found & _of_constant(e)
    if e.is_Add and not _seems_to_change_sign(e):
        for other in _restated(e, depth):
            found &= other or ANY
            if len(found) == 1:
                break
    return found


def _by_rule(e: sp.Expr, parts: list[Signs], depth: int) -> Signs | None:
    if e.is_Mul:
        return reduce(lambda a, b: frozenset(i * j for i in a for j in b), parts)
    if e.is_Add:
        return reduce(_of_sum, parts)
    if e.is_Pow:
        return _of_power(parts[0], e.exp, parts[1])
    if isinstance(e, sp.Max | sp.Min):
        pick = max if isinstance(e, sp.Max) else min
        return reduce(lambda a, b: frozenset(pick(i, j) for i in a for j in b), parts)
    return _of_function(e, parts, lambda other: signs(other, depth))


def _of_sum(first: Signs, second: Signs) -> Signs:
    if any(i * j < 0 for i in first for j in second):
        return ANY
    return frozenset(i or j for i in first for j in second)


def _of_power(base: Signs, exponent: sp.Expr, of_exponent: Signs) -> Signs | None:
    if 0 in base and of_exponent != POSITIVE:
        return None
    if exponent.is_Integer:
        return base if exponent % 2 else frozenset(map(abs, base))
    return None if -1 in base else base


def _of_function(
    e: sp.Expr, parts: list[Signs], of: Callable[[sp.Expr], Signs | None]
) -> Signs | None:
    kind, u, last = e.func, e.args[-1], parts[-1]
    if kind in _ODD_INCREASING or kind in (sp.sign, sp.erfi):
        return last
    if isinstance(e, sp.Abs):
        return frozenset(map(abs, last))
    if kind is sp.log:
        return of(u - 1) if last == POSITIVE else None
    if kind in (sp.gamma, sp.besselk):
        return POSITIVE if last == POSITIVE else None
    if kind is sp.polygamma:
        return None if last != POSITIVE else POSITIVE if e.args[0].is_odd else ANY
    if kind in (sp.factorial, sp.beta, sp.binomial, sp.loggamma):
        return of(with_gamma(e))
    if kind in (sp.zeta, zeta_derivative):
        s, *shift = e.args[kind is zeta_derivative :]
        converges = all(of(each) == POSITIVE for each in (s - 1, *shift))
        return None if not converges else POSITIVE if kind is sp.zeta else ANY
    if kind is sp.besseli:
        order = e.args[0]
        if order.is_Integer:
            return POSITIVE if order == 0 else last if order % 2 else frozenset(map(abs, last))
        return POSITIVE if last == POSITIVE and of(order + 1) == POSITIVE else None
    if kind in (sp.sin, sp.cos):
        return _of_sine(u if kind is sp.sin else u + sp.pi / 2, of)
    if kind in (sp.tan, sp.cot):
        sine, cosine = _of_sine(u, of), _of_sine(u + sp.pi / 2, of)
        pole = 0 in (cosine if kind is sp.tan else sine)
        return None if pole else frozenset(i * j for i in sine for j in cosine)
    if kind in (sp.asin, sp.acos, sp.atanh):
        if not within(of(1 - u**2), POSITIVE if kind is sp.atanh else NOT_NEGATIVE):
            return None
        return of(1 - u) if kind is sp.acos else last
    if kind is sp.acosh:
        return of(u - 1) if within(of(u - 1), NOT_NEGATIVE) else None
    if kind is sp.Ei:
        return None if 0 in last else NEGATIVE if last == NEGATIVE else ANY
    if isinstance(e, sp.Mod):
        return NOT_NEGATIVE if last == POSITIVE else None
    return NOT_NEGATIVE if isinstance(e, Indicator) else ANY if isinstance(e, sp.floor) else None


def _of_sine(angle: sp.Expr, of: Callable[[sp.Expr], Signs | None]) -> Signs:
    for turn in (0, -1, 1, 2, -2, 3):
        if of(angle - turn * sp.pi) == POSITIVE == of((turn + 1) * sp.pi - angle):
            return NEGATIVE if turn % 2 else POSITIVE
    return ANY


def _of_constant(e: sp.Expr) -> Signs:
    """A number's sign, if evaluation with error control finds leading digits. 0 has none."""
    if e.has(*_JUMPS[:4]):
        return ANY
    if e.has(sp.CRootOf) and reduced(e) == 0:
        return ZERO
    try:
        if (more := _hidden_digits(e)) > _MOST_DIGITS:
            return ANY
        rough, fine = (e.evalf(n + more, strict=True, maxn=_MOST_DIGITS + more) for n in (20, 40))
    except PrecisionExhausted:
        return ZERO if sp.expand(e) == 0 else ANY
    if not (rough.is_Float and fine.is_Float and abs(rough - fine) < abs(fine) / 10**15):
        return ANY
    return POSITIVE if fine > 0 else NEGATIVE


def _hidden_digits(e: sp.Expr) -> int:
    """How far down in a function's argument a digit may matter, as in acosh(1 + 1e-60).

    SymPy tracks the error of sums, products, powers and logarithms, but not of other functions.
    """
    args = [arg for call in e.atoms(sp.Function) - e.atoms(sp.exp, sp.log) for arg in call.args]
    bits = [r.q.bit_length() for arg in args for r in arg.atoms(sp.Rational)]
    for total in (node for arg in args for node in arg.atoms(sp.Add)):
        sizes = [abs(term.evalf(5, strict=True)) for term in (total, *total.args)]
        bits.append(int(sp.log(max(sizes) / min(sizes), 2)) if min(sizes) else 10 * _MOST_DIGITS)
    return max(bits, default=0) // 3


def top_of(e: sp.Expr) -> sp.Expr:
    """The numerator in lowest terms, by the quick arithmetic of SymPy's polynomials."""
    return sp.sfield(e)[1].numer.as_expr() if e.free_symbols else e


def reduced(e: sp.Expr) -> sp.Expr:
    """The numerator, less multiples of the polynomials whose roots are in it."""
    for root in e.atoms(sp.CRootOf):
        t = sp.Dummy()
        top = top_of(e.xreplace({root: t}))
        if top.is_polynomial(t):
            e = sp.rem(top, root.poly.as_expr(t), t).xreplace({t: root})
    return e


def _restated(e: sp.Expr, depth: int) -> Iterator[Signs | None]:
    """The signs of other expressions that have the sign of this sum."""
    factored = factored_form(e)
    if not factored.is_Add:
        yield signs(factored, depth)
        return
    e = factored
    constant, rest = e.as_independent(*e.free_symbols, as_Add=True)
    parts = [signs(term, depth) for term in (constant, *sp.Add.make_args(rest))]
    yield None if None in parts else reduce(_of_sum, parts)  # type: ignore[arg-type]
    if depth > 0 and sp.count_ops(e) <= _LARGEST_RESTATED:
        rules = [_quadratic, _bounded, _by_logarithms, _by_exponentials]
        rules += [_monotone] * (depth > 1 and has_small_numbers(e, 10**9))
        for rule in rules:
            yield from rule(e, lambda other: signs(other, depth - 1))


def _seems_to_change_sign(e: sp.Expr) -> bool:
    """Whether a few values show that looking for one sign would be a waste of time."""
    symbols, seen = list(sp.ordered(e.free_symbols)), set()
    for draw in range(len(_PROBES)):
        point = {}
        for place, symbol in enumerate(symbols):
            size = sp.Float(_PROBES[(draw + draw * place + place) % len(_PROBES)], 30)
            point[symbol] = size if symbol.is_positive or draw % 2 else -size
        if (value := e.xreplace(point).evalf(30)).is_Float:
            seen.add(bool(value > 0))
    return len(seen) == 2


_Of = Callable[[sp.Expr], Signs | None]


def _quadratic(e: sp.Expr, of: _Of) -> Iterator[Signs | None]:
    """A quadratic with no real root has the sign of its leading coefficient."""
    for symbol in sp.ordered(e.free_symbols):
        if e.is_polynomial(symbol) and sp.degree(e, symbol) == 2:
            a, b, c = sp.Poly(e, symbol).all_coeffs()
            if of(4 * a * c - b**2) == POSITIVE:
                yield of(a)


def _bounded(e: sp.Expr, of: _Of) -> Iterator[Signs | None]:
    """What is linear in a bounded function lies between its values at the bounds."""
    e = e.replace(sp.erfc, lambda u: 1 - sp.erf(u))
    for node in sp.ordered(e.atoms(*_BOUNDS)):
        free = sp.Dummy(real=True)
        line = e.xreplace({node: free})
        if line.is_polynomial(free) and sp.degree(line, free) == 1:
            low, high = (of(line.xreplace({free: side * _BOUNDS[node.func]})) for side in (-1, 1))
            if low and high and not low | high >= NOT_ZERO:
                ends = [end for end, hit in zip((low, high), _reaches(node, of)) if hit]
                yield ((low | high) - ZERO).union(low & high, *ends)


def _reaches(node: sp.Expr, of: _Of) -> list[bool]:
    """Whether the function may take its least value, and its greatest."""
    if node.func not in (sp.sin, sp.cos):
        return [False, False]
    half = (node.args[0] - (sp.pi / 2 if node.func is sp.sin else 0)) / 2
    return [0 in _of_sine(half + sp.pi / 2, of), 0 in _of_sine(half, of)]


def _by_logarithms(e: sp.Expr, of: _Of) -> Iterator[Signs | None]:
    """For positive A and B, A - B has the sign of A² - B², and of log A - log B."""
    above = sp.Add(*[term for term in e.args if of(term) == POSITIVE])
    below = above - e
    if above == 0 or of(below) != POSITIVE:
        return
    exponents = [node.exp for node in e.atoms(sp.Pow, sp.exp) if not node.exp.is_Integer]
    if any(exponent.is_Rational and exponent.q == 2 for exponent in exponents):
        yield of(sp.expand(above**2 - below**2))
    if exponents:
        yield of(sp.expand_log(sp.log(above) - sp.log(below)))


def _by_exponentials(e: sp.Expr, of: _Of) -> Iterator[Signs | None]:
    """A sum of logarithms has the sign of its exponential less 1."""
    terms = [term.as_coeff_Mul() for term in e.args]
    powers = [power for power, rest in terms if isinstance(rest, sp.log)]
    if powers and all(map(has_small_numbers, powers)):
        yield of(sp.Mul(*map(sp.exp, e.args)) - 1)


def _monotone(e: sp.Expr, of: _Of) -> Iterator[Signs | None]:
    """What moves one way from a value of that sign, or from 0, keeps the sign."""
    if e.is_rational_function() or e.has(*_JUMPS):
        return
    for t in sp.ordered(symbol for symbol in e.free_symbols if symbol.is_positive):
        slope = of(e.diff(t))
        if slope not in (POSITIVE, NEGATIVE):
            continue
        if within(signs_at(e, t, sp.S.Zero, of), slope | ZERO):
            yield slope
        other, mirrored = NOT_ZERO - slope, sp.together(e.xreplace({t: 1 / t}), deep=True)
        if within(signs_at(mirrored, t, sp.S.Zero, of), other | ZERO):
            yield other


def signs_at(e: sp.Expr, t: sp.Symbol, value: sp.Expr, of: _Of) -> Signs | None:
    """The signs at a value of t, if every part is defined there, so the whole is continuous."""
    for part in sp.postorder_traversal(e):
        if part.has(t) and of(part.xreplace({t: value})) is None:
            return None
        if part.is_Pow and part.exp.has(t) and of(part.base.xreplace({t: value})) != POSITIVE:
            return None
    return of(e.xreplace({t: value}))
