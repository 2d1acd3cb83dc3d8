"""Which variables must be integrated together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from mce.errors import InputError
from mce.language.expression.nodes import Expression, add, join
from mce.language.usage_errors import brief
from mce.quadrature.algebra import as_arithmetic, factors, product, terms
from mce.quadrature.domain import Domain
from mce.quadrature.polynomial import Polynomial, expand
from mce.quadrature.preparing import ZERO

Group = tuple[str, ...]

MOST_COUPLED = 3


def groups_of(domain: Domain, links: Iterable[Collection[str]]) -> list[Group]:
    """The finest partition of the variables that keeps each link, and the region, in one piece."""
    label = {name: {name} for name in domain.names}
    for link in [*links, *[part.names for part in (*_conditions(domain), *domain.floors)]]:
        if len(link) > 1 and not label[next(iter(link))].issuperset(link):
            merged = set().union(*[label[name] for name in link])
            label.update(dict.fromkeys(merged, merged))
    groups: dict[int, list[str]] = {}
    for name in domain.names:
        groups.setdefault(id(label[name]), []).append(name)
    return [tuple(group) for group in groups.values()]


def _conditions(domain: Domain) -> list[Expression]:
    return [] if domain.where is None else factors(domain.where)


def restricted(domain: Domain, group: Sequence[str]) -> Domain:
    """The domain of some whole groups, with the variables in the order given."""
    ends, names = dict(zip(domain.names, domain.ends)), set(group)
    conditions = [part for part in _conditions(domain) if part.names <= names]
    where = join("and", conditions) if len(conditions) > 1 else next(iter(conditions), None)
    return replace(
        domain,
        names=tuple(group),
        is_coupled=domain.is_coupled and len(group) > 1,
        ends=tuple(ends[name] for name in group),
        where=where,
        integers=tuple(name for name in domain.integers if name in names),
        floors=tuple(floor for floor in domain.floors if floor.names <= names),
        marks=tuple(mark for mark in domain.marks if mark.names <= names),
    )


def _by_group(parts: list[Expression], groups: Sequence[Group]) -> list[list[Expression]] | None:
    """The parts that lie in each group, constants in the first that has any other."""
    index = {name: at for at, group in enumerate(groups) for name in group}
    dealt: list[list[Expression]] = [[] for _ in groups]
    for part in parts:
        if len(owners := {index[name] for name in part.names}) > 1:
            return None
        if owners:
            dealt[owners.pop()].append(part)
    next(filter(None, dealt), dealt[0]).extend(part for part in parts if not part.names)
    return dealt


def split_sum(node: Expression, groups: Sequence[Group]) -> list[Expression] | None:
    """A term for each group, ZERO where there is none; None if a term couples two groups."""
    dealt = _by_group(terms(node), groups)
    return None if dealt is None else [add(*parts) if parts else ZERO for parts in dealt]


def split_product(node: Expression, groups: Sequence[Group]) -> list[Expression] | None:
    """A factor for each group, ONE where there is none; None if a factor couples two groups."""
    dealt = _by_group(factors(node), groups)
    return None if dealt is None else [product(parts) for parts in dealt]


def separated(
    node: Expression, groups: Sequence[Group], centre: Callable[[Expression], float] | None = None
) -> list[tuple[float, dict[int, Expression]]] | None:
    """The node as a weighted sum of products, each with a factor in some of the groups.

    A part in one group is multiplied out as its `centre` plus its distance from that.
    """
    owner = {name: at for at, group in enumerate(groups) for name in group}
    atoms: list[tuple[int, Expression]] = []
    known: dict[Hashable, Polynomial] = {}

    def atom(part: Expression) -> Polynomial | None:
        if len(owners := {owner[name] for name in part.names}) > 1:
            opened = as_arithmetic(part)
            return None if opened is None else expand(opened, atom)
        if part.key not in known:
            level = centre(part) if centre else 0.0
            known[part.key] = {(len(atoms),): 1.0, (): level}
            atoms.append((owners.pop(), part - level if level else part))
        return known[part.key]

    @cache
    def factor(indices: tuple[int, ...]) -> Expression:
        return product([atoms[index][1] for index in indices])

    def factors_of(monomial: tuple[int, ...]) -> dict[int, Expression]:
        owners = {atoms[index][0] for index in monomial}
        return {at: factor(tuple(i for i in monomial if atoms[i][0] == at)) for at in owners}

    if (found := expand(node, atom)) is None:
        return None
    return [(weight, factors_of(monomial)) for monomial, weight in found.items() if weight]


def too_many(group: Sequence[str], cause: str, remedy: str) -> InputError:
    shown = ", ".join(group if len(group) <= 12 else [*group[:10], "...", group[-1]])
    return InputError(
        f"{cause} the {len(group)} variables {shown}, and at most {MOST_COUPLED} can be "
        f"integrated together. {remedy}"
    )


def unanswerable(group: Sequence[str], feature: Expression) -> InputError:
    remedy = "Estimate its mean from the draws of solution.sample(n)."
    return too_many(group, f"{brief(feature)} couples", remedy)
