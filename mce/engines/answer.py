"""What an engine returns or raises."""

from __future__ import annotations

from dataclasses import dataclass, field

from mce.program import Program
from mce.program.arrays import Array
from mce.proof.audit import Audit
from mce.proof.hull import Hull, Proof
from mce.proof.pass_rule import CONIC, STRICT, Limit
from mce.solvers.newton.redundancy import NONE


class NoSolution(Exception):
    """A verified proof that the program is infeasible, with the hull if it was found in one."""

    def __init__(self, proof: Proof, hull: Hull | None = None) -> None:
        super().__init__("the program is infeasible")
        self.proof, self.hull = proof, hull


@dataclass
class Answer:
    """A certified optimum. `program` is on the outcomes not forced to zero, with the masses."""

    program: Program
    theta: Array
    audit: Audit
    engine: str
    dependent: Array = field(default_factory=lambda: NONE)  # rows that the others imply
    forcing: Array = field(default_factory=lambda: NONE)  # rows that force outcomes to zero
    split: bool = False  # whether mass outside the prior's support could lie elsewhere
    agreement: float | None = None
    note: str = ""  # why there is no agreement

    def __post_init__(self) -> None:
        self.program.outcomes = self.audit.outcomes

    @property
    def limit(self) -> Limit:
        return CONIC if self.engine == "conic" else STRICT


def shortfall(report: Audit) -> str:
    return f"its best has residual {report.residual[0]:.1e} and gap {report.gap[0]:.1e}"
