"""What finite and continuous solutions share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mce.compiling.model import Model, Params, params_text
from mce.errors import InputError, suggestion
from mce.extras import require
from mce.families.naming import Named
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Cells, Statement
from mce.language.statements.queries import Measure, value_of
from mce.language.text.resolving import as_statistic
from mce.limits import MAX_DRAWS
from mce.program.arrays import Array
from mce.results.closed_form import ClosedForm, required
from mce.results.family import family_of
from mce.results.fit import Certificate, Fit, in_statement_order
from mce.results.formula import Formula, formula_of
from mce.results.layout import Displayed, Page, number
from mce.results.lines import Line
from mce.results.noise import without_noise
from mce.results.report import data_of, page_of, solved_lines


class Solution(Displayed):
    """The distribution nearest to the prior that meets the statements, with its certificate.

    Forward, p = q·exp(λ0 + Σ λj fj); reverse, p = q/(λ0 + Σ λj fj). `intercept` is λ0, and
    `multipliers` are the λj in statement order.
    """

    # Worked out from the model on first use, or else before pickling, which leaves the model out.
    _DERIVED: tuple[str, ...] = (
        "statements",
        "formula",
        "_closed_form",
        "_by_statement",
        "_labels",
        "_params_text",
        "has_unique_multipliers",
    )

    def __init__(self, model: Model, params: Params, fit: Fit) -> None:
        self._model, self._fit = model, fit
        self.space, self.params, self.title = model.space, params, model.title
        self._divergence, self.has_prior = model.direction, model.prior is not None
        self.direction: Any = model.direction.direction
        self.intercept, self.divergence = fit.weights.item(0), fit.divergence
        self.certificate: Certificate = fit.certificate

    if TYPE_CHECKING:
        # Whether there is a `p` or a `cdf` depends on the space, which is known only at run time.
        def __getattr__(self, name: str) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in self._DERIVED}
        return {**vars(self), **state, "_model": None, "_fit": replace(self._fit, pieces=[])}

    @abstractmethod
    def _measure(self) -> Measure:
        """The distribution, in the form on which statistics are computed."""

    @abstractmethod
    def _prior_measure(self) -> Measure | None:
        """The normalised prior, if it is proper."""

    @property
    def _objective(self) -> float:
        """What was minimised, without soft penalties, in the terms of `ClaimFacts.objective`."""
        return self.divergence

    def evaluate(self, statistic: Any) -> Any:
        """The value of a statistic, or of its text, under this distribution."""
        return value_of(as_statistic(statistic, self.space.names), self._measure(), self.params)

    def _revise(self, **findings: Any) -> None:
        """Add what a search over means or parameters found, before the solution is handed out."""
        self._fit = replace(self._fit, **findings)
        self.certificate = self._fit.certificate

    @property
    def is_global(self) -> bool:
        """False for an optimum over a free mean or parameters that is only known to be local."""
        return self._fit.is_global

    @property
    def is_unique(self) -> bool:
        """False where other optima are known to be as good."""
        return self._fit.is_unique and not self._fit.split

    def _gram(self, extra: Sequence[Expression]) -> Array:
        """The dual's Hessian, extended to further features."""
        from mce.results.hessian import gram_by_means

        return gram_by_means(self, extra)

    def sensitivity(self, statistic: Any = None) -> Array:
        """How the solution moves as the targets do, with any parameters held.

        Parameters
        ----------
        statistic
            A statistic or its text. By default, the multipliers are differentiated.

        Returns
        -------
        numpy.ndarray
            The last axis runs over the targets as they were written, in the order of
            `multipliers`. A slack statement gives 0. A target with no derivative, such as one that
            forces zeros or the value of a `Quantile`, gives nan.

        Raises
        ------
        InputError
            Under a `Convex` statement, or if a derivative is infinite.

        Examples
        --------
        >>> x = mce.Discrete("x", range(1, 7))
        >>> mce.Problem(x, ["E(x) == 4.5"]).solve().sensitivity("P(x == 6)").round(4)
        array([0.2268])
        """
        from mce.results.sensitivity import sensitivity

        asked = None if statistic is None else as_statistic(statistic, self.space.names)
        return sensitivity(self, asked)

    def plot(self, *others: Any, **options: Any) -> Any:
        """Draw the solution against its prior; see `mce.plots.solution`."""
        from mce import plots

        return plots.solution(self, *others, **options)

    @cached_property
    def _by_statement(self) -> dict[int, Array]:
        return dict(in_statement_order(self._fit.pieces, self._fit.weights))

    @cached_property
    def _labels(self) -> list[str | None]:
        return [constraint.label for constraint in self._model.constraints]

    @property
    def multipliers(self) -> Array:
        """One entry per linear statement, or per component or cell of it, in statement order."""
        return np.concatenate([np.empty(0), *self._by_statement.values()])

    def multiplier(self, statement: str | int) -> Any:
        """The multiplier of the statement with this name or position; an array for a vector."""
        labels = self._labels
        if isinstance(statement, str):
            if labels.count(statement) != 1:
                found = "No statement is" if statement not in labels else "Several statements are"
                known = filter(None, labels) if statement not in labels else ()
                hint = suggestion(statement, known) or " Give its position, or use .named(label)."
                raise InputError(f"{found} named {statement!r}.{hint}")
            statement = labels.index(statement)
        if not (
            isinstance(statement, int | np.integer) and -len(labels) <= statement < len(labels)
        ):
            raise InputError(
                f"Give a statement's name, or its position from 0 to {len(labels) - 1}."
            )
        values = self._by_statement.get(int(statement) % len(labels))
        if values is None:
            raise InputError(f"Statement {statement} is not linear, so it has no multiplier.")
        return float(values[0]) if len(values) == 1 else values.copy()

    @cached_property
    def has_unique_multipliers(self) -> bool:
        """False if some statements are redundant, so that other multipliers give the same p."""
        parts = [piece.part for piece in self._fit.pieces]
        tables = any(type(p) is Cells and p.lower is p.upper and p.sd is None for p in parts)
        return not (tables or len(self._fit.dependent))

    @property
    def has_finite_multipliers(self) -> bool:
        """False if statements force zeros. The formula then holds on the outcomes that remain."""
        return not len(self._fit.forcing)

    @cached_property
    def formula(self) -> Formula | None:
        """The closed form, or None if a constraint that is not linear shaped the solution."""
        if not self._model.is_linear:
            return None
        formula = self._make_formula()
        formula.closed_form = self._closed_form
        return formula

    @cached_property
    def _closed_form(self) -> ClosedForm | None:
        return ClosedForm.of(self)

    @cached_property
    def family(self) -> Named | None:
        """The known family that it belongs to, with SciPy's `name` and frozen `distribution`."""
        return family_of(self, self._closed_form)

    def to_sympy(self) -> Any:
        """The whole density as a SymPy expression. A prior that is no expression stands as q."""
        require("sympy", "symbolic", "to_sympy")
        from mce.symbolic.translation import to_sympy

        return to_sympy(required(self._closed_form).expression(self.space))

    def latex(self) -> str:
        """The whole density as LaTeX, to six digits. A prior that is no expression stands as q."""
        return required(self._closed_form).latex(self.space)

    @cached_property
    def _shown_weights(self) -> Array:
        return without_noise(self)

    def _make_formula(self) -> Formula:
        fit = self._fit
        return formula_of(
            self._divergence, self._prior_text(), fit.pieces, self._shown_weights, self.params
        )

    def _prior_text(self) -> str:
        return "q" if self.has_prior or not self._divergence.rescales else "1"

    @cached_property
    def statements(self) -> list[Line]:
        """For each statement or component: target, prior and attained value, status, multiplier."""
        return list(self._lines())

    def table(self) -> Any:
        """`statements` as a pandas DataFrame."""
        pandas = require("pandas", "frames", "A table as a data frame")
        columns = list(Line.__dataclass_fields__)
        return pandas.DataFrame(map(asdict, self.statements), columns=columns).set_index(
            "statistic"
        )

    @property
    def _scope(self) -> Any:
        """Where the levels of tables are found."""
        return self.space

    def _lines(self) -> Iterator[Line]:
        return solved_lines(self)

    def _ratio_range(self) -> tuple[float, float]:
        """The least and greatest p/q, on the spaces that take a Ratio."""
        raise NotImplementedError

    def _nonlinear_status(self, statement: Statement, line: Line) -> str:
        if np.isnan(line.value):
            return "holds"
        at_bound = np.isclose(line.value, [line.lower, line.upper], rtol=1e-5, atol=0).any()
        return "binds" if at_bound else "slack"

    def _objective_text(self) -> str:
        if not self.has_prior and self._divergence.rescales:
            return "maximum entropy"
        return f"minimises {self._divergence.symbol}" + ", q uniform" * (not self.has_prior)

    @cached_property
    def _params_text(self) -> str:
        """The parameters that shaped the solution, without those that only a claim uses."""
        used = self._model.parameters() if self.params else set()
        shown = {name: value for name, value in self.params.items() if name in used}
        return f", {params_text(shown)}" if shown else ""

    def _ground_text(self) -> str:
        return f"on {', '.join(self.space.names)}"

    def _summary_text(self) -> str:
        values = {"divergence": self.divergence, "entropy": self.entropy}
        return "   ".join(f"{name} {number(v)}" for name, v in values.items() if not np.isnan(v))

    def _page(self) -> Page:
        return page_of(self)

    def to_dict(self) -> dict[str, Any]:
        """The solution as plain data, ready for JSON."""
        return data_of(self)


def draw_count(n: Any) -> int:
    """A valid number of draws."""
    if not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"The number of draws must be a whole number, 0 or more, not {n!r}.")
    if n > MAX_DRAWS:
        raise InputError(f"At most {MAX_DRAWS:,} draws are made at once. Ask in batches.")
    return int(n)
