"""Recognising a solution as a member of a family.

A log density belongs to a family if, in some standard position, it is the family's base plus a
combination of its statistics. That is a linear fit, so the basis of the features does not matter.
The fit is confirmed by its constant, which must be the family's log-partition function.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from mce.families.table import EXPONENTIAL, NATURAL, Family, formula
from mce.language.evaluation.values import evaluate, evaluate_constant
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.nodes import Applied, Expression
from mce.language.expression.structure import walk

# A log density must match to this, which is what certified multipliers allow across the probes.
TOLERANCE = 2e-8
# The constant gathers the errors of all the fitted terms.
_CONSTANT_TOLERANCE = 2e-7
# SciPy's arguments that must be positive, where the family itself allows either sign.
_POSITIVE = ("scale", "lambda_")
# Nearer than this to the edge of its natural domain, a family fits by rounding alone.
_CLEAR_OF_THE_EDGE = 1e-9
_MOST_CANDIDATES = 6


@dataclass(frozen=True, repr=False)
class Named:
    """A member of a known family: SciPy's `name` for it, and the `arguments` that it takes.

    If they include a `mirror` c, the others describe X, and this is the distribution of c − X.
    """

    name: str
    arguments: dict[str, Any]
    description: str = field(compare=False)

    @cached_property
    def distribution(self) -> Any:
        """The solution as a frozen SciPy distribution."""
        from scipy import stats

        from mce.families.mirroring import mirrored

        arguments = dict(self.arguments)
        c = arguments.pop("mirror", None)
        frozen = getattr(stats, self.name)(**arguments)
        return frozen if c is None else mirrored(frozen, c)

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (self.name, self.arguments, self.description)

    def __repr__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Probes:
    """Points `x` across a distribution's mass, and its log density at them."""

    x: np.ndarray
    logs: np.ndarray
    support: tuple[float, float]
    is_discrete: bool


def values_of(expression: Expression, columns: dict[str, np.ndarray], params: Any = None) -> Any:
    shape = next(iter(columns.values())).shape
    return np.broadcast_to(evaluate(expression, MappingScope(columns), params), shape).astype(float)


def name_of(probes: Probes, parts: Sequence[Expression]) -> Named | None:
    """The first family that fits. Constants in `parts` suggest its position and shape."""
    if not np.isfinite(probes.logs).all():
        return None
    hints = _Hints.of(probes, parts)
    return _first_fit(probes, hints) or _mirror_image(probes, hints)


def _mirror_image(probes: Probes, hints: _Hints) -> Named | None:
    """The family that fits once the support is turned end for end."""
    lo, hi = probes.support
    if math.isfinite(lo) and math.isinf(hi):
        return None
    c = sum((end for end in (lo, hi) if math.isfinite(end)), 0.0)
    turned = replace(probes, x=c - probes.x, support=(c - hi, c - lo))
    named = _first_fit(turned, replace(hints, centres=[c - each for each in hints.centres]))
    if named is None:
        return None
    words = f"the distribution of {f'{c:.6g} - ' if c else '-'}X, where X has {named}"
    return Named(named.name, named.arguments | {"mirror": c}, words)


def _first_fit(probes: Probes, hints: _Hints) -> Named | None:
    for family in EXPONENTIAL:
        if family.name is None or family.is_discrete != probes.is_discrete:
            continue
        for loc, scale, shape in hints.placements(family, probes):
            if (natural := _fitted(family, probes, loc, scale, shape)) is not None and (
                named := _named(family, natural, loc, scale)
            ):
                return named
    return None


@dataclass
class _Hints:
    """Where the features have their centres, their widths, and their powers."""

    centres: list[float]
    widths: list[float]
    powers: list[float]

    @classmethod
    def of(cls, probes: Probes, parts: Sequence[Expression]) -> _Hints:
        low, middle, high = np.percentile(probes.x, [30, 50, 70])
        spread = high - low or 1.0
        hints, z = cls([middle], [spread], []), (probes.x - middle) / spread
        for node in (node for part in parts for node in walk(part) if node.names):
            if node.op == "pow" and not node.args[1].names:
                hints.powers.append(float(node.args[1]))
            hints.powers += [0.5] * (node.op == "sqrt") + [-1.0] * (node.op == "div")
            if node.op in ("add", "neg", "mul") or not node.args or len(z) < 4:
                continue
            for arg in (arg for arg in node.args if arg.names):
                values = values_of(arg, dict.fromkeys(arg.names, probes.x))
                values += node.op in ("log1p", "factorial", "binomial")
                for centre, widths in _landmarks(z, values):
                    hints.centres.append(middle + spread * centre)
                    hints.widths += [spread * width for width in widths]
        hints.powers += [a * b for a, b in itertools.combinations(hints.powers, 2)]
        return hints

    def placements(self, family: Family, probes: Probes) -> Iterator[tuple[float, float, float]]:
        """Each location, scale and shape that maps the family's support onto the probes'."""
        (lo, hi), length = probes.support, probes.support[1] - probes.support[0]
        start, end = (_number(e, {"s": length}) for e in family.support)
        if (math.isinf(lo), math.isinf(hi)) != (math.isinf(start), math.isinf(end)):
            return
        if math.isinf(lo):
            scales = [1.0] if family.is_discrete else _distinct(self.widths)
            centres = np.round(self.centres).tolist() if family.is_discrete else self.centres
            places = list(itertools.product(_distinct(centres), scales))
        elif family.is_discrete:
            places = [(lo - start, 1.0)] * (length == end - start)
        elif math.isinf(hi):
            gaps = [lo - centre for centre in self.centres if centre < lo]
            usual = [] if start else [self.centres[0] - lo]
            scales = _distinct([*usual, *gaps, *self.widths[1:]])
            places = [(lo - start * scale, scale) for scale in scales]
            if family.name == "pareto":  # otherwise it is Lomax's
                places = [(0.0, lo)] * (lo > 0)
        elif family.shape == "ratio":
            places = [(0.0, lo)] * (lo > 0)
        else:
            places = [(lo, length / (end - start))]
        shapes = {
            None: [0.0],
            "length": [length],
            "ratio": [hi / lo] if lo > 0 else [],
            "power": _distinct(self.powers),
            "offset": _distinct([lo - centre for centre in self.centres if centre < lo]),
        }
        yield from ((*place, s) for place in places for s in shapes[family.shape])


