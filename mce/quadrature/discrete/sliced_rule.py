"""The rule for a few discrete values beside other variables: the rules of its slices, joined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.proof.pass_rule import Limit
from mce.quadrature.base_rule import Rule
from mce.quadrature.density import NO_MASS
from mce.quadrature.discrete.sliced_density import SlicedDensity
from mce.quadrature.discrete.slices import Slice
from mce.quadrature.domain import Domain

# However small a slice's share, its rule should be this good, since the share rests on it.
_ROUGHEST = 1e-4


@dataclass
class SlicedEstimate:
    """For each slice with mass: its own estimate, and its largest share of any sum."""

    parts: dict[int, tuple[Any, float]]

    @property
    def error(self) -> float:
        return sum(share * part.error for part, share in self.parts.values())

    @property
    def beyond(self) -> float:
        return sum(share * part.beyond for part, share in self.parts.values())


class SlicedRule(Rule):
    domain: Domain

    def __init__(self, domain: Domain, slices: Sequence[Slice], rules: Sequence[Any]) -> None:
        self.domain, self.slices, self.parts = domain, slices, rules

    @classmethod
    def first(
        cls,
        domain: Domain,
        slices: Sequence[Slice],
        hints: tuple[Sequence[Expression], Expression, np.ndarray | None, Any],
        rule_for: Callable[..., Any],
    ) -> SlicedRule:
        features, prior, targets, near = hints
        others = zip(getattr(near, "slices", ()), getattr(near, "parts", ()))
        nearby = {tuple(piece.values.items()): part for piece, part in others}
        kept, rules = [], []
        for piece in slices:
            own, aims = _hints(piece, features, targets)
            place = nearby.get(tuple(piece.values.items()))
            if not abs(getattr(place, "log_mass", 0.0)) < -NO_MASS:
                place = None
            rule = rule_for(piece.domain, own, piece.of(prior), aims, place)
            if piece.domain.where is None or _has_nodes(rule):
                kept.append(piece)
                rules.append(rule)
        if not rules:
            raise InputError("No outcome meets where=. Loosen the condition.")
        return cls(domain, kept, rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.domain, self.slices, self.parts)

    def _with(self, rules: Sequence[Any]) -> SlicedRule | None:
        """The rule with those parts replaced that are not None; None if all are."""
        if all(rule is None for rule in rules):
            return None
        merged = [old if new is None else new for old, new in zip(self.parts, rules)]
        return type(self)(self.domain, self.slices, merged)

    @cached_property
    def _spans(self) -> list[slice]:
        stops = np.cumsum([len(rule.log_weights) for rule in self.parts]).tolist()
        return [slice(start, stop) for start, stop in zip([0, *stops], stops)]

    @cached_property
    def log_weights(self) -> np.ndarray:
        return np.concatenate([rule.log_weights for rule in self.parts])

    @property
    def tolerance(self) -> float:
        return max(rule.tolerance for rule in self.parts)

    @property
    def limit(self) -> Limit:
        return max(rule.limit for rule in self.parts)

    def points(self) -> np.ndarray:
        return np.hstack([s.lifted(rule.points()) for s, rule in zip(self.slices, self.parts)])

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        pairs = zip(self.slices, self.parts)
        return np.hstack(
            [rule.tabulate(list(map(s.of, expressions)), precise) for s, rule in pairs]
        )

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        sizes, signs = zip(*[r.logs(s.of(expression)) for s, r in zip(self.slices, self.parts)])
        return np.concatenate(sizes), np.concatenate(signs)

    def example(self, faulty: np.ndarray) -> str | None:
        for piece, rule, span in zip(self.slices, self.parts, self._spans):
            if faulty[span].any() and (words := rule.example(faulty[span])) is not None:
                return f"{piece}, {words}"
        return None

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> SlicedEstimate:
        masses = np.exp(log_masses - log_masses.max())
        sizes = np.array([[masses[s].sum(), *abs(table[:, s]) @ masses[s]] for s in self._spans])
        shares = (sizes / np.maximum(sizes.sum(axis=0), 1e-300)).max(axis=1).tolist()
        parts = {}
        for at, (rule, span) in enumerate(zip(self.parts, self._spans)):
            if (top := log_masses[span].max()) > -np.inf:
                rows = table[table[:, span].any(axis=1), span]
                parts[at] = rule.estimate(rows, log_masses[span] - top), shares[at]
        return SlicedEstimate(parts)

    def refine(self, estimate: SlicedEstimate, tolerance: float) -> SlicedRule | None:
        rules: list[Any] = [None] * len(self.parts)
        for at, (part, share) in estimate.parts.items():
            own = max(tolerance, min(tolerance / max(share, 1e-300), _ROUGHEST))
            rules[at] = self.parts[at].refine(part, own)
        return self._with(rules)

    def widened(self) -> SlicedRule | None:
        return self._with([rule.widened() for rule in self.parts])

    def adapted_to(self, density: SlicedDensity) -> SlicedRule | None:
        pairs = zip(self.parts, density.parts)
        return self._with([None if part is None else rule.adapted_to(part) for rule, part in pairs])

    def cut(self, expressions: Sequence[Expression]) -> SlicedRule:
        rules = [r.cut(list(map(s.of, expressions))) for s, r in zip(self.slices, self.parts)]
        return type(self)(self.domain, self.slices, rules)

    def coarsened(self, share: float) -> SlicedRule | None:
        return self._with([rule.coarsened(share) for rule in self.parts])

    def independent(self, expression: Expression, tolerance: float | None = None) -> SlicedDensity:
        return SlicedDensity(self, expression, tolerance or self.tolerance)


def _hints(
    piece: Slice, features: Sequence[Expression], targets: np.ndarray | None
) -> tuple[list[Expression], np.ndarray | None]:
    """The features that vary on a slice. A conditional mean, x − m with target 0, is x with m."""
    aims = np.zeros(len(features)) if targets is None else targets
    shared: list[tuple[Expression, float]] = []
    own: list[tuple[Expression, float]] = []
    for feature, aim in zip(features, aims.tolist()):
        part = piece.of(feature)
        if part.op == "add" and len(part.args) == 2 and not part.args[1].names:
            part, aim = part.args[0], aim - float(part.args[1])
        if part.names:
            (shared if part is feature else own).append((part, aim))
    found = shared + own  # of two means, the later one counts
    return [part for part, _ in found], None if targets is None else np.array([a for _, a in found])


def _has_nodes(rule: Any) -> bool:
    try:
        return bool((rule.log_weights > -np.inf).any())
    except InputError:  # `where` holds nowhere on it
        return False
