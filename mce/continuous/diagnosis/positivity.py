"""Whether a combination of features is nowhere positive, by branch and bound.

A box is settled by interval arithmetic, or by Taylor's theorem with a bounded second derivative.
What no box can settle, far out or beside a pole, is left to the combination's asymptotic series.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mce.asymptotics import Path, stays_nonpositive, towards
from mce.continuous.diagnosis.boxes import HORIZON, Boxes, Switches
from mce.continuous.diagnosis.combination import ROUNDING, SATURATED, Combination, slope
from mce.continuous.diagnosis.polytope import dominant_curves
from mce.language.expression.nodes import Variable
from mce.program.arrays import EPSILON
from mce.quadrature.approaches import Approaches
from mce.quadrature.discrete.periods import Periods, residue_name
from mce.quadrature.polynomial import quadratic
from mce.quadrature.support import Support

# A smooth piece is flat if its derivatives cancel this closely.
_FLAT = 1e-11
# Features that exceed their bounds this many times over can hold no more than a sliver of mass.
_REMOTE = 1e3
# Beyond this, or within its reciprocal of 0, a series takes over if h has only a few digits left.
_EXTREME, _FEW_DIGITS = 1e8, 1e-4
_MOST_ROUNDS, _MOST_BOXES, _MOST_POINTS = 120, 150_000, 48
# A round of many boxes takes hardly longer than one of few.
_BOXES_PER_ROUND = 400
# Steps of Newton's method that bring a point to a switch.
_PROJECTIONS = 3
# How far along a rising axis of a quadratic its values are tried.
_STEPS = np.outer([1, -1], np.geomspace(1e-8, 1e16, 7)).ravel()

# A far point is tried at these distances too, where other features still have their digits.
_LADDER = 2.0 ** np.array([2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 24, 32])


class Sign(NamedTuple):
    """What was shown of a combination h.

    It is "positive" at the `points`; or nowhere positive, and "flat" (0 throughout a piece that
    holds the `points`) or "negative" (but for a set of no size); or it is "unknown", perhaps for
    what it does along some `paths`.
    """

    kind: Literal["positive", "flat", "negative", "unknown"]
    points: np.ndarray | None = None
    paths: Sequence[Path] = ()


def sign_of(h: Combination) -> Sign:
    if not len(h.weights):
        return Sign("flat")
    found = _as_quadratic(h) or _by_boxes(_with_residues(h))
    return found if found.points is None else Sign(found.kind, found.points[: len(h.support.names)])


def _with_residues(h: Combination) -> Combination:
    """With a variable for each integer's residue, which periodic parts such as k % 2 read."""
    domain, periods = (
        h.support.domain,
        Periods.suiting(h.support.domain.integers, [*h.features, *h.support.events]),
    )
    if not (moduli := {name: period for name, period in periods.of.items() if period > 1}):
        return h
    links = [Variable(k) % period - Variable(residue_name(k)) == 0 for k, period in moduli.items()]
    domain = replace(
        domain,
        names=(*domain.names, *map(residue_name, moduli)),
        ends=(*domain.ends, *[(0, period - 1) for period in moduli.values()]),
        levels=(*domain.levels, *[(residue_name(k), tuple(range(m))) for k, m in moduli.items()]),
        where=None,
        floors=tuple(map(periods.rewritten, domain.floors)),
    )
    support = Support(domain, (*map(periods.rewritten, h.support.edges), *links))
    return replace(h, support=support, features=list(map(periods.rewritten, h.features)))


