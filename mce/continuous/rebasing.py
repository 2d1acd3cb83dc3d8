"""The fit on a table, in a new basis if the terms of the present one cancel."""

from __future__ import annotations

from itertools import compress

import numpy as np

from mce.continuous.fitting import first_multipliers, fit
from mce.continuous.polynomials import Basis, absorbing, conditioned
from mce.continuous.settings import SETTINGS
from mce.continuous.system import System, Table, tabulate
from mce.continuous.tilting import Tilted
from mce.quadrature.singularities import degree


def fit_in_good_basis(
    system: System,
    basis: Basis,
    table: Table,
    theta: np.ndarray,
    last: Tilted | None,
    pivoting: bool,
) -> tuple[Basis, Tilted]:
    """The table and θ are in the given basis. `last` is the fit on the rule before this one."""
    reached = None if last is None else last.means + last.table.origin
    if table.rule.margins:  # its own rows are not polynomials
        return basis, fit(system, table, theta, reached)
    if last is None and len(theta) >= SETTINGS.high_degree and _is_of_high_degree(system):
        found = Tilted.of(system, table, first_multipliers(system, table, theta))
        is_ill_conditioned = True
    else:
        found = fit(basis.system, table, theta, reached)
        is_ill_conditioned = found.cancellation[0] > SETTINGS.cancelling or basis.omits(system)
        # Masses that miss the targets are no guide to a better basis than the last.
        is_ill_conditioned &= basis.mixing is None or found.ending != "unreachable"
    better: Basis | None = None
    if is_ill_conditioned:
        better = conditioned(system, found.table, found.masses, pivoting)
    elif found.ending == "unreachable" or not system.divergence.rescales:
        return basis, found
    elif found.cancellation[1] > SETTINGS.cancelling:
        better = absorbing(system, basis, found.table, found.masses, found.theta)
    if better is None:
        return basis, found
    theta = better.from_stated(basis.exactly(found.theta))
    return better, fit(better.system, tabulate(better.system, table.rule), theta, None)


def _is_of_high_degree(system: System) -> bool:
    features = [f for f in compress(system.features, system.bounded) if len(f.names) == 1]
    return any(SETTINGS.high_degree <= degree(feature) < np.inf for feature in features)
