"""A space, what is known about a distribution on it, and a prior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from mce import engines, progress
from mce.backends import backend_for, finite_backend_for, local_backend_for, marginal_mean
from mce.compiling.model import Model, params_text, read_params
from mce.compiling.naming import titled
from mce.errors import InputError, suggestion
from mce.language.expression.nodes import Expression
from mce.language.expression.variables import Continuous, Discrete
from mce.language.lowering.parameters import require_parameters
from mce.language.statements.constraints import Constraint
from mce.language.statements.queries import value_of
from mce.language.text.resolving import as_assumptions, as_statistic
from mce.language.usage_errors import brief
from mce.limits import PROOF_SECONDS
from mce.program.divergences import Power, divergence_named
from mce.results.layout import SHOWN_LINES, Displayed, Page
from mce.results.solution import Solution
from mce.spaces import Sample, Space, as_space
from mce.spaces.priors import snapshot

# Each operation beyond a plain solve imports its package when called, to keep start-up short.
if TYPE_CHECKING:
    from concurrent.futures import Executor

    from mce.results.verdict import FamilyVerdict, Verdict
    from mce.solvers.conic import Textbook
    from mce.sweeps import Sweep
    from mce.symbolic import Derivation, Proof

Values = Mapping[Any, Any] | None


class Problem(Displayed):
    """Find the distribution that meets the statements and is nearest to the prior.

    Parameters
    ----------
    space
        A variable, a `Space` of several, or a `Sample` of data.
    constraints
        Statements, as objects or as text.
    prior
        An array, a table by label, an expression, a function or a SciPy distribution. It need not
        be normalised. With none, the forward direction is maximum entropy.
    direction
        "forward" minimises KL(p‖q), "reverse" KL(q‖p), and `Power(alpha)` a power divergence.
    title, source
        Text for the report.
    claim, assume
        What `check` and `prove` test by default, and the events on the parameters that hold.
    params, free
        Default values of the parameters, and the names of those that `solve` minimises over.

    Raises
    ------
    InputError
        If a statement is malformed.
    NotConvexError
        If a statement needs a moment that nothing pins.

    Examples
    --------
    >>> x = mce.Discrete("x", range(1, 7))
    >>> mce.Problem(x, [mce.E(x) == 4.5]).solve().p.round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])
    """

    def __init__(
        self,
        space: Space | Sample | Discrete | Continuous,
        constraints: Iterable[Constraint | str] | Constraint | str = (),
        prior: Any = None,
        direction: str | Power = "forward",
        *,
        title: str | None = None,
        source: str | None = None,
        claim: Any = None,
        params: Values = None,
        free: Any = (),
        assume: Any = (),
    ) -> None:
        whole = as_space(space)
        means = partial(marginal_mean, whole)
        self._model = Model.of(whole, constraints, prior, direction, title, means)
        self.source, self.claim = source, snapshot(claim)
        self.assume = as_assumptions(assume, whole.names)
        self.params = read_params(params, {}, arrays=True) if params is not None else {}
        self.free = self._model.free_names(free)

    @property
    def space(self) -> Space | Sample:
        return self._model.space

    @property
    def constraints(self) -> list[Constraint]:
        return list(self._model.constraints)

    @property
    def prior(self) -> Any:
        return self._model.prior

    @property
    def direction(self) -> str | Power:
        return self._model.direction.direction

    @property
    def title(self) -> str | None:
        return self._model.title

    def with_direction(self, direction: str | Power) -> Problem:
        """The same problem in this direction: "forward", "reverse" or `Power(alpha)`."""
        other = object.__new__(Problem)
        vars(other).update(vars(self))
        other._model = replace(self._model, direction=divergence_named(direction))
        return other

    def _values(
        self, params: Values, arrays: bool = False, also: Any = None, free: Iterable[str] = ()
    ) -> dict[str, Any]:
        """The defaults overridden by `params`, which `also` may use besides the model."""
        values = (
            {} if params is None and not self.params else read_params(params, self.params, arrays)
        )
        for name in values.keys() & self.space.names if values else ():
            raise InputError(f"{name!r} is a variable of the space, so it cannot be a parameter.")
        if self.params:
            self._refuse_unused(values, also)
        require_parameters(self._model.statements, {*values, *free}, self.space.names)
        return values

    def _refuse_unused(self, names: Iterable[str], *also: Any) -> None:
        """Refuse a parameter that neither the problem nor one of `also` mentions.

        A misspelt name must not leave a default in force without a word.
        """
        if new := set(names) - {*self.params, *self.space.names}:
            used = self._model.parameters(self.claim, *also)
            for name in sorted(new - used):
                hint = suggestion(name, used | self.params.keys())
                raise InputError(f"The problem has no parameter {name!r}.{hint}")

    def solve(
        self,
        params: Values = None,
        method: str = "auto",
        solver: str = "CLARABEL",
        *,
        free: Any = None,
    ) -> Solution:
        """The certified solution.

        Parameters
        ----------
        params
            A value for each parameter, by name.
        method
            "newton", "conic", "both", or "auto" for both wherever the conic engine is cheap.
        solver
            Any CVXPY solver with exponential cones.
        free
            The names of parameters to minimise over as well. They start from `params`, or else
            from the values that the prior fits best, and end in the solution's `params`.

        Returns
        -------
        Solution

        Raises
        ------
        InfeasibleError, UnboundedError, NotAttainedError
            If it is shown that no solution exists.
        SolverError
            If neither a solution nor one of those can be verified.

        Examples
        --------
        >>> x = mce.Discrete("x", range(1, 7))
        >>> mce.Problem(x, ["E(x) == m"]).solve({"m": 4.5}).multipliers.round(4)
        array([0.371])
        """
        engines.check_method(method)
        model, names = self._model, self._free(free)
        values = self._values(params, free=names)
        with progress.Task("Solving"):
            if names:
                from mce.parameters import solve_free

                return solve_free(model, values, names, method, solver)
            return backend_for(model).solve(model, values, method, solver)

    def _free(self, free: Any) -> list[str]:
        return self.free if free is None else self._model.free_names(free)

    def _unheld(self, params: Values) -> list[str]:
        """The problem's own free parameters to which `params` gives no value."""
        return [name for name in self.free if name not in read_params(params, {}, arrays=True)]

    def _require_held(self, operation: str, params: Values = None) -> None:
        if names := self._unheld(params):
            raise InputError(
                f"{operation} cannot minimise over {', '.join(names)}, which the problem leaves "
                "free. Give values, or declare the problem without free."
            )

    def _at_optimum(self, params: Values) -> Values:
        names = self._unheld(params)
        return (
            self.solve(params, self._model.quickest_method, free=names).params if names else params
        )

    def interval(
        self, name: Any, level: float = 0.95, free: Any = (), params: Values = None
    ) -> tuple[float, float]:
        """The profile empirical-likelihood confidence interval of a parameter.

        Parameters
        ----------
        name
            The parameter.
        level
            The confidence level.
        free
            Nuisance parameters, which are minimised over at each value.
        params
            Values of the other parameters, and starting values for these.

        Returns
        -------
        (lo, hi)
            The values around the best one at which the likelihood-ratio test just rejects.

        Raises
        ------
        InputError
            Unless the problem is on a Sample with no prior, in reverse, with hard equalities.
        SolverError
            If an end cannot be found.

        Examples
        --------
        >>> data = mce.Sample({"x": [1.0, 2.0, 4.0, 8.0, 9.0]})
        >>> lo, hi = mce.Problem(data, ["E(x) == m"], direction="reverse").interval("m")
        >>> round(lo, 2), round(hi, 2)
        (2.43, 7.37)
        """
        from mce.parameters import interval

        names = list(dict.fromkeys([*self._free([name]), *self.free, *self._free(free)]))
        with progress.Task("Profiling"):
            return interval(self._model, self._values(params, free=names), names, level)

    def sweep(
        self,
        params: Values = None,
        prior: Any = None,
        *,
        on_failure: str = "raise",
        cross_check: bool | int | Iterable[int] = False,
        executor: Executor | None = None,
    ) -> Sweep:
        """A certified solution for each value of the parameters, or each row of `prior`.

        Parameters
        ----------
        params
            Values by name. Arrays are swept, and are paired by position.
        prior
            A prior for each member: the rows of an array, or a list of a sample's columns.
        on_failure
            "raise", or "mark" to note the members with no solution in `.status`.
        cross_check
            Add the conic engine on all members, on this many evenly spaced, or on those listed.
        executor
            A process pool or a Dask client to solve the blocks.

        Returns
        -------
        Sweep

        Raises
        ------
        Error
            As `solve` does, for the first member that fails; `.members` lists them all.

        Examples
        --------
        >>> x = mce.Discrete("x", range(1, 7))
        >>> mce.Problem(x, ["E(x) == m"]).sweep({"m": [2, 3.5]}).divergence.round(3)
        array([0.424, 0.   ])
        """
        from mce.sweeps import sweep

        self._require_held("A sweep", params)
        self.space.require_in_memory("A sweep", "Call solve for each value in turn.")
        model = self._model if prior is None else replace(self._model, prior=snapshot(prior))
        return sweep(model, self._values(params, True, prior), on_failure, cross_check, executor)

    def check(
        self, claim: Any = None, params: Values = None, tol: float = 1e-6, *, free: Any = ()
    ) -> Verdict | FamilyVerdict:
        """Whether an array, expression, function or SciPy distribution is the solution.

        Parameters
        ----------
        claim
            By default, the problem's own.
        params
            Values by name. With arrays, the claim is checked at each.
        tol
            The error to allow in the mass, the statements and the total variation.
        free
            Unknown constants of the claim, which are fitted first and stand in `.fitted`.

        Returns
        -------
        Verdict or FamilyVerdict
            True if the claim holds. It prints why not.

        Raises
        ------
        Error
            As `solve` does, if there is no solution to compare with.

        Examples
        --------
        >>> mce.Problem(mce.Continuous("x", 0), ["E(x) == 1"]).check("2*exp(-x)").reason
        'mass'
        """
        from mce.claims import check

        params = self._at_optimum(params)
        self.space.require_in_memory("Checking a claim")
        claim = self.claim if claim is None else claim
        if claim is None:
            raise InputError("There is no claim to check. Pass one, such as check('exp(-x)').")
        with progress.Task("Checking"):
            return check(self._model, claim, self._values(params, True, claim), tol, free)

    def prove(
        self, claim: Any = None, assume: Any = (), *, timeout: float = PROOF_SECONDS
    ) -> Proof:
        """Prove that a formula is the solution for all values of the parameters, or refute it.

        Parameters
        ----------
        claim
            Text, an expression or a table of numbers; by default, the problem's own claim.
        assume
            An event on the parameters, or a list of them, besides the problem's own. Parameters
            are otherwise any real numbers: their default values do not limit the proof.
        timeout
            The seconds after which the proof is left undecided.

        Returns
        -------
        Proof
            Its `status` is "proved", "refuted" or "undecided", and it prints its steps.

        Raises
        ------
        InputError
            If the assumptions contradict each other, or a part of the problem has no exact form,
            as a Python function or a sample of data has not.

        Examples
        --------
        >>> problem = mce.Problem(mce.Continuous("x", 0), ["E(x) == m"])
        >>> problem.prove("exp(-x/m)/m", assume="m > 0").status
        'proved'
        """
        from mce.symbolic import prove

        claim = self.claim if claim is None else claim
        if claim is None:
            raise InputError("There is no claim to prove. Pass one, such as prove('exp(-x)').")
        self._require_held("A proof")
        with progress.Task("Proving"):
            return prove(self._model, claim, self._assumed(assume), self.params, timeout)

    def derive(self, assume: Any = (), *, timeout: float = PROOF_SECONDS) -> Derivation:
        """The exact solution in the problem's parameters, or the equations that remain.

        Parameters
        ----------
        assume, timeout
            As in `prove`.

        Returns
        -------
        Derivation
            Its `density`, `intercept`, `multipliers` and `equations` are SymPy objects.

        Raises
        ------
        InputError
            As in `prove`, and if the solution changes its form within the assumptions.
        SolverError
            If nothing is derived in time, or the engines do not confirm the result.

        Examples
        --------
        >>> mce.Problem(mce.Continuous("x", 0), ["E(x) == m"]).derive(assume="m > 0").density
        exp(-x/m)/m
        """
        from mce.symbolic import derive

        self._require_held("A derivation")
        with progress.Task("Deriving"):
            return derive(self._model, self._assumed(assume), self.params, timeout)

    def _assumed(self, assume: Any) -> list[Any]:
        return [*self.assume, *as_assumptions(assume, self.space.names)]

    def bounds(
        self, statistic: Any, params: Values = None, within: float | None = None
    ) -> tuple[Any, Any]:
        """The lowest and highest value of a statistic over all distributions that meet the
        hard statements.

        Parameters
        ----------
        statistic
            A linear statistic, a conditional mean, or a moment whose lower ones are pinned.
        params
            A value for each parameter, by name.
        within
            Count only distributions with at most this divergence from the prior, in the
            problem's direction. A continuous space needs it.

        Returns
        -------
        (lo, hi)
            Numbers, or arrays for a vector.

        Raises
        ------
        InfeasibleError
            If there is no such distribution.

        Examples
        --------
        >>> x = mce.Discrete("x", range(1, 7))
        >>> [round(end, 3) for end in mce.Problem(x, []).bounds("E(x)", within=0.1)]
        [2.744, 4.256]
        """
        if self.space.is_continuous and within is None:
            raise InputError(
                "Bounds are for finite spaces, whose outcomes can be listed. Give within=, or use "
                "a Discrete variable on a grid or a range."
            )
        self._require_held("A bound", params)
        model, values = self._model, self._values(params, also=statistic)
        statistic = as_statistic(statistic, model.space.names)
        model.require_linear("Bounds")
        with progress.Task("Bounding"):
            if within is not None:
                from mce.parameters import bounds_within

                return bounds_within(model, values, statistic, within)
            return finite_backend_for(model).bounds(model, values, model.linear_form(statistic))

    def under_prior(self, statistic: Any, params: Values = None) -> Any:
        """The value of a statistic under the normalised prior.

        `statistic` may be text, and `params` gives any parameters by name. An improper prior, or
        none on an infinite region, is an `InputError`.

        >>> mce.Problem(mce.Discrete("x", [0, 1]), [], prior=[1, 3]).under_prior("E(x)")
        0.75
        """
        model = self._model
        values = self._values(params, also=statistic, free=model.parameters())
        measure = backend_for(model).prior_measure(model, values)
        if not model.space.is_continuous:
            return cast(Any, measure).value(statistic)
        if measure is None:
            raise InputError("This problem has no proper prior, so no statistic has a value there.")
        return value_of(as_statistic(statistic, model.space.names), measure, values)

    def to_cvxpy(self, params: Values = None) -> Textbook:
        """The textbook program in the user's units: `.problem`, `.p`, `.points` and `.weights`.

        `params` gives any parameters by name. A space that cannot be listed is solved first, to
        find nodes that suit it, so this may raise what `solve` does.

        >>> mce.Problem(mce.Discrete("x", [0, 1, 2]), ["E(x) == 1.5"]).to_cvxpy().p.size
        3
        """
        self.space.require_in_memory("CVXPY")
        values = self._values(self._at_optimum(params))
        return local_backend_for(self._model).to_cvxpy(self._model, values)

    def _page(self) -> Page:
        divergence = self._model.direction
        entropy = self.prior is None and divergence.rescales
        goal = "maximise the entropy" if entropy else f"minimise {divergence.symbol}"
        heading = f"{str(self.direction).capitalize()} problem on {self.space!r}: {goal}"
        constraints = self._model.constraints
        rows: list[Any] = [[titled(c), str(at)] for at, c in enumerate(constraints[:SHOWN_LINES])]
        notes = [f"{len(constraints) - len(rows):,} more."] * (len(constraints) > len(rows))
        if isinstance(self.prior, str | Expression):
            notes.append(f"Prior: q is proportional to {brief(self.prior)}")
        if scalars := {k: v for k, v in self.params.items() if isinstance(v, float)}:
            notes.append(f"Parameters: {params_text(scalars)}")
        notes += [f"Source: {self.source}"] * bool(self.source)
        lead, header = [heading] * bool(self.title), ["statement", "position"]
        return Page(self.title or heading, lead, header=header, rows=rows, notes=notes)
