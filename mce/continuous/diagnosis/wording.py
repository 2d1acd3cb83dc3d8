"""The errors for a problem that can be met, but has no best density."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mce.compiling.model import Model
from mce.continuous.diagnosis.atoms import Measure
from mce.continuous.diagnosis.escape import Limit
from mce.continuous.system import System
from mce.errors import NotAttainedError, SolverError, UnboundedError
from mce.language.usage_errors import brief
from mce.quadrature.singularities import critical

_USE_FORWARD = 'use direction="forward"'


def _listed(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def _no_best(system: System) -> str:
    return f"No {'density' if system.domain.is_plain else 'distribution'} attains the best value"


def _limit_spread(system: System) -> str:
    real = [n for n, ends in zip(system.domain.names, system.domain.ends) if np.isinf(ends).any()]
    if not real:
        return "Give a proper prior, or keep the intervals away from its pole."
    squares = " + ".join([f"{name}**2" for name in real[:3]] + ["..."] * (len(real) > 3))
    return (
        "Bound the support, give a proper prior, or limit the spread in every direction, as in "
        f"E({squares}) <= c."
    )


def unbounded(model: Model, system: System) -> UnboundedError:
    quantity = "entropy" if model.prior is None else "entropy relative to this improper prior"
    return UnboundedError(
        f"The {quantity} has no upper bound: the statements let mass spread without limit. "
        + _limit_spread(system)
    )


def spreads(system: System) -> NotAttainedError:
    return NotAttainedError(
        f"{_no_best(system)}: the statements let mass spread without limit, and the divergence "
        f"keeps falling as it does. {_limit_spread(system)}"
    )


def escapes(model: Model, system: System, limit: Limit) -> NotAttainedError:
    rows = np.flatnonzero(limit.missed).tolist()
    means = [
        f"no E({brief(feature)})" if np.isnan(mean) else f"E({brief(feature)}) = {mean:.8g}"
        for feature, mean in ((system.features[row], limit.means[row]) for row in rows)
        if feature.names.isdisjoint(system.domain.listed)  # its labels stand as codes
    ]
    attained = f"The limit of ever better densities has {_listed(means)}. " if means else ""
    named = _listed(brief(model.constraints[position]) for position in system.positions[rows])
    remedy = "add a bound on something that grows faster, such as a higher even moment"
    has_pole = any(is_pole for _, is_pole in critical([system.prior, *system.features]))
    fates = ["infinity"] * bool(np.isinf(system.domain.ends).any()) + ["a singularity"] * has_pole
    return NotAttainedError(
        f"{_no_best(system)}: {named} can be met, at no cost, by vanishing mass that escapes to "
        f"{' or to '.join(fates)}. {attained}Bound the support, or "
        f"{_USE_FORWARD if system.divergence.has_pole else remedy}.",
        system.positions[rows].tolist(),
    )


def piles_up(system: System, measure: Measure) -> NotAttainedError:
    def place(point: np.ndarray) -> str:
        known = [pair for pair in zip(system.domain.names, point + 0.0) if not np.isnan(pair[1])]
        return "at " + ", ".join(f"{name} = {value:.5g}" for name, value in known)

    points = [point for point, mass in zip(measure.points, measure.atoms) if mass > 0]
    places = _listed(map(place, points))
    fate = f"piles into {'atoms' if ' and ' in places else 'an atom'} {places}"
    fate = "escapes to infinity" if np.isinf(points).any() else fate
    return NotAttainedError(
        f"{_no_best(system)}: to meet the statements, a mass of about {1 - measure.mass:.2g} "
        f"{fate}. Move the targets towards the prior's values, give the prior more weight there, "
        f"or {_USE_FORWARD}."
    )


def unseen_condition(model: Model, position: int) -> SolverError:
    return SolverError(
        f"The density is 0, or underflows, wherever the condition of "
        f"{brief(model.constraints[position])} holds, and a Python function cannot show which. "
        "Write the prior as an expression or a SciPy distribution."
    )
