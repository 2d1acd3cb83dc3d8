"""A solution as a table of statements, as a printed page, and as plain data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from mce.language.lowering.parts import Caps
from mce.program.arrays import Array
from mce.results.fit import Certificate, in_statement_order
from mce.results.layout import SHOWN_LINES, Page, json_ready, number
from mce.results.lines import Line, lines_of, width

if TYPE_CHECKING:
    from mce.results.solution import Solution


def solved_lines(solution: Solution) -> Iterator[Line]:
    fit, measures = solution._fit, (solution._measure(), solution._prior_measure())
    status = np.where(fit.binding, 1, 0)
    status[fit.dependent], status[fit.forcing] = 2, 3
    shown = dict(in_statement_order(fit.pieces, solution._shown_weights))
    codes: dict[int, Array] = {}
    for piece in fit.pieces:
        position = piece.statement.position
        codes[position] = np.maximum(codes.get(position, 0), status[piece.rows])
    for statement in solution._model.statements:
        lines = lines_of(statement, solution._scope, solution.params, *measures)
        for index, line in enumerate(lines):
            if statement.position in codes:
                code = codes[statement.position][index]
                line.status = ("slack", "binds", "redundant", "forces zeros")[code]
                line.multiplier = float(shown[statement.position][index])
            else:
                line.status = solution._nonlinear_status(statement, line)
            if isinstance(statement.parts[0], Caps):
                least, greatest = solution._ratio_range()
                line.ratios = float(least), float(greatest)
            if statement.constraint.sd is not None:
                line.status = "soft"
            yield line


def page_of(solution: Solution) -> Page:
    heading = f"{str(solution.direction).capitalize()} solution ({solution._objective_text()}) "
    heading += solution._ground_text() + solution._params_text
    if solution._model is None:
        lines, count = solution.statements[:SHOWN_LINES], len(solution.statements)
    else:
        lines = list(islice(solution._lines(), SHOWN_LINES))
        count = sum(map(width, solution._model.statements))
    rows: list[Any] = [
        [
            line.statistic if line.label is None else f"{line.label}: {line.statistic}",
            line.target,
            number(line.prior),
            _attained(line),
            line.status,
            number(line.multiplier),
        ]
        for line in lines
    ]
    notes = [f"{count - len(lines):,} more lines are in .table()."] * (count > len(lines))
    notes += [f"This is {solution.family}."] * (solution.family is not None)
    notes += [
        solution._summary_text(),
        certificate_text(solution.certificate),
        *solution._fit.remarks,
    ]
    if not solution.has_unique_multipliers and solution.has_finite_multipliers:
        notes.append(
            "Some lines follow from the others or from the total of 1, so the multipliers "
            "are not unique."
        )
    header = ["statement", "target", "prior", "attained", "status", "multiplier"]
    if all(np.isnan(line.prior) for line in lines):
        header, *rows = ([*row[:2], *row[3:]] for row in (header, *rows))
    lead = [heading] if solution.title else []
    label = "p =" if solution.has_finite_multipliers else "Where it is not 0, p ="
    return Page(solution.title or heading, lead, solution.formula, label, header, rows, notes)


def _attained(line: Line) -> str:
    """The attained value or range, without rounding noise beside a target of 0."""
    if line.ratios is not None:
        return " to ".join(number(end, 5) for end in line.ratios)
    return (
        "0" if line.status == "binds" and line.lower == line.upper == 0 else number(line.value, 8)
    )


def certificate_text(certificate: Certificate) -> str:
    parts = [f"residual {certificate.residual:.1e}", f"gap {certificate.gap:.1e}"]
    if certificate.quadrature is not None:
        parts.append(f"quadrature error {certificate.quadrature:.1e}")
    if certificate.agreement is not None:
        parts.append(f"Newton and conic engines agree to {certificate.agreement:.1e}")
    else:
        engine = "Newton" if certificate.engine == "newton" else "the conic engine"
        parts.append(f"{engine} alone")
    parts[-1] += f" ({certificate.note})" * bool(certificate.note)
    text = "certified: "
    if certificate.sampled is not None:
        text = f"checked on {certificate.sampled:,} points of a Python function: "
    text += ", ".join(parts)
    if certificate.limit.reason:
        text += f"; the limit is {certificate.limit.value:.0e}, since {certificate.limit.reason}"
    return text


def data_of(solution: Solution) -> dict[str, Any]:
    names = ["title", "params", "formula", "intercept", "multipliers"]
    names += ["has_unique_multipliers", "has_finite_multipliers", "divergence", "entropy"]
    names += ["is_global", "is_unique"]
    return json_ready(
        {
            "status": "optimal",
            "direction": solution.direction
            if isinstance(solution.direction, str)
            else {"power": solution.direction.alpha},
            **{name: getattr(solution, name) for name in names},
            "family": solution.family
            and {"name": solution.family.name, **solution.family.arguments},
            "statements": [asdict(line) for line in solution.statements],
            "certificate": asdict(solution.certificate)
            | {"limit": solution.certificate.limit._asdict()},
            "remarks": solution._fit.remarks,
        }
    )
