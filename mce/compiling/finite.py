"""A model on a finite space as a Program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mce.compiling.merging import Groups, Merging
from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.compiling.pieces import Piece, averaged_in, bounds_of, names_in, pieces_of
from mce.errors import InputError
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Caps, Custom, Row, Statement
from mce.language.usage_errors import brief
from mce.program import Program
from mce.program.arrays import Array
from mce.program.convex import ConvexSet
from mce.program.divergences import Capped, Divergence, Member
from mce.program.features import Codes, Features
from mce.spaces import Sample
from mce.spaces.priors import log_weights

Compiler = Callable[[Model, Params], "Compiled"]


@dataclass
class Compiled:
    """A program, and what it takes to say in the user's terms what became of it."""

    model: Model
    ground: Ground
    program: Program
    pieces: list[Piece]
    # For each row of the blocks' conditions, the statements that it belongs to.
    conditioned: list[list[Statement]] = field(default_factory=list)
    caps: dict[int, tuple[float, float]] = field(default_factory=dict)  # by position
    sets: list[tuple[int, ConvexSet]] = field(default_factory=list)
    merging: Merging | None = None  # if the ground has one row for each group of the sample's

    @property
    def compiler(self) -> Compiler:
        """What compiles another model on the same space."""
        return compile_finite

    @property
    def has_q(self) -> bool:
        """Whether the solution's formula has a normalised prior in it, rather than q = 1."""
        return self.model.prior is not None or not self.program.direction.rescales

    def on_space(self, p: Array) -> tuple[Ground, Array]:
        """The ground of the model's space, and the program's (outcomes, batch) masses on it."""
        if self.merging is None:
            return self.ground, self.ground.spread_out(p.T)
        ground = Ground(self.model.space, self.ground.params)
        return ground, ground.spread_out(self.merging.on_rows(p.T))


def compile_finite(
    model: Model, params: Params, batch: int = 1, groups: Groups | None = None
) -> Compiled:
    """With a batch, parameters may be arrays and the prior may have a leading axis.

    With `groups`, the program has one outcome for each, if the prior allows.
    """
    pieces = pieces_of(model.statements)
    if isinstance(model.space, Sample) and model.space.table.is_watched:
        model.space.require_unchanged(names_in(pieces), averaged_in(pieces) if batch == 1 else ())
    merging = None if groups is None else groups.weighed(model, params, batch)
    ground = merging.ground(params) if merging else Ground(model.space, params)
    features = ground.operator(pieces, batch)
    lower, upper, sd = bounds_of(pieces, params, batch)
    if merging:
        log_prior: Array | None = merging.log_prior()
    else:
        log_prior = log_weights(model.space, model.prior, params, batch=batch > 1)
        if log_prior is not None and log_prior.ndim == 1:
            log_prior = log_prior[:, None]
    caps, sets = caps_of(model, params), sets_of(model, ground)
    conditioned, conditions = _conditions(pieces, ground, batch)
    program = Program.build(
        features,
        log_prior,
        lower,
        upper,
        with_caps(model.direction, list(caps.values())),
        sd,
        conditions,
        # A block of sparse rows would be far smaller than its own Gram matrix, and raking needs
        # all rows in one block.
        in_blocks=(features.exchangeable or isinstance(ground.scope, Sample))
        and not getattr(ground.scope, "is_sparse", False)
        and not (isinstance(features, Codes) and features.is_worth_fitting),
    )
    return Compiled(model, ground, program, pieces, conditioned, caps, sets, merging)


def compile_measuring(
    compiler: Compiler, model: Model, params: Params, features: Sequence[Expression], source: Any
) -> Compiled:
    """The model with rows for some features of `source`. They bound nothing, and come last."""
    owner = Statement(len(model.statements), source, ())
    statements = [*model.statements, *(measured(feature, owner) for feature in features)]
    return compiler(replace(model, statements=statements), params)


def caps_of(model: Model, params: Params) -> dict[int, tuple[float, float]]:
    """The bounds of each Ratio, by position."""
    if not model.has(Caps):
        return {}
    found = [(s, s.parts[0]) for s in model.statements]
    return {s.position: _caps(part, s, params) for s, part in found if type(part) is Caps}


def sets_of(model: Model, ground: Ground) -> list[tuple[int, ConvexSet]]:
    """The constraints that only CVXPY can state, each with its statement's position."""
    if not model.has(Custom):
        return []
    return [
        (statement.position, _set(part, statement, ground))
        for statement in model.statements
        for part in statement.parts
        if isinstance(part, Custom)
    ]


def with_caps(direction: Member, caps: Sequence[tuple[float, float]]) -> Divergence:
    """The direction under the tightest of these caps."""
    if not caps:
        return direction
    lo, hi = max(lo for lo, _ in caps), min(hi for _, hi in caps)
    return direction if lo == 0 and hi == np.inf else Capped(direction, lo, hi)


def _caps(part: Caps, statement: Statement, params: Params) -> tuple[float, float]:
    lo, hi = evaluate_constant(part.lo, params), evaluate_constant(part.hi, params)
    if not (0 <= lo < np.inf and hi >= 0):
        raise InputError(f"{brief(statement.constraint)} needs bounds that are not negative.")
    return float(lo), float(hi)


def _set(part: Custom, statement: Statement, ground: Ground) -> ConvexSet:
    places = np.arange(ground.size) if ground.places is None else ground.places
    return ConvexSet(brief(statement.constraint), ground.space.size, places, part.function)


def measured(feature: Expression, statement: Statement) -> Statement:
    """A statement that bounds nothing, and only brings a feature into a program."""
    return Statement(statement.position, statement.constraint, (Row(feature, -np.inf, np.inf),))


def conditions_of(pieces: Sequence[Piece]) -> tuple[list[Piece], list[list[Statement]]]:
    """The indicator of each distinct `given=` event, and the statements that use each."""
    users: dict[object, tuple[Statement, list[Statement]]] = {}
    for piece in pieces:
        if type(piece.part) is Row and (event := piece.part.condition) is not None:
            entry = users.setdefault(event.key, (measured(event, piece.statement), []))
            entry[1].append(piece.statement)
    if not users:
        return [], []
    indicators, statements = zip(*users.values())
    return pieces_of(indicators), list(statements)


def _conditions(
    pieces: Sequence[Piece], ground: Ground, batch: int
) -> tuple[list[list[Statement]], Features | None]:
    """The distinct `given=` events as an operator, with the statements of each row."""
    indicators, users = conditions_of(pieces)
    if not users:
        return [], None
    conditions = ground.operator(indicators, batch)
    refuse_unmet(indicators, conditions.moments(np.ones((ground.size, 1))).max(axis=1))
    ordered = sorted(zip(indicators, users), key=lambda pair: pair[0].start)
    return [statements for _, statements in ordered], conditions


def refuse_unmet(indicators: Sequence[Piece], counts: Array) -> None:
    """Name a `given=` event that no outcome meets, from the count on each row."""
    for indicator in indicators:
        if not counts[indicator.start - 1]:
            assert isinstance(indicator.part, Row)
            raise InputError(
                f"In {brief(indicator.statement.constraint)!r}: no outcome meets the condition "
                f"{brief(indicator.part.feature)}."
            )