def _positive(h: Combination, points: np.ndarray) -> Sign | None:
    """Some of the points at which h is positive, from the most to the least clearly so."""
    # A variable that h does not read is kept near, where the other features are moderate.
    is_read = [[any(name in f.names for f in h.features)] for name in h.support.names]
    near = np.where(is_read, points, h.support.samples[:, :1])
    points = points if np.all(is_read) else np.where(h.support.holds(near), near, points)
    share = h.excess(points)
    if (is_far := (share > ROUNDING) & (abs(points) > _LADDER[4]).any(axis=0)).any():
        inside, far = h.support.samples[:, :1], points[:, is_far][:, :1]
        points = np.hstack(
            [points, inside + (far - inside) * np.minimum(_LADDER / abs(far).max(), 1)]
        )
        share = h.excess(points)
    found = np.flatnonzero((share > ROUNDING) & h.support.holds(points))
    if len(found):  # far out, a difference inside a feature can lose all its digits
        found = found[h.ranges(Boxes.at(h.support, points[:, found]))[0][0] > 0]
    found = found[np.argsort(-share[found])][:: 1 + len(found) // _MOST_POINTS]
    return Sign("positive", points[:, found]) if len(found) else None


def _as_quadratic(h: Combination) -> Sign | None:
    """A quadratic may be 0 along a whole oblique line, which no boxes could follow."""
    support = h.support
    if len(support.names) == 1 or support.discrete:
        return None
    forms = [form for f in h.features if (form := quadratic(f, support.names)) is not None]
    if len(forms) < len(h.features):
        return None
    form, sizes = np.tensordot(h.weights, forms, 1), np.tensordot(abs(h.weights), np.abs(forms), 1)
    slopes, bends = 2 * form[0, 1:], 2 * form[1:, 1:]
    if not bends.any():
        return _as_linear(h, np.where(abs(slopes) > 2 * ROUNDING * sizes[0, 1:], slopes, 0.0))
    units = np.where(sizes.diagonal() > 0, 2 * sizes.diagonal(), 1.0)[1:] ** -0.5
    curvatures, axes = np.linalg.eigh(bends * np.outer(units, units))
    axes, bent = axes * units[:, None], curvatures < -2 * ROUNDING
    rates = slopes @ axes
    peak = (axes[:, bent] @ (-rates[bent] / curvatures[bent]))[:, None]
    rises = (curvatures > 2 * ROUNDING) | (abs(rates) > 2 * ROUNDING * abs(slopes) @ abs(axes))
    rays = np.kron(axes[:, rises & ~bent], _STEPS)
    if not rays.size and h.excess(peak)[0] <= ROUNDING:
        return Sign("negative")
    return _positive(h, np.hstack([peak, peak + rays]))


def _as_linear(h: Combination, slopes: np.ndarray) -> Sign | None:
    """A linear function is highest at a vertex of the box, in however many variables."""
    lo, hi = h.support.box
    inside, slopes = h.support.samples[:, :1], slopes[:, None]
    vertex = np.select([slopes > 0, slopes < 0], [hi, lo], inside)
    if np.isinf(vertex).any():
        return _positive(
            h, np.where(np.isinf(vertex), inside + np.sign(slopes) * abs(_STEPS), vertex)
        )
    excess = h.excess(vertex)[0]
    if excess < -ROUNDING or (excess <= ROUNDING and slopes.any()):
        return Sign("negative")
    if excess <= ROUNDING and h.support.holds(inside)[0]:
        return Sign("flat", inside)
    return _positive(h, vertex + 8 * EPSILON * (inside - vertex))


def _by_boxes(h: Combination) -> Sign:
    support, events = h.support, h.support.edges
    formulas = [*h.features, *support.domain.floors]
    switches = Switches.of(formulas, support, events)
    # Discrete variables that h reads must have single values for a box to lie in one piece.
    read = support.discrete.intersection(name for node in formulas for name in node.names)
    is_read = np.array([name in read for name in support.names])
    boxes, flat, count = Boxes.whole(support, switches), None, 0
    unsettled = boxes.some(np.zeros(1, bool))
    for _ in range(_MOST_ROUNDS):
        boxes = boxes.some(~boxes.is_empty(events))
        if not len(boxes) or (count := count + len(boxes)) > _MOST_BOXES:
            break
        centres, (sided, others) = boxes.centres(), boxes.crossings()
        is_wide = boxes.can_be_cut().any(axis=0) | (boxes.lo == boxes.hi).all(axis=0)
        if found := _positive(h, np.hstack([centres.lo[:, is_wide], _on_switches(h, centres)])):
            return found
        is_smooth = np.asarray(~np.vstack([sided, others]).any(axis=0))
        spans = is_read[:, None] & (boxes.lo < boxes.hi)
        is_piece = is_smooth & ~spans.any(axis=0)
        is_open, touches, least = _bounded(h, boxes, centres, is_smooth)
        is_kept = ~(is_piece & _is_emptied(centres))
        is_open, touches = is_open & is_kept, touches & is_kept & (flat is None)
        is_level, is_witness = _level(h, centres, touches & is_piece)
        flat = centres.lo[:, is_witness] if is_witness.any() else flat
        is_open |= touches & (is_level | ~is_piece) & (flat is None)
        axes = np.where(touches & is_smooth & ~is_piece, spans, _axes(h, boxes, sided, others))
        boxes, stuck = _branched(boxes, is_open, sided, axes & ~_is_lost(h, boxes, centres, least))
        unsettled = unsettled.joined(stuck)
    if (paths := _doubtful_paths(h, unsettled)) or len(boxes):
        return Sign("unknown", paths=paths)
    return Sign("negative") if flat is None else Sign("flat", flat)


def _bounded(
    h: Combination, boxes: Boxes, centres: Boxes, is_smooth: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In which boxes h may be positive, in which others it may be 0, and its least size."""
    (_, upper), least = h.ranges(boxes)
    if (chosen := is_smooth & ~(upper < -ROUNDING * least)).any():
        closer = h.taylor_bound(boxes.some(chosen), centres.some(chosen))
        upper[chosen] = np.fmin(upper[chosen], closer)
    # Twice the share at which a point counts as positive, or a value between would never settle.
    is_open = ~((upper <= 2 * ROUNDING * least) & (least < SATURATED))
    # Where the features dwarf their bounds, h is lost in rounding, and no mass can be.
    is_remote = is_smooth & (least > (_REMOTE * h.constant or np.inf))
    return is_open, ~is_open & ~is_remote & (upper >= -ROUNDING * least), least


def _is_lost(h: Combination, boxes: Boxes, centres: Boxes, least: np.ndarray) -> np.ndarray:
    """Where floats can no longer follow h: its terms overflow, or cancel to few digits."""
    (lo, hi), size = h.ranges(centres)
    near, far = np.maximum(boxes.lo, -boxes.hi), np.maximum(-boxes.lo, boxes.hi)
    is_extreme = (((near > _EXTREME) & (far < 4 * near)) | (far < 1 / _EXTREME)).any(axis=0)
    return (least >= SATURATED) | (is_extreme & (hi - lo > _FEW_DIGITS * size) & (hi - lo < np.inf))


def _branched(
    boxes: Boxes, is_open: np.ndarray, sided: np.ndarray, axes: np.ndarray
) -> tuple[Boxes, Boxes]:
    """The parts of the open boxes, and those that have none. Few switches are taken by sides."""
    axes = axes & boxes.can_be_cut()
    takes_sides = is_open & sided.any(axis=0) & (sided.sum(axis=0) <= 2)
    is_cut = is_open & ~takes_sides & axes.any(axis=0)
    pieces = (_BOXES_PER_ROUND / max(is_cut.sum(), 1)) ** (1 / len(axes))
    parts = boxes.some(is_cut).cut(axes[:, is_cut], int(np.clip(pieces, 2, 32)))
    if takes_sides.any():
        switch = sided[:, takes_sides].argmax(axis=0)
        parts = parts.joined(boxes.some(takes_sides).on_both_sides(switch))
    return parts, boxes.some(is_open & ~takes_sides & ~is_cut)


def _on_switches(h: Combination, centres: Boxes) -> np.ndarray:
    """Points just on the assumed side of a switch, where h is often highest."""
    support, found = h.support, [centres.lo[:, :0]]
    for switch, sides in zip(centres.switches.sided.values(), centres.sides):
        points, side = centres.lo[:, sides != 0], sides[sides != 0]
        nodes = [switch, *[slope(switch, name) for name in support.names]]
        for _ in range(_PROJECTIONS if len(side) else 0):
            value, *slopes = support.values(nodes, points)
            normal = np.array(slopes)
            clearance = 4 * EPSILON * side * abs(normal * points).sum(axis=0)
            points = points + (clearance - value) * normal / (normal**2).sum(axis=0)
        found.append(points[:, side * support.values([switch], points)[0] > 0])
    return np.hstack(found)


def _is_emptied(points: Boxes) -> np.ndarray:
    """Where one of the domain's floors is negative by more than the rounding of its terms."""
    is_emptied = np.zeros(len(points), bool)
    for floor in points.support.domain.floors:
        terms = points.ranges(floor.args if floor.op == "add" else [floor])[1]
        is_emptied |= terms.sum(axis=0) < -_FLAT * abs(terms).sum(axis=0)
    return is_emptied


def _level(h: Combination, centres: Boxes, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At which chosen points h and its derivatives are 0, and which of those prove it flat.

    A smooth piece is analytic, so h is 0 either all over it or on a set of no size.
    """
    support, is_level = h.support, chosen.copy()
    for by in [(), *[(name,) for name in support.names], *h.pairs]:
        if support.discrete.isdisjoint(by) and is_level.any():
            (lo, hi), size = h.ranges(centres, *by)
            is_level &= np.maximum(lo, -hi) <= (_FLAT if by else 2 * ROUNDING) * size
    if not is_level.any():
        return is_level, is_level
    at = support.at(centres.lo)
    for feature in h.features:  # an underflow is not a zero
        is_level &= (at.number(feature) != 0) | (at.logs(feature)[0] == -np.inf)
    is_near = h.ranges(centres)[1] <= (_REMOTE * h.constant or SATURATED)
    return is_level, is_level & is_near & ~centres.is_empty([]) & support.holds(centres.lo)


def _axes(h: Combination, boxes: Boxes, sided: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The variables along which h, or a switch or an edge that lies in the box, changes most."""
    names, widths = h.support.names, boxes.hi - boxes.lo
    if len(names) == 1:
        return np.ones(widths.shape, bool)

    def chosen(slopes: np.ndarray) -> np.ndarray:
        changes = np.nan_to_num(abs(slopes).max(axis=0) * widths, posinf=1e300)
        return (changes > 0) & (changes >= changes.max(axis=0) / 3)

    axes = chosen(np.stack([h.ranges(boxes, name)[0] for name in names], axis=1))
    switches = [*boxes.switches.sided.values(), *[point.of for point in boxes.switches.others]]
    for switch, matters in zip(switches, np.vstack([sided | (boxes.sides != 0), others])):
        if matters.any():
            axes |= matters & chosen(boxes.ranges([slope(switch, n) for n in names]))
    is_endless = widths == np.inf
    axes = np.where((axes & is_endless).any(axis=0), axes & is_endless, axes)
    # Where a discrete variable decides whether the box lies in the region, that comes first.
    for event in h.support.edges:
        lo, hi = boxes.ranges([event])[:, 0]
        is_read = [[name in event.names & h.support.discrete] for name in names]
        axes |= is_read & (lo < hi) & (widths > 0)
    return axes | (~axes.any(axis=0) & (widths > 0))


def _doubtful_paths(h: Combination, boxes: Boxes) -> list[Path]:
    """Where h is not shown to stay at or below 0, in boxes too far out or too thin to be cut."""
    support, widths = h.support, boxes.hi - boxes.lo
    is_real = [[name not in support.discrete] for name in support.names]
    is_thin = is_real & (widths < ROUNDING * np.maximum(abs(boxes.lo), abs(boxes.hi)))
    # Between neighbouring floats a bounded h can matter no more than the rounding of a cut.
    boxes = boxes.some(~(is_thin.any(axis=0) & (h.ranges(boxes)[0][1] < np.inf)))
    if not len(boxes):
        return []
    # Variables that stay behind are held at a fixed point, and wherever h is highest far out.
    centres = boxes.centres().lo
    highest = centres[:, np.argsort(-h.excess(centres))[:2]]
    highest = np.where(abs(highest) < _EXTREME, highest, support.samples[:, 1:2])
    bases = np.hstack([support.samples[:, :1], highest])
    paths = [tube.path for tube in Approaches(support, h.features, bases) if tube.is_thin]
    paths += dominant_curves(support, h.expression)
    near, far = np.maximum(boxes.lo, -boxes.hi), np.maximum(-boxes.lo, boxes.hi)
    if len(support.names) == 1:
        (lo,), (hi,), is_tiny = boxes.lo, boxes.hi, far[0] < 1 / _EXTREME
        is_sliver = ~is_tiny & (hi - lo < ROUNDING * far[0])
        ends = {(0.0, side) for side in np.sign(lo + hi)[is_tiny].tolist()}
        ends |= {
            (end, side) for row, side in ((lo, 1), (hi, -1)) for end in row[is_sliver].tolist()
        }
        paths += [towards(support.names[0], *end) for end in ends]
    reached = np.maximum(near, 1 / far).max(axis=0)
    start = float(reached[reached > _EXTREME].min(initial=HORIZON))
    lowered = h.expression - ROUNDING * h.constant
    forms = lowered, math.prod(support.events, start=lowered)
    return [p for p in paths if not any(stays_nonpositive(f, p, ROUNDING, start) for f in forms)]