def _distinct(values: Sequence[float]) -> list[float]:
    return list({f"{value:.11g}": value for value in values}.values())[:_MOST_CANDIDATES]


def _landmarks(z: np.ndarray, values: np.ndarray) -> Iterator[tuple[float, list[float]]]:
    """The root of a line, or the centre of a parabola with no root, and widths that go with it."""
    near = np.argsort(np.abs(z))[:9]
    z, values = z[near], values[near]
    for degree in (1, 2) if np.isfinite(values).all() else ():
        basis = np.vander(z, degree + 1)
        fit = np.linalg.lstsq(basis, values)[0]
        if fit[0] and np.abs(basis @ fit - values).max() <= 1e-11 * np.abs(values).max():
            centre = -fit[1] / (degree * fit[0])
            if degree == 1:
                yield centre, [1 / abs(fit[0]), 1 / abs(2 * fit[0])]
            elif (square := fit[2] / fit[0] - centre**2) > 0:
                yield centre, [math.sqrt(square)]
            return


def fit(basis: np.ndarray, logs: np.ndarray) -> np.ndarray | None:
    """The weights of the columns that give the logs, if there are any."""
    if not (np.isfinite(basis).all() and np.isfinite(logs).all()):
        return None
    # Far probes have large terms, whose rounding must not count against the near ones.
    rows = 1 + np.abs(logs - np.median(logs))
    columns = np.abs(basis).max(axis=0)
    if not columns.all():
        return None
    weights = np.linalg.lstsq(basis / columns / rows[:, None], logs / rows)[0] / columns
    return weights if (np.abs(basis @ weights - logs) <= TOLERANCE * rows).all() else None


def is_normalised(constant: float, log_partition: float) -> bool:
    return abs(constant + log_partition) <= _CONSTANT_TOLERANCE + 1e-14 * abs(log_partition)


def _fitted(
    family: Family, probes: Probes, loc: float, scale: float, shape: float
) -> dict[str, float] | None:
    columns, values = {"x": (probes.x - loc) / scale}, {"s": shape}
    base, *statistics = (
        values_of(_light(text), columns, values) for text in (family.base, "1", *family.statistics)
    )
    weights = fit(np.column_stack(statistics), probes.logs + math.log(scale) - base)
    if weights is None:
        return None
    values |= dict(zip(NATURAL, weights[1:].tolist()))
    margin = 0.0 if family.is_discrete else _CLEAR_OF_THE_EDGE
    if not all(_number(text, values) > margin for text in family.positive):
        return None
    return values if is_normalised(weights[0], _number(family.log_partition, values)) else None


def _number(text: str, values: dict[str, float]) -> float:
    return float(evaluate_constant(_light(text), values))


@cache
def _light(text: str) -> Expression:
    """The formula with Python's lgamma. Loading SciPy's takes longer than a small solve."""

    def changed(e: Expression) -> Expression:
        args = tuple(map(changed, e.args))
        if e.op == "lgamma":
            return Applied("apply", args, np.vectorize(_lgamma, [float]))
        return e.with_args(args) if args else e

    return changed(formula(text))


def _lgamma(value: float) -> float:
    return math.lgamma(value) if 0 < value < 1e300 else math.nan


def _named(family: Family, natural: dict[str, float], loc: float, scale: float) -> Named | None:
    assert family.name is not None and family.arguments is not None
    own = {k: _number(v, natural) for k, v in family.arguments.items()}
    if not all(own.get(name, 1) > 0 for name in _POSITIVE):
        return None
    if family.name == "vonmises" and own["loc"] < -_CLEAR_OF_THE_EDGE:
        own["loc"] += 2 * math.pi  # the mode within the support
    arguments = own | {"loc": float(loc + scale * own.get("loc", 0))}
    arguments |= {} if family.is_discrete else {"scale": float(scale * own.get("scale", 1))}
    shown = dict(arguments)
    if abs(shown["loc"]) < 1e-9 * shown.get("scale", 1):
        shown["loc"] = 0.0
    noun, _, shapes = family.title.partition(" with ")
    phrases = re.split(" and (?!{)", shapes) if shapes else []
    if shown["loc"] and "{loc}" not in shapes:
        phrases.append("shift {loc}" if family.is_discrete else "location {loc}")
    if "scale" in shown and "{scale}" not in shapes:
        phrases += ["scale {scale}"] * (not phrases or family.support[1] == "inf" or scale != 1)
    listed = " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
    words = f"the {noun}" + f" with {listed}" * bool(listed)
    if family.is_discrete:
        whole = ("loc", "low", "high", "N") + ("n",) * (family.name == "binom")
        arguments = {k: round(v) if k in whole else v for k, v in arguments.items()}
    return Named(family.name, arguments, words.format(**{k: f"{v:.6g}" for k, v in shown.items()}))
