"""Mass that piles up at points, under a divergence with a pole.

The density is q·form^(1/(α − 1)), where the form is how far the score lies below its highest value.
If that has a mass below 1, and the rest, put where the form is 0, makes up the targets, then this
measure is optimal. Every optimum has the same density, and so none is a density alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mce.continuous.diagnosis.combination import Combination
from mce.continuous.diagnosis.contacts import Corner, Peak, corners, score_of
from mce.continuous.diagnosis.positivity import sign_of
from mce.continuous.driver import Stall
from mce.continuous.system import System
from mce.quadrature.density import Density
from mce.quadrature.support import Support

# The share of a mean that the measure may miss, and how many times that miss its atoms must be.
_RESIDUAL, _MARGIN = 1e-6, 1e3
# A smaller miss than this is not worth removing, or trusting.
_EXACT = 1e-9
# A corner is a candidate if its score is within this share of the highest on the nodes.
_CLOSE = 1e-3
# Where rounding could make the form negative, this share of its mean is added to it.
_LIFT = 1e-12
_MOST_STEPS = 10


class Measure(NamedTuple):
    """A density with the share `mass`, and atoms. `residual` is how far it is from optimal.

    A coordinate of an atom may be infinite, or nan if the mass may lie anywhere along it.
    """

    theta: np.ndarray
    density: Density
    mass: float
    atoms: np.ndarray
    residual: np.ndarray
    points: Sequence[np.ndarray] = ()


def with_atoms(stall: Stall) -> Measure | None:
    """The optimal measure, if it has atoms near the pole of the driver's multipliers."""
    system, theta = stall.system, stall.theta
    support = Support(system.domain)
    is_steep = system.divergence.has_pole and (stall.reason == "pole" or stall.final)
    if not (is_steep and theta.any()) or system.sd.any() or support.discrete:
        return None
    points = stall.rule.points()[:, stall.rule.log_weights > -np.inf]
    centred = np.where(system.bounded[:, None], support.values(system.features, points), 0.0)
    scores = np.nan_to_num(theta @ (centred - system.targets[:, None]), nan=-np.inf)
    best, least = points[:, scores.argmax()], scores.max() - _CLOSE * abs(scores.max())
    near = [c for c in corners(system, best) if theta @ (c.values - system.targets) >= least]
    near.sort(key=lambda corner: -theta @ corner.values)
    choices: list[Sequence[Corner | Peak]] = [near[:1]] if near else []
    choices += [near] * (len(near) > 1)
    if len(best) > 1 and not near:
        choices.append([Peak(system, best)])
    return next(filter(None, (_optimal(stall, contacts) for contacts in choices)), None)


def _optimal(stall: Stall, contacts: Sequence[Corner | Peak]) -> Measure | None:
    """Solve for the multipliers, keeping the score level on the contacts, and check the result."""
    from scipy.linalg import null_space
    from scipy.optimize import least_squares

    system, rows = stall.system, np.flatnonzero((stall.theta != 0) | stall.system.equalities)
    values = np.array([contact.under(stall.theta).values for contact in contacts])
    if not np.isfinite(values).all():  # a peak has run off to infinity
        return None
    units = (abs(values - system.targets).max(axis=0) + abs(system.targets) + 1e-300)[rows]
    level = null_space((values - values[0])[:, rows] / units, 1e-12)
    start = level.T @ (stall.theta[rows] * units)
    if not start.any():
        return None
    # The scale of the multipliers only sets the density's mass, which is found separately.
    turns = level @ null_space(start[None]) * np.linalg.norm(start)
    lift = _LIFT * (isinstance(contacts[0], Peak) or np.ptp(values, axis=0).any())

    def multipliers(step: np.ndarray) -> np.ndarray:
        theta, scaled = np.zeros(len(stall.theta)), level @ start + turns @ step
        theta[rows] = np.where(abs(scaled) > 1e-14 * abs(scaled).max(), scaled, 0.0) / units
        return theta

    @cache
    def measure(*step: float) -> Measure:
        return _measure(stall, multipliers(np.array(step)), contacts, lift)

    def miss(step: np.ndarray) -> np.ndarray:
        """The residual; or 0 if that is small enough for a verdict, so that the search ends."""
        found = measure(*step)
        enough = np.clip((1 - found.mass) / _MARGIN, _EXACT, _RESIDUAL) / 10
        return found.residual * (abs(found.residual).max() > enough)

    step = np.zeros(turns.shape[1])
    if any(contact.place(multipliers(step)) is None for contact in contacts):
        return None
    if len(step) and 0 < abs(miss(step)).max() < 1:
        options = {"max_nfev": _MOST_STEPS, "xtol": 1e-10, "ftol": 1e-3, "gtol": 1e-15}
        step = least_squares(miss, step, **options).x
    found = measure(*step)
    contacts = [contact.under(found.theta) for contact in contacts]
    doubt = max(abs(found.residual).max(), _EXACT)
    if not (doubt <= _RESIDUAL and found.atoms.min() >= 0):
        return None
    if lift:
        doubt += abs(_measure(stall, found.theta, contacts, 10 * lift).mass - found.mass)
    points = [contact.place(found.theta) for contact in contacts]
    if not 1 - found.mass > _MARGIN * doubt or any(point is None for point in points):
        return None
    rows = np.flatnonzero(found.theta)
    top = (contacts[0].values + lift * (contacts[0].values - system.targets))[rows]
    features = [system.features[row] for row in rows.tolist()]
    score = Combination(Support(system.domain), features, found.theta[rows], top)
    return found._replace(points=points) if sign_of(score).kind == "negative" else None  # type: ignore[arg-type]


def _measure(
    stall: Stall, theta: np.ndarray, contacts: Sequence[Corner | Peak], lift: float
) -> Measure:
    """The density of these multipliers, with the masses that come nearest to the targets."""
    from scipy.optimize import nnls

    system: System = stall.system
    stated = np.flatnonzero(system.bounded)
    top, *others = (contact.under(theta).values for contact in contacts)
    form = lift * float(theta @ (top - system.targets)) - score_of(system, theta, top)
    density = stall.rule.independent(system.prior * system.divergence.ratio_expression(form))
    moments = density.moments([system.centred(top)[row] for row in stated], precise=True)
    lower = (np.where(theta < 0, system.upper, system.lower) - top)[stated]
    upper = (np.where(theta > 0, system.lower, system.upper) - top)[stated]
    sizes = np.maximum(moments.sizes, 1e-300)
    columns = np.column_stack([moments.means, *[(other - top)[stated] for other in others]])
    binding = lower == upper
    is_sound = moments.error <= _RESIDUAL and np.isfinite(columns).all()
    if not (is_sound and binding.any()):
        return Measure(theta, density, 1.0, np.zeros(len(contacts)), np.ones(len(stated)))
    masses = nnls((columns / sizes[:, None])[binding], (lower / sizes)[binding])[0]
    means = columns @ masses
    residual = np.nan_to_num((means - np.clip(means, lower, upper)) / sizes, posinf=1, neginf=1)
    return Measure(theta, density, masses[0], np.append(1 - masses.sum(), masses[1:]), residual)
