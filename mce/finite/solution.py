"""The solution of a problem on a finite space."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.compiling.finite import caps_of, with_caps
from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.engines import Answer
from mce.finite.curvature import gram
from mce.finite.distribution import Distribution
from mce.finite.likelihood import LikelihoodRatio, has_likelihood, likelihood_ratio, no_likelihood
from mce.finite.recomputing import require_means, scores_of, with_tiny
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Caps, Statement
from mce.language.usage_errors import counted
from mce.program.arrays import Array
from mce.results.closed_form import ClosedForm
from mce.results.fit import Fit
from mce.results.formula import Formula, formula_of
from mce.results.layout import json_ready, number
from mce.results.lines import Line
from mce.results.solution import Solution
from mce.spaces import Sample
from mce.spaces.measure import TINY_MASS, FiniteMeasure, log_of, normalised_logs, read_only
from mce.spaces.priors import log_weights

# The conic engine's masses are accurate in sum, so an event rarer than this holds mostly error.
_CONIC_NOISE = 1e-7
# An edit to a row this much lighter than the average would hardly move the certified means.
_LIGHT_ROW = 1e-6


class FiniteSolution(Distribution, Solution):
    """A certified distribution on a product space or a sample. `p` has the space's shape."""

    _DERIVED = (
        *Solution._DERIVED,
        *("_total", "_degrees_of_freedom", "_prior", "_prior_logs", "_logs"),
    )
    __repr__ = Solution.__repr__
    # Which of the kept outcomes no statement forces to 0, if any is forced.
    _unforced: Array | None = None
    # The certified means and their sizes, until a query has checked them against the data.
    _certified_means: tuple[Array, Array] | None = None

    def __init__(
        self,
        model: Model,
        params: Params,
        fit: Fit,
        p: Array,
        ground: Ground,
        answer: Answer | None = None,
    ) -> None:
        Solution.__init__(self, model, params, fit)
        self._p, self._ground = p, ground
        if fit.certificate.engine == "conic":
            self._noise = _CONIC_NOISE
        if answer is None:
            return
        if len(answer.forcing):
            self._unforced = np.zeros(ground.size, bool)
            for block in answer.program.outcomes.blocks:
                self._unforced[block.index] = True
        if isinstance(self.space, Sample) and self.space.table.may_change_unseen and fit.pieces:
            if p.min() * p.size < _LIGHT_ROW:
                self.space.require_unchanged(())  # takes the checksums now
            audit = answer.audit
            means = (audit.attained / audit.attained[0] + answer.program.centre)[:, 0]
            self._certified_means = means, np.abs(means) + audit.spread[:, 0]

    def _measure(self) -> FiniteMeasure:
        measure = super()._measure()
        if self._certified_means is not None:
            require_means(self._ground, self._fit.pieces, self._p, *self._certified_means)
            self._certified_means = None
        return measure

    @cached_property
    def _total(self) -> float | None:  # type: ignore[override]
        return self._model.total

    @cached_property
    def _prior(self) -> Array:
        return self._ground.masses_of(self._model.prior)

    @property
    def prior(self) -> Array:
        """The normalised prior, in the shape of `p`."""
        return read_only(self._prior)

    def _kept_log_prior(self) -> Array:
        logs = log_weights(self.space, self._model.prior, self.params)
        return normalised_logs(np.zeros(self._ground.size) if logs is None else logs)

    @cached_property
    def _prior_logs(self) -> Array | None:
        if self._model.prior is None or self._prior.min() >= TINY_MASS:
            return None
        return with_tiny(self._prior, self._ground.spread_out(self._kept_log_prior(), -np.inf))

    def _log_prior(self) -> Array:
        return log_of(self._prior) if self._prior_logs is None else self._prior_logs

    @cached_property
    def _logs(self) -> Array | None:  # type: ignore[override]
        """The log masses from the solution's formula, if some masses are too small for floats."""
        ground, fit, divergence = self._ground, self._fit, self._divergence
        if np.count_nonzero(self._p >= TINY_MASS) == ground.size or not self._model.is_linear:
            return None
        self._measure()  # refuses data that has changed
        caps = self._caps()
        with np.errstate(all="ignore"):
            theta = divergence.score_weights(fit.weights)
            logs = divergence.log_ratio(scores_of(ground, fit.pieces, theta))
            if caps is not None:
                logs = np.clip(logs, *np.log(caps))
            if self.has_prior or caps is not None or not divergence.rescales:
                logs += self._kept_log_prior()
        if self._unforced is not None:
            logs[~self._unforced] = -np.inf
        return with_tiny(self._p, ground.spread_out(logs, -np.inf))

    def _prior_measure(self) -> FiniteMeasure:
        self._measure()  # refuses data that has changed
        return self._ground.measure(self._prior, self._total, self._log_prior)

    def _caps(self) -> tuple[float, float] | None:
        model = self._model
        return with_caps(model.direction, list(caps_of(model, self.params).values())).caps

    @cached_property
    def has_unique_multipliers(self) -> bool:
        """False if some statements are redundant, so that other multipliers give the same p."""
        unique, caps = super().has_unique_multipliers, self._caps()
        is_clipped = self._divergence.reaches_zero or caps is not None
        if not (unique and is_clipped and self._model.is_linear) or self.space.is_partitioned:
            return unique
        from mce.results.hessian import binding_axes

        # A mass at 0 or at a cap does not answer its score, so only the others tell rows apart.
        return not binding_axes(self, self._gram(()))[1]

    @property
    def is_split(self) -> bool:
        """Whether mass where the prior is 0 could lie elsewhere; this split has most entropy."""
        return self._fit.split

    @property
    def _scope(self) -> Any:
        return self._ground.scope

    @cached_property
    def _closed_form(self) -> ClosedForm | None:
        support = None if self.has_finite_multipliers else self.log_p > -np.inf
        return ClosedForm.of(self, self._caps(), support)

    def _make_formula(self) -> Formula:
        fit, caps = self._fit, self._caps()
        prior = self._prior_text()
        if not self.has_prior and (not self._divergence.rescales or caps is not None):
            prior = f"(1/{self._ground.size})"
        return formula_of(
            self._divergence, prior, fit.pieces, self._shown_weights, self.params, caps
        )

    def _nonlinear_status(self, statement: Statement, line: Line) -> str:
        if not isinstance(statement.parts[0], Caps):
            return super()._nonlinear_status(statement, line)
        caps = caps_of(self._model, self.params)[statement.position]
        at_cap = np.isclose(self._ratio_range(), caps, rtol=1e-6, atol=0)
        return "binds" if at_cap.any() else "slack"

    def _ratio_range(self) -> tuple[float, float]:
        log_q = self._log_prior()
        with np.errstate(over="ignore"):
            ratios = np.exp(self.log_p[log_q > -np.inf] - log_q[log_q > -np.inf])
        return ratios.min(), ratios.max()

    def _largest_mass(self) -> float:
        return self.p.max()

    def _ground_text(self) -> str:
        kind = "row" if isinstance(self.space, Sample) else "outcome"
        return f"on {counted(self._ground.size, kind)}"

    def _summary_text(self) -> str:
        text = super()._summary_text()
        if isinstance(self.space, Sample):
            largest = self._largest_mass() * self._ground.size
            text += f"   effective size {number(self.effective_size, 5)}"
            text += f"   largest weight {number(largest, 3)} times the mean"
        return text

    @cached_property
    def _degrees_of_freedom(self) -> int | None:
        """The independent equalities less the free parameters, where empirical likelihood holds."""
        if not has_likelihood(self._model):
            return None
        fit = self._fit
        redundant = np.setdiff1d(fit.dependent, fit.forcing)
        return max(len(fit.weights) - 1 - len(redundant) - len(fit.free), 0)

    def likelihood_ratio(self) -> LikelihoodRatio:
        """The empirical-likelihood test that the rows were drawn where the statements hold.

        It has `.statistic`, `.df` and `.pvalue`. Any problem but one on a Sample with no prior, in
        reverse and under hard equalities, is an `InputError`.
        """
        if self._degrees_of_freedom is None:
            raise no_likelihood()
        return likelihood_ratio(self.divergence, self._ground.size, self._degrees_of_freedom)

    def _gram(self, extra: Sequence[Expression]) -> Array:
        if self.space.is_partitioned:
            return Solution._gram(self, extra)
        model = self._model
        divergence = with_caps(model.direction, list(caps_of(model, self.params).values()))
        return gram(model, self._ground, divergence, self._p, self._fit.pieces, extra)

    def to_dict(self) -> dict[str, Any]:
        extra: dict[str, Any] = {"p": self.p}
        if not isinstance(self.space, Sample):
            extra["space"] = {name: self.space.levels(name)[0] for name in self.space.names}
        return {**super().to_dict(), **json_ready(extra)}
