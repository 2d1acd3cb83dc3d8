"""What an expression can do between the nodes of a cell.

Samples of an integrand cannot show that nothing hides between them, but its tree can. Each
argument of a nonlinear operation is bounded on the cell by the polynomial through its values, and
by interval arithmetic. If the bounds cross a jump, or reach a peak or a pole that no node has
seen, the value is in doubt there, and the doubt is carried up the tree.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mce.language.expression.nodes import Event, Expression
from mce.language.expression.operations import STEEP
from mce.language.expression.ranges import Range
from mce.quadrature.algebra import is_power, powers_in, with_one_exponential
from mce.quadrature.intervals import enclose, operation_range
from mce.quadrature.singularities import breaks, degree
from mce.quadrature.verifier.interpolants import RESOLVED, Interpolants

# A peak counts as seen if some node is within this many e-folds of its top.
_SEEN = 2.0
# A sum of floats cannot tell apart values that are smaller than this share of a term.
_CANCELLATION = 1e-14
# Past this logarithm, plain values have left the floats.
_IN_FLOATS = 700.0
# Over more radians than this, the nodes of a cell cannot follow a sine.
_WAVES = 20.0
# A logarithm's pole is integrable, so even an unseen one changes a cell's mean by less than this.
_DEEPEST_DIP = 1e3


class Bounds(NamedTuple):
    """Per cell: bounds on the values, and how far they may stray unseen from the interpolant."""

    lo: Any
    hi: Any
    doubt: Any = 0.0


class Enclosure:
    """Bounds for expressions on some cells, of a mesh or of a sum.

    It notes in `axes` the variables along which doubtful cells should be halved, and in `uncut`
    the cells in which a jump or a pole shows at the nodes themselves.
    """

    def __init__(self, cells: Interpolants) -> None:
        self._cells = cells
        self.axes = np.zeros((cells.shape[0], len(cells.shape) - 1), bool)
        self.uncut = np.zeros(cells.shape[0], bool)
        self._values: dict[int, tuple[Expression, Bounds]] = {}

    def doubt(self, node: Expression) -> Any:
        return 0.0 if self._cells.is_plain(node) else self.value(node).doubt

    def value(self, node: Expression) -> Bounds:
        if id(node) not in self._values:
            self._values[id(node)] = node, self._value(node)
        return self._values[id(node)][1]

    def logs(self, node: Expression) -> Bounds:
        """Bounds on the logarithm of the absolute value. The doubt is inf at an unseen peak."""
        cells, constant = self._cells, 0.0
        zero: Any = 0.0
        lo = hi = doubt = total = smooth = steady_hi = steady_lo = zero
        parts = []
        for base, power in with_one_exponential(powers_in(node, 1.0)):
            if not base.names:
                constant += power * self._cells.points.logs(base)[0]
                continue
            bounds, values, is_smooth = self._factor(base)
            low, high = (bounds.lo, bounds.hi) if power > 0 else (bounds.hi, bounds.lo)
            values = values if power == 1 else power * values
            lo, hi = lo + power * low, _sum(hi, power * high)
            doubt = doubt + abs(power) * bounds.doubt
            total = total + values
            if not np.all(is_smooth):  # near a zero its logarithm has no interpolant
                steady_hi = _sum(steady_hi, np.where(is_smooth, 0.0, power * high))
                steady_lo = steady_lo + np.where(is_smooth, 0.0, power * low)
                values = np.where(cells.spread(is_smooth), values, 0.0)
            smooth = smooth + values
            parts.append(values)
        if not parts:
            return Bounds(constant, constant)
        if len(parts) > 1:  # steep factors may all but cancel, as a prior and its tilt do
            low, high = cells.bounds_of_sum(smooth, parts)
            lo, hi = np.fmax(lo, low + steady_lo - doubt), np.fmin(hi, high + steady_hi + doubt)
        # Each factor may be seen at its top, and yet no node see them together.
        is_hidden = hi - cells.greatest(total) > _SEEN + 1e-6 * abs(cells.greatest(smooth))
        if is_hidden.any():
            self._note(is_hidden, total)
            doubt = np.where(is_hidden, np.inf, doubt)
        return Bounds(lo + constant, hi + constant, doubt)

    def _factor(self, node: Expression) -> tuple[Bounds, np.ndarray, Any]:
        """The logarithm of one factor: its bounds, its values, and where it has no unseen dip."""
        cells = self._cells
        if node.op == "exp":
            return self.value(node.args[0]), self._cells.values(node.args[0]), True
        values, sign = self._cells.logs(node)
        least, greatest = cells.seen(values)
        if node.op == "add" and node.is_steep and self._has_one_sign(node):
            lo, hi, doubt = self._steep_sum(node)
        else:
            below, above, doubt = self.value(node)
            lo = np.log(np.maximum(np.maximum(below, -above), 0.0))
            # Intervals say little of a binomial, but it has no dip that its arguments do not show.
            is_vague = node.op in STEEP and (lo == -np.inf) & (doubt == 0)
            lo = np.where((least < -_IN_FLOATS) | is_vague, least, lo)
            hi = np.where(greatest > _IN_FLOATS, greatest, np.log(np.maximum(-below, above)))
            if np.ndim(doubt):
                doubt = np.nan_to_num(np.log1p(doubt / np.exp(np.where(lo > -np.inf, lo, hi))))
        if degree(node) > 1 and not np.all((lo > least - RESOLVED) & (hi < greatest + RESOLVED)):
            low, high = cells.bounds(values, RESOLVED, sign)
            lo, hi = np.fmax(lo, low - doubt), np.fmin(hi, high + doubt)
        lo = np.fmax(lo, least - cells.digits)
        # At a known pole a dip is no news.
        lo = np.where(cells.at_pole(node), least, np.fmin(lo, least))
        return Bounds(lo, np.fmax(hi, greatest), doubt), values, least - lo < _SEEN / 2

    def _has_one_sign(self, node: Expression) -> bool:
        signs = [self._cells.points.logs(term)[1] for term in node.args]
        return not any(np.any(sign < 0) for sign in signs)

    def _steep_sum(self, node: Expression) -> Bounds:
        """A sum of positive terms, which may each be beyond the floats."""
        terms = [self.logs(term) for term in node.args]
        lo = reduce(np.logaddexp, [term.lo for term in terms])
        hi = reduce(np.logaddexp, [term.hi for term in terms])
        doubtful = [term for term in terms if np.ndim(term.doubt)]
        if not doubtful:
            return Bounds(lo, hi)
        hidden = reduce(np.logaddexp, [_hidden(term) for term in doubtful])
        worst = reduce(np.maximum, [term.doubt for term in doubtful])
        return Bounds(lo, hi, np.fmin(np.logaddexp(0.0, hidden - lo), worst))

    def _value(self, node: Expression) -> Bounds:
        cells, op, args = self._cells, node.op, node.args
        if not node.names:
            return Bounds(*[np.float64(self._cells.points.number(node))] * 2)
        if cells.is_plain(node):
            return Bounds(*self._polynomial(node))
        if op == "add":
            return self._sum(node)
        if op == "log":
            return self._logarithm(node)
        is_product = op == "mul" and not any(map(cells.is_plain, args))
        if op in ("exp", "div", "sqrt") or is_power(node) or is_product:
            return self._from_logs(node)
        lo, hi = operation_range(node, [self.value(arg)[:2] for arg in args])
        if op in ("mul", "neg"):
            return Bounds(lo, hi, self._inherited(node) if op == "mul" else self.doubt(args[0]))
        values = self._cells.values(node)
        if op == "apply":  # it is known only by its values
            bounds = cells.bounds(values)
            lo, hi = np.where(np.isfinite(bounds), bounds, cells.seen(values))
            return Bounds(lo, hi, self._inherited(node, hi - lo))
        doubt = self._inherited(node, hi - lo)
        kinds = set()
        for argument, kind in breaks(node):
            kinds.add(kind)
            if not cells.is_cut(argument):
                below, above, unsure = self.value(argument)
                if cells.crosses(below, above).any():  # only its own nodes show where it is just 0
                    low, high = cells.bounds(self._cells.values(argument))
                    below, above = np.fmax(below, low - unsure), np.fmin(above, high + unsure)
                if (crosses := cells.crosses(below, above)).any():
                    depth = np.minimum(-below, above) if kind == "kink" else hi - lo
                    doubt = doubt + np.where(crosses, depth, 0.0)
                    self._note_crossing(crosses, argument)
        if "jump" in kinds or isinstance(node, Event):  # next to its cut, rounding would cross it
            low, high = cells.seen(values) if isinstance(node, Event) else cells.bounds(values)
            low, high = np.fmax(lo, low), np.fmin(hi, high)
            return Bounds(np.where(doubt > 0, lo, low), np.where(doubt > 0, hi, high), doubt)
        varying = [arg for arg in args if arg.names]
        if op in ("sin", "cos"):
            start, stop, _ = self.value(args[0])
            low, high = np.where(stop - start < _WAVES, cells.bounds(values), np.nan)
            lo, hi = np.fmax(lo, low - doubt), np.fmin(hi, high + doubt)
        if len(varying) == 1:
            least, greatest = cells.seen(values)
            unseen = (hi - lo) - (greatest - least)
            is_hidden = (unseen > greatest - least + 1e-13 * abs(greatest)) & ~cells.at_pole(node)
            if is_hidden.any():
                self._note(is_hidden, self._cells.values(varying[0]))
                doubt = doubt + np.where(is_hidden, unseen, 0.0)
        return Bounds(lo, hi, doubt)

    def _inherited(self, node: Expression, width: Any = None) -> Any:
        """The doubt that a function with a range of this width has from its arguments."""
        if node.op == "mul":
            left, right = map(self.value, node.args)
            return _scaled(left.doubt, right) + _scaled(right.doubt, left)
        doubt: Any = 0.0
        for arg in node.args:
            if np.ndim(self.doubt(arg)):
                lo, hi, own = self.value(arg)
                doubt = doubt + np.where(own > 0, width * np.fmin(1.0, 10 * own / (hi - lo)), 0.0)
        return doubt

    def _polynomial(self, node: Expression) -> Range:
        """Bounds on what is a polynomial on each cell. Nothing but a dip can hide in it."""
        cells, values = self._cells, self._cells.values(node)
        if degree(node) <= 1:
            return cells.linear(node)

        def linear(part: Expression) -> Range | None:
            is_known = not part.names or degree(part) <= 1
            if isinstance(part, Event):
                return cells.seen(self._cells.values(part))
            return self.value(part)[:2] if is_known else None

        if isinstance(node, Event):
            return cells.seen(values)
        lo, hi = cells.bounds(values, in_either_scale=True)
        least, greatest = cells.seen(values)
        if np.all((lo > least - abs(least) / 2 - 1) & (hi < greatest + abs(greatest) / 2 + 1)) and (
            np.all((lo > 0) | (hi < 0) | (least * greatest < 0))
        ):
            return lo, hi
        parts = node.args if node.op == "add" else (node,)
        return self._intersection([enclose(part, {}, linear) for part in parts], values, lo, hi)

    def _sum(self, node: Expression) -> Bounds:
        cells = self._cells
        plain = [term for term in node.args if cells.is_plain(term)]
        others = [term for term in node.args if not cells.is_plain(term)]
        if len(plain) > 1:
            plain = [node.with_args(tuple(plain))]
        terms = [self.value(term) for term in plain + others]
        doubt = sum(term.doubt for term in terms)
        if sum(bool(term.names) for term in node.args) == 1:
            return Bounds(sum(term.lo for term in terms), sum(term.hi for term in terms), doubt)
        values = self._cells.values(node)
        if len(others) > 1:  # two steps between the same nodes may cancel at all of them
            roughness = sum(cells.roughness(self._cells.values(term)) for term in others)
            cancels = roughness > 100 * cells.roughness(values, 0.0)
            if cancels.any():
                self._note(cancels, self._cells.values(others[0]))
                doubt = doubt + np.where(cancels, 10 * roughness, 0.0)
        lo, hi = cells.bounds(values, in_either_scale=True)
        ranges = [term[:2] for term in terms]
        return Bounds(*self._intersection(ranges, values, lo - doubt, hi + doubt), doubt)

    def _intersection(self, terms: list[Range], values: np.ndarray, lo: Any, hi: Any) -> Range:
        """Bounds on a sum, narrowed by those on its terms."""
        lo, hi = np.fmax(lo, sum(t[0] for t in terms)), np.fmin(hi, sum(t[1] for t in terms))
        floor = _CANCELLATION * reduce(np.maximum, [np.maximum(t[0], -t[1]) for t in terms])
        least, greatest = self._cells.seen(values)
        lo = np.where((least > floor) & (floor > 1), np.fmax(lo, floor), lo)
        return lo, np.where((greatest < -floor) & (floor > 1), np.fmin(hi, -floor), hi)

    def _logarithm(self, node: Expression) -> Bounds:
        lo, hi, doubt = self.logs(node.args[0])
        values = self._cells.values(node)
        dip = self._cells.seen(values)[0] - lo
        if (dips := dip > _SEEN / 2).any():
            self._note(dips, values)
            doubt = doubt + np.where(dips, dip, 0.0)
        return Bounds(lo, hi, np.minimum(doubt, _DEEPEST_DIP) if np.ndim(doubt) else doubt)

    def _from_logs(self, node: Expression) -> Bounds:
        logs = self.logs(node)
        size, sign = self._cells.logs(node)
        lo, hi = np.exp(logs.lo), np.exp(logs.hi)
        if np.any(sign < 0):
            least, greatest = self._cells.seen(np.broadcast_to(sign, size.shape))
            lo, hi = np.where(least > 0, lo, -hi), np.where(greatest < 0, -lo, hi)
        return Bounds(lo, hi, np.exp(_hidden(logs)) if np.ndim(logs.doubt) else 0.0)

    def _note(self, doubtful: np.ndarray, values: np.ndarray) -> None:
        if doubtful.any():
            self.axes[doubtful] |= self._cells.varying(values, doubtful)

    def _note_crossing(self, crosses: np.ndarray, argument: Expression) -> None:
        values = self._cells.values(argument)
        self._note(crosses, values)
        least, greatest = self._cells.seen(values)
        self.uncut |= crosses & (least < 0) & (greatest > 0)


def hidden_mass(bounds: Bounds) -> Any:
    """From the bounds on a logarithm: the logarithm of the most that the nodes may have missed."""
    return _hidden(bounds) if np.ndim(bounds.doubt) else -np.inf


def _hidden(logs: Bounds) -> Any:
    return np.where(logs.doubt > 0, logs.hi + np.log(np.minimum(logs.doubt, 1.0)), -np.inf)


def _sum(first: Any, second: Any) -> Any:
    """Of two logarithms. A factor that is 0 throughout is a gate, and wins over all others."""
    return np.where((first == -np.inf) | (second == -np.inf), -np.inf, first + second)


def _scaled(doubt: Any, factor: Bounds) -> Any:
    if not np.ndim(doubt):
        return 0.0
    size = np.maximum(-factor.lo, factor.hi)
    return np.where((doubt > 0) & (size > 0), doubt * size, 0.0)
