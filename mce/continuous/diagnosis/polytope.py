"""The curves to infinity on which each term of a sum outgrows the others.

With each variable as a power of T, a product of powers grows as a linear function of the exponents.
So a term leads somewhere just if it lies on the boundary of the Newton polytope, and the normal
there gives the curve.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from mce.asymptotics import Path, T
from mce.language.expression.nodes import Event, Expression
from mce.proof.faces import grow_face
from mce.quadrature.approaches import PATH_ERROR
from mce.quadrature.support import Support

_MOST_ORTHANTS, _MOST_TERMS = 16, 200


def dominant_curves(support: Support, expression: Expression) -> Iterator[Path]:
    names = [n for n in support.names if n in expression.names and n not in support.domain.listed]
    if len(names) < 2:
        return
    base, unit = dict(zip(support.names, support.samples[:, 0].tolist())), np.eye(len(names))
    # For each variable, the signs with which it can tend to infinity, and to 0.
    far = [support.exits(name) for name in names]
    near = [
        [-1.0] * (lo < 0 <= hi) + [1.0] * (lo <= 0 < hi) if name not in support.discrete else []
        for name, (lo, hi) in zip(names, map(support.ends.__getitem__, names))
    ]
    barred = np.vstack([unit[[not ways for ways in far]], -unit[[not ways for ways in near]]])
    exponents, normals = _exponents(expression, names), set()
    for term in exponents:
        columns = np.vstack([exponents - term, barred])
        columns = columns[columns.any(axis=1)].T
        normal = grow_face(columns, PATH_ERROR * abs(columns))[2]
        if normal.max() > PATH_ERROR:
            normals.add(tuple((normal / abs(normal).max()).round(14).tolist()))
    for powers in sorted(normals):
        ways = [
            [way * T**power for way in (outward if power > 0 else inward)]
            if power
            else [base[name]]
            for name, power, outward, inward in zip(names, powers, far, near)
        ]
        for curve in islice(product(*ways), _MOST_ORTHANTS):
            yield {**base, **dict(zip(names, curve))}


def _exponents(node: Expression, names: list[str]) -> np.ndarray:
    """A row for each product of powers in the node, once it is multiplied out."""
    op, args = node.op, node.args
    if op == "variable" or isinstance(node, Event) or not node.names:
        return np.array([[float(op == "variable" and node.detail == name) for name in names]])
    first, *others = parts = [_exponents(arg, names) for arg in args]
    if op in ("mul", "div"):
        found = first[:, None] + (others[0] if op == "mul" else -others[0])
    elif op == "sqrt" or (op == "pow" and not args[1].names):
        found = (first[:, None] + first) / 2 * (0.5 if op == "sqrt" else float(args[1]))
    else:
        found = np.vstack(parts) * (op != "log")
    return np.unique(found.reshape(-1, len(names)).round(14), axis=0)[-_MOST_TERMS:]
