"""Fitting on a rule whose nodes fall into sets with given masses."""

from __future__ import annotations

import numpy as np

from mce.continuous.system import System, Table
from mce.continuous.tilting import Tilted
from mce.program import Program
from mce.program.features import Dense
from mce.solvers.newton.links import Level
from mce.solvers.newton.on_nodes import shortfall


class Partitioned(Tilted):
    """Its program has a row for each cell of the rule's margins, but for one that is implied."""

    def program(self, log_scale: float = 0.0) -> Program:
        system, table, rows = self.system, self.table, self.system.rows
        matrix, targets = [table.with_constant(rows).matrix], []
        for codes, log_masses in table.rule.margins:
            cells = np.unique(codes[table.places])
            masses = np.exp(log_masses[cells]) / np.exp(log_masses[cells]).sum()
            # A tail's mass is too small to be left to the others' rounding.
            cells, masses = (np.roll(each, -masses.argmax())[1:] for each in (cells, masses))
            matrix.append((codes[table.places] == cells[:, None]) - masses[:, None])
            targets += masses.tolist()
        bounds = [np.append(b[rows], targets) for b in (system.lower, system.upper, table.origin)]
        bounds.append(np.append(system.sd[rows], np.zeros(len(targets))))
        return self._program(Dense(np.vstack(matrix)), bounds, log_scale)


class Grouped(Partitioned):
    """Independent groups of variables side by side, with equal masses; see `ProductRule`."""

    @classmethod
    def of(cls, system: System, table: Table, theta: np.ndarray) -> Grouped:
        codes, count = _groups(table)
        logs = table.log_prior + theta @ table.features / count
        tops = _tops(table, logs)
        totals = tops + np.log(np.bincount(codes, np.exp(logs - tops[codes]), count))
        log_masses = logs - totals[codes] - np.log(count)
        return cls(system, table, theta, Level(0.0, -float(totals.sum())), log_masses)

    @property
    def log_prior(self) -> np.ndarray:
        """The one under which the groups' own multipliers are 0."""
        return self.log_masses - self.stretch(0.0) * self.theta @ self.table.features

    def stretch(self, log_scale: float) -> float:
        return 1 / _groups(self.table)[1]

    def shortfall(self, program: Program) -> float:
        """With multipliers for the groups' own rows that bring their highest scores level."""
        tops = _tops(self.table, self.theta @ self.table.features)
        return shortfall(program, np.append(self.theta[self.system.rows], tops[0] - tops[1:]))


def _groups(table: Table) -> tuple[np.ndarray, int]:
    """Each node's group, and how many there are."""
    ((codes, log_masses),) = table.rule.margins
    return codes[table.places], len(log_masses)


def _tops(table: Table, values: np.ndarray) -> np.ndarray:
    """The largest of the values in each group."""
    codes, count = _groups(table)
    tops = np.full(count, -np.inf)
    np.maximum.at(tops, codes, values)
    return tops
