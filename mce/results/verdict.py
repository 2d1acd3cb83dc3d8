"""The outcome of checking a claim, written as a referee's note."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mce.compiling.model import Params, params_text
from mce.language.statements.queries import Measure
from mce.results.layout import SHOWN_LINES, Displayed, Page, json_ready, number
from mce.results.lines import Line
from mce.results.report import certificate_text
from mce.results.solution import Solution


@dataclass
class ClaimFacts:
    """What a back end finds out about a claim. All but `mass` concern it once normalised.

    `negative` says where the claim is negative, if it is. `measure` is None if the claim cannot
    be normalised. `objective` is the divergence, or minus the entropy where a continuous problem
    has no prior. `distance` is the total variation from the solution. `violations` gives, by
    position, how far the statements that are not linear are broken. `is_optimal(tol)` says whether
    it meets the optimality conditions, for a claim that is further than that from the solution.
    """

    mass: float
    negative: str | None = None
    measure: Measure | None = None
    objective: float = math.nan
    distance: float = math.nan
    violations: Mapping[int, float] = field(default_factory=dict)
    is_optimal: Callable[[float], bool] = lambda tol: False


@dataclass(repr=False)
class Verdict(Displayed):
    """Whether a claim is the solution. Its truth value is `holds`.

    `reason` is the first that applies of "negative", "mass", "constraint" and "not_optimal".
    `distance` is the total variation between the normalised claim and `solution`, and `excess`
    how far the claim's objective lies above the optimum. `fitted` holds the free constants' values.
    """

    reason: str | None
    mass: float
    distance: float
    excess: float
    statements: list[Line]
    solution: Solution
    claim: str
    tol: float
    negative: str | None = None
    solves_other_direction: bool = False
    fitted: dict[str, float] = field(default_factory=dict)

    @property
    def holds(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        return self.holds

    @property
    def digits(self) -> int:
        """To how many decimal places the normalised claim agrees with the solution."""
        return 0 if not self.distance < 1 else int(-math.log10(max(self.distance, 1e-15)))

    @property
    def only_constant_wrong(self) -> bool:
        return self.reason == "mass" and self.distance <= self.tol

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        if self.reason is None and self.distance > self.tol:
            return (
                "holds: it meets the statements and the optimality conditions, which fix the "
                f"optimum to only {self.digits} digits"
            )
        if self.reason is None:
            return f"holds to {self.digits} digits"
        if self.reason == "negative":
            return f"it is negative at {self.negative}"
        if self.only_constant_wrong:
            return (
                f"only its normalising constant is wrong: its mass is {self.mass:.10g}, "
                f"so multiply it by {1 / self.mass:.10g}"
            )
        if self.reason == "mass":
            return f"its mass is {self.mass:.10g}, not 1"
        if self.reason == "constraint":
            line = next(line for line in self.statements if line.status == "fails")
            if not line.target:
                return f"it breaks {line.statistic}"
            ends = number(line.lower, 8), number(line.upper, 8)
            value = number(line.value, 16 if number(line.value, 8) in ends else 8) or "undefined"
            return f"under it {line.statistic} is {value}, not {line.target.removeprefix('== ')}"
        if any(line.status == "unknown" for line in self.statements):
            return "it is not the optimum"
        return "it meets every statement, but is not the optimum"

    def _page(self) -> Page:
        heading = f"The claim {self.summary}." if self else f"The claim fails: {self.summary}."
        failing_first = sorted(self.statements, key=lambda line: line.status != "fails")
        lines = self.statements if len(self.statements) <= SHOWN_LINES else failing_first
        rows: list[Any] = [
            [line.statistic, line.target, number(line.value, 10), line.status]
            for line in lines[:SHOWN_LINES]
        ]
        rescaled = self.reason == "mass" and bool(rows)
        header = ["statement", "target", "normalised claim" if rescaled else "claim", ""]
        notes = [f"Mass: {self.mass:.10g}."]
        if not math.isnan(self.excess):
            side = "worse than" if self.excess >= 0 else "better than"
            size = f"{abs(self.excess):.3g} {side}" if abs(self.excess) > 1e-12 else "equal to"
            size = size.replace("inf ", "infinitely ")
            broken = ", which only breaking a statement allows" * (self.excess < -self.tol)
            notes.append(f"Objective: {size} the optimum{broken}.")
        if not math.isnan(self.distance):
            notes.append(
                f"Distance from the solvers' answer{', once normalised' * rescaled}: "
                f"{self.distance:.2g} in total variation, so {self.digits} "
                f"{'digit agrees' if self.digits == 1 else 'digits agree'}."
            )
        if self.solves_other_direction:
            other = "reverse" if self.solution.direction == "forward" else "forward"
            notes.append(f"It solves the {other} problem; this one is {self.solution.direction}.")
        notes.append(f"The solvers' answer is {certificate_text(self.solution.certificate)}.")
        lead, formula = [f"Claimed: p = {self.claim}"], self.solution.formula
        lead += [f"with the best fit {params_text(self.fitted)}"] * bool(self.fitted)
        label = "Optimum" + ", where it is not 0" * (not self.solution.has_finite_multipliers)
        return Page(heading, lead, formula, f"{label}: p =", header, rows, notes)

    def to_dict(self) -> dict[str, Any]:
        names = ["holds", "reason", "summary", "claim", "mass", "distance", "excess", "digits"]
        fields = {
            name: getattr(self, name) for name in [*names, "solves_other_direction", "fitted"]
        }
        lines = [asdict(line) for line in self.statements]
        return json_ready({**fields, "formula": self.solution.formula, "statements": lines})


@dataclass(repr=False)
class FamilyVerdict(Displayed):
    """A verdict for each value of the parameters. Indexing gives one."""

    params: list[Params]
    verdicts: list[Verdict]

    def __len__(self) -> int:
        return len(self.verdicts)

    def __getitem__(self, member: int) -> Verdict:
        return self.verdicts[member]

    def __bool__(self) -> bool:
        return self.holds

    @property
    def holds(self) -> bool:
        return all(self.verdicts)

    @property
    def reason(self) -> str | None:
        """The reason at the first value where the claim fails."""
        return next((verdict.reason for verdict in self.verdicts if not verdict), None)

    @property
    def mass(self) -> np.ndarray:
        return np.array([verdict.mass for verdict in self.verdicts])

    @property
    def distance(self) -> np.ndarray:
        return np.array([verdict.distance for verdict in self.verdicts])

    @property
    def failures(self) -> list[Params]:
        """The values at which the claim fails."""
        return [values for values, verdict in zip(self.params, self.verdicts) if not verdict]

    @property
    def summary(self) -> str:
        if self.holds:
            digits = min(verdict.digits for verdict in self.verdicts)
            return f"holds at all {len(self)} values, to {digits} digits"
        failures = self.failures
        listed = "; ".join(map(params_text, failures[:3])) + "; ..." * (len(failures) > 3)
        return f"fails at {len(failures)} of {len(self)} values: {listed}"

    def _page(self) -> Page:
        failed = [pair for pair in zip(self.params, self.verdicts) if not pair[1]]
        notes = [
            f"At {params_text(at)}: {verdict.summary}." for at, verdict in failed[:SHOWN_LINES]
        ]
        notes += [f"{len(failed) - len(notes)} more are in .failures."] * (len(failed) > len(notes))
        return Page(f"The claim {self.summary}.", [f"Claimed: p = {self[0].claim}"], notes=notes)

    def to_dict(self) -> dict[str, Any]:
        members = [{"params": at, **v.to_dict()} for at, v in zip(self.params, self.verdicts)]
        fields = {"holds": self.holds, "reason": self.reason, "summary": self.summary}
        return json_ready({**fields, "members": members})
