"""From a proof of infeasibility to the fewest statements, and components, that clash."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from mce.compiling.model import Model
from mce.compiling.naming import component_name, conflict_text
from mce.continuous.diagnosis.combination import ROUNDING, Combination
from mce.continuous.diagnosis.farkas import Farkas, Feasibility
from mce.errors import InfeasibleError
from mce.language.expression.structure import walk
from mce.proof.conflict import NOT_MINIMAL, components_text, minimal_conflict, vanishing_text
from mce.quadrature.support import Support


def infeasible(model: Model, farkas: Farkas, proof: Feasibility) -> InfeasibleError:
    system, positions = farkas.system, farkas.system.positions
    findings: dict[bytes, Feasibility] = {}

    def decide(rows: np.ndarray) -> Feasibility:
        if rows.tobytes() not in findings:
            findings[rows.tobytes()] = farkas.decide(rows & system.bounded)
        return findings[rows.tobytes()]

    def clashing(owners: np.ndarray, chosen: Iterable[int]) -> Collection[int] | None:
        nonlocal proof
        found = decide(np.isin(owners, list(chosen)))
        proof = found if found.kind == "infeasible" else proof
        return owners[found.rows].tolist() if found is proof else None

    needs = {statement.position: statement.needs for statement in model.statements}
    conflict = minimal_conflict(
        positions[proof.rows].tolist(), lambda chosen: clashing(positions, chosen), needs
    )
    in_conflict = np.isin(positions, conflict)
    lines, rows = [conflict_text(model.constraints, conflict)], np.arange(len(positions))
    undecided = (
        np.frombuffer(key, bool) for key, found in findings.items() if found.kind == "unknown"
    )
    if any(in_conflict[part].all() for part in undecided):
        lines.append(NOT_MINIMAL)
    if np.count_nonzero(in_conflict) > len(conflict):
        kept = minimal_conflict(rows[proof.rows].tolist(), lambda chosen: clashing(rows, chosen))
        first = {position: rows[positions == position][0] for position in conflict}
        names = [
            component_name(model.statements[positions[row]], row - first[positions[row]], None)
            for row in kept
        ]
        lines.append(components_text(names))
    return InfeasibleError("\n".join([*lines, _cause(model, farkas, proof, in_conflict)]), conflict)


def _cause(model: Model, farkas: Farkas, proof: Feasibility, rows: np.ndarray) -> str:
    """The last sentence: what lies behind the conflict, and what to do about it."""
    system, support = farkas.system, farkas.support
    if support.within and farkas.decide(rows, Support(system.domain)).kind == "interior":
        return (
            "The prior's zeros are the cause: this divergence keeps the density 0 wherever the "
            "prior is. Give the prior some weight there."
        )
    if proof.vanishing is not None:
        return vanishing_text(model.constraints[system.positions[proof.vanishing]])
    nodes = (node for row in np.flatnonzero(rows).tolist() for node in walk(system.features[row]))
    if any(node.op in ("eq", "isin") and not node.names & support.discrete for node in nodes):
        return (
            "A density gives every single point probability 0. State the probability of a short "
            "interval, or make the variable Discrete, or use a Sample."
        )
    which = "it" if len(set(system.positions[rows])) == 1 else "one of them"
    h, ranges = proof.combination, "ranges" if system.domain.integers else "intervals"
    widen = f", or widen the {ranges}" * (h is not None and _rests_on_the_box(h))
    remedy = f"Loosen or remove {which}{widen}."
    if proof.is_marginal and not support.discrete:
        return f"Point masses might, but a density cannot. {remedy}"
    return remedy


def _rests_on_the_box(h: Combination) -> bool:
    """Whether the proof is seen to fail past an end of some interval, or outside the region."""
    support = h.support
    axes = np.eye(len(support.names))[
        :, [name not in support.domain.listed for name in support.names]
    ]
    starts = np.where(np.isfinite(support.box), support.box, support.samples[:, :1])
    steps = np.kron(axes, np.geomspace(1e-12, 1e12, 49))
    outside = np.hstack([starts[0] - steps, starts[1] + steps])
    outside = np.array(
        [support.snapped(name, row, -1) for name, row in zip(support.names, outside)]
    )
    return bool((h.excess(outside) > ROUNDING).any())
