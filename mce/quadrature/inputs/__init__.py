"""Priors and claims, in any of their forms, as expressions."""

from mce.quadrature.inputs.forms import as_density

__all__ = ["as_density"]
