"""Parts of an expression that repeat along the integers, such as k % 2 or (-1)**k.

Such a part is constant on each residue class. There it reads the residue, as a variable of its
own, so that what remains is smooth and stays right where floats no longer tell k from k + 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from operator import is_

import numpy as np

from mce.asymptotics import ACROSS, Path, T
from mce.language.expression.nodes import Expression, Variable, as_expression
from mce.language.expression.trees import substitute
from mce.program.arrays import LAST_BITS
from mce.quadrature.points import Points, Split, whole_power
from mce.quadrature.singularities import coefficients, degree, nodes_of

# Each residue class has cells of its own. Past this many, a period is treated as a run of jumps.
MOST_CLASSES = 400
# Phases are followed to infinity one by one, up to this many, and an angle to within this much.
_MOST_PHASES, _NEAR_A_PHASE = 64, 1e-9
# Of a longer period, and of a sine, so many phases are scanned for the few that stand out.
_MOST_SCANNED, _PHASES_OF_A_WAVE = 2**17, 2**12


def residue_name(name: str) -> str:
    return f"residue of {name}"


class Periods:
    """A period for each integer variable, and expressions rewritten for its residue classes."""

    def __init__(self, periods: Mapping[str, int]) -> None:
        self.of = dict(periods)
        self._rewritten: dict[int, tuple[Expression, Expression]] = {}

    def __reduce__(self) -> tuple:
        return Periods, (self.of,)

    @staticmethod
    def suiting(integers: Iterable[str], expressions: Iterable[Expression]) -> Periods:
        found = Periods(dict.fromkeys(integers, 1))
        for node in nodes_of(expressions) if found.of else ():
            own = found._own(node)
            joint = {name: math.lcm(period, own.get(name, 1)) for name, period in found.of.items()}
            found.of = joint if math.prod(joint.values()) <= MOST_CLASSES else found.of
        return found

    @property
    def _is_idle(self) -> bool:
        return max(self.of.values(), default=1) == 1

    def _admits(self, own: dict[str, int]) -> bool:
        return not any(self.of[name] % period for name, period in own.items())

    def rewritten(self, node: Expression) -> Expression:
        if not node.args or self._is_idle:
            return node
        if id(node) not in self._rewritten:
            self._rewritten[id(node)] = node, self._rewrite(node)
        return self._rewritten[id(node)][1]

    def _rewrite(self, node: Expression) -> Expression:
        own = self._own(node)
        if not own or not self._admits(own):
            args = tuple(map(self.rewritten, node.args))
            return node if all(map(is_, args, node.args)) else node.with_args(args)
        residues = {name: Variable(residue_name(name)) for name in own}
        if node.op in ("sin", "cos"):  # rounding must not lift sin(pi*k) off its zeros
            wave = substitute(node, residues)
            return wave * (abs(wave) > LAST_BITS * abs(wave.args[0]))
        if node.op != "floor":
            return substitute(node, residues)
        whole, divisor = node.args[0].args
        return (whole - substitute(whole, residues) % divisor) / divisor

    def _own(self, node: Expression) -> dict[str, int]:
        """The periods of the node's own operation; for a floor, those of what it takes off."""
        if node.op not in ("mod", "floor", "pow", "sin", "cos") or not node.names <= self.of.keys():
            return {}
        first, last = node.args[0], node.args[-1]
        if node.op == "pow":
            alternates = first.op == "constant" and first.detail == -1 and _stride(last)
            return dict.fromkeys(node.names, 2 * _stride(last)) if alternates else {}
        if node.op in ("sin", "cos"):
            turns = {name: _steps_per_turn(first, name) for name in node.names}
            return turns if all(turns.values()) else {}
        if node.op == "floor":
            if first.op != "div" or not is_whole(first.args[0]):
                return {}
            first, last = first.args
        period = _stride(first) * _divisor(last)
        return dict.fromkeys(node.names, period) if period else {}


