"""Statements that need a moment which nothing pins."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence

from mce.errors import NotConvexError
from mce.language.expression.nodes import Parameter
from mce.language.statements.combinations import Functional
from mce.language.statements.constraints import Constraint
from mce.language.usage_errors import brief

# An error names at most this many free moments.
_MOST_NAMED = 12
_PREFIXES = {"E": "mean", "P": "share"}


def not_convex(
    constraint: Constraint,
    missing: Functional,
    constraints: Sequence[Constraint],
    first_free: Callable[[Sequence[Constraint]], Functional | None],
) -> NotConvexError:
    """The error, with a statement and a new parameter for each moment that is free."""
    taken = set(re.findall(r"\w+", " ".join(map(str, constraints))))
    pins: dict[str, Constraint] = {}
    moment: Functional | None = missing
    while moment is not None and len(pins) < _MOST_NAMED:
        name = _new_name(moment, taken | set(pins))
        pins[name] = moment == Parameter(name)
        moment = first_free([*constraints, *pins.values()])
    listed = ", ".join(repr(str(pin)) for pin in pins.values())
    return NotConvexError(
        f"{brief(constraint)} does not describe a convex set while {brief(missing)} is free. "
        f"Pin it with a hard equality: add {brief(missing)} == ... to the statements. If you do "
        f"not know the value, add {listed}, and call solve(free={list(pins)})."
    )


def _new_name(moment: Functional, taken: set[str]) -> str:
    stem, subject = _PREFIXES.get(moment.kind, moment.kind.lower()), str(moment.operands[0])
    stem += f"_{subject}" if subject.isidentifier() else ""
    names = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
    return next(name for name in names if name not in taken)
