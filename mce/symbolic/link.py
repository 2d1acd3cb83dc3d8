"""A divergence in exact terms: how p/q depends on the form λ0 + Σ λj fj."""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from mce.program.divergences import Member


class Link(NamedTuple):
    """`order` is the power of p/q that equals the form, unless the divergence `rescales`."""

    divergence: Member
    order: sp.Expr

    def form(self, ratio: sp.Expr) -> sp.Expr:
        return sp.log(ratio) if self.divergence.rescales else ratio**self.order

    def ratio(self, form: sp.Expr) -> sp.Expr:
        if self.divergence.rescales:
            return sp.exp(form)
        return (sp.Max(form, 0) if self.divergence.reaches_zero else form) ** (1 / self.order)

    @property
    def sign(self) -> int:
        """Whether mass rises or falls with the form."""
        return -1 if self.divergence.has_pole else 1
