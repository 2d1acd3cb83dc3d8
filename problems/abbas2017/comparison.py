"""Published and computed values side by side."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from .published import NOTES, PUBLISHED, TITLES
from .simulations import FAMILY_RUNS, SIMPLEX_RUNS, Errors

_STANDARD_ERRORS = 4
_SLIGHT = 0.05
_EXACT = 1e-9

LEGEND = f"""\
Values are means over the runs, with (standard deviations). KL is KL(estimate‖truth), L1 the total
deviation, L2 the Euclidean distance. ME is maximum entropy, and MLP maximum log-probability.
  slight   further apart than the paper's rounding plus {_STANDARD_ERRORS} standard errors
  DIFFERS  further than that by over {_SLIGHT:.0%} of the published value
  exact    below {_EXACT:.0e}: the method's form is the truth's, so any error is the solver's"""


@dataclass(frozen=True)
class Entry:
    """One cell of a table, with the error in each of our runs."""

    table: int
    case: str
    measure: str
    errors: np.ndarray

    @property
    def published(self) -> tuple[str, str]:
        return PUBLISHED[self.table, self.case, self.measure]

    @property
    def mean(self) -> float:
        return float(self.errors.mean())

    @property
    def sd(self) -> float:
        return float(self.errors.std(ddof=1))

    @property
    def standard_error(self) -> float:
        return self.sd / math.sqrt(len(self.errors))

    @property
    def mark(self) -> str:
        """One of the words in `LEGEND`, or nothing if the two means agree."""
        if abs(self.mean) < _EXACT:
            return "exact"
        mean, sd = map(float, self.published)
        runs = SIMPLEX_RUNS if self.table in (5, 6, 7) else FAMILY_RUNS
        noise = math.hypot(self.standard_error, sd / math.sqrt(runs))
        rounding = 10.0 ** int(Decimal(self.published[0]).as_tuple().exponent) / 2
        excess = abs(self.mean - mean) - rounding - _STANDARD_ERRORS * noise
        if excess <= 0:
            return ""
        return "slight" if excess <= _SLIGHT * mean else "DIFFERS"


@dataclass
class Comparison:
    """Entries by (table, case, measure). It prints as the tables."""

    entries: dict[tuple[int, str, str], Entry]

    def tables(self, *numbers: int) -> Comparison:
        """These tables alone."""
        return Comparison({key: e for key, e in self.entries.items() if e.table in numbers})

    def __repr__(self) -> str:
        numbers = sorted({entry.table for entry in self.entries.values()})
        return "\n\n".join(map(self._table, numbers))

    def _table(self, number: int) -> str:
        entries = list(self.tables(number).entries.values())
        rows = [("", "", "published", "computed", "std. error", "")]
        for e in entries:
            values = "{} ({})".format(*e.published), f"{e.mean:#.3g} ({e.sd:#.3g})"
            rows.append((e.case, e.measure, *values, f"{e.standard_error:#.2g}", e.mark))
        lines = [f"Table {number}: {TITLES[number]}; {len(entries[0].errors):,} runs"]
        lines += ["  {:16}  {:2}  {:19}  {:20}  {:10}  {}".format(*row).rstrip() for row in rows]
        note = textwrap.wrap(NOTES.get(number, ""), 88, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(lines + note)


def compare(errors: Errors) -> Comparison:
    """The result of `run_tables` against the paper."""
    return Comparison({key: Entry(*key, errors[key]) for key in PUBLISHED})