class Phases(Periods):
    """Freezes every part that repeats, however long its period, for the sake of a series.

    A sine of a linear angle comes back as near as one likes to each of its values, and with bounded
    gaps. So a series that diverges near any one phase diverges.
    """

    def __init__(self, integers: Iterable[str]) -> None:
        super().__init__(dict.fromkeys(integers, 1))
        self._period, self._has_waves = 1, False

    @property
    def are_all(self) -> bool:
        """Whether `along` reaches every phase of what has been rewritten."""
        return self._period <= _MOST_PHASES and not self._has_waves

    @property
    def are_scanned(self) -> bool:
        """Whether `along` chooses its phases from a whole period."""
        return self._period <= _MOST_SCANNED

    @property
    def _is_idle(self) -> bool:
        return not self.of

    def _admits(self, own: dict[str, int]) -> bool:
        self._period = math.lcm(self._period, *own.values())
        return True

    def _rewrite(self, node: Expression) -> Expression:
        is_wave = node.op in ("sin", "cos") and node.names <= self.of.keys()
        if not is_wave or degree(node.args[0]) != 1 or self._own(node):
            return super()._rewrite(node)
        self._has_waves = True
        angle = substitute(node.args[0], {name: Variable(residue_name(name)) for name in self.of})
        return node.with_args((angle + _NEAR_A_PHASE * ACROSS,))

    def along(self, path: Path) -> Iterator[Path]:
        """The path at each of some phases: those of its first whole points, and of the points at
        which a part that repeats is least and greatest.
        """
        if (count := min(self._period * (_PHASES_OF_A_WAVE**self._has_waves), _MOST_SCANNED)) == 1:
            yield path
            return
        steps = np.arange(1.0, count + 1)
        start = {T.name: Split(steps), ACROSS.name: Split(0.0)}
        places = Points(start, precise=False)
        residues = {
            residue_name(name): np.round(places.number(as_expression(path[name])) + 0.0 * steps)
            for name in self.of
        }
        chosen = set(range(min(count, _MOST_PHASES)))
        points = Points({**start, **{n: Split(at) for n, at in residues.items()}}, precise=False)
        for part in () if self.are_all else nodes_of([new for _, new in self._rewritten.values()]):
            if part.args and part.names and part.names <= {*residues, ACROSS.name}:
                values = np.nan_to_num(points.number(part))
                chosen |= {int(values.argmin()), int(values.argmax())}
        for index in sorted(chosen):
            yield {**path, **{name: float(at[index]) for name, at in residues.items()}}


def _divisor(node: Expression) -> int:
    """The size of a whole constant; 0 for anything else."""
    return abs(int(node.detail)) if node.op == "constant" and is_whole(node) else 0


def _stride(node: Expression) -> int:
    """A step, any m of which change the value by a multiple of m; 0 if none is known.

    It is 1 for a polynomial with whole coefficients, and 24 for k // 24.
    """
    if node.op in ("div", "mod"):
        return _stride(node.args[0]) * _divisor(node.args[1])
    if node.op in ("floor", "add", "neg"):
        return math.lcm(*map(_stride, node.args))
    return int(is_whole(node))


def is_whole(node: Expression) -> bool:
    """Whether this is a polynomial with whole coefficients."""
    if node.op in ("constant", "variable"):
        return node.op == "variable" or node.detail % 1 == 0
    return (node.op in ("add", "neg", "mul") or whole_power(node) > 0) and all(
        map(is_whole, node.args)
    )


def _steps_per_turn(angle: Expression, name: str) -> int:
    """After how many steps a linear angle has made whole turns; 0 if it never does."""
    terms = coefficients(angle, name)
    if terms is None or len(terms) != 2 or terms[1].names or not math.isfinite(float(terms[1])):
        return 0
    turns = float(terms[1]) / (2 * math.pi)
    near = Fraction(turns).limit_denominator(MOST_CLASSES)
    return near.denominator if math.isclose(near, turns, rel_tol=1e-15) else 0
