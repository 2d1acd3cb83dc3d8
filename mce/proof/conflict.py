"""Shrinking a set of statements that clash until every one of them is needed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping

# Given some items: a part of them that cannot hold together, or None if they all can.
Oracle = Callable[[set[int]], Collection[int] | None]


def minimal_conflict(
    clashing: Iterable[int], oracle: Oracle, needs: Mapping[int, Collection[int]] | None = None
) -> list[int]:
    """A minimal part of `clashing` that the oracle still refuses.

    An item stays together with those that it `needs`, such as a variance with its pinned mean.
    """
    requires = needs or {}

    def closed(items: Iterable[int]) -> set[int]:
        whole = set(items)
        more = {need for item in whole for need in requires.get(item, ())} - whole
        return closed(whole | more) if more else whole

    conflict = closed(clashing)
    for item in sorted(conflict, reverse=True):
        if item in conflict:
            rest = {other for other in conflict if item not in closed([other])}
            smaller = oracle(rest) if rest else None
            if smaller is not None:
                conflict = closed(smaller)
    return sorted(conflict)
