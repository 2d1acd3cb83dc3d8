"""A SciPy distribution as an expression, or as its logpdf with landmarks that locate its mass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.calculus import derivative
from mce.language.expression.nodes import Applied, Constant, Expression, Variable, add, call
from mce.quadrature.domain import Domain
from mce.quadrature.inputs.families import joint_density, standard_density
from mce.quadrature.points import Points, Split
from mce.quadrature.preparing import prepare
from mce.quadrature.tracing import traced

_LEVELS = np.array([0.001, 0.16, 0.5, 0.84, 0.999])
# A kernel density is cut at intervals of this many bandwidths, which a cell's nodes resolve.
_BANDWIDTHS = 16
# A logpdf that jumps to -inf from above this is the logarithm of a pdf that has underflowed.
_LEAST_LOG = -800.0
_OLDER_NAMES = {
    "normal": "norm", "standardnormal": "norm", "studentt": "t", "weibull": "weibull_min",
    "lognormal": "lognorm", "exponential": "expon",
}  # fmt: skip


@np.errstate(all="ignore")
def density_of(distribution: Any, domain: Domain, what: str) -> Expression:
    """The density, or the mass, at the domain's variables."""
    variables = tuple(map(Variable, domain.names))
    if not _is_discrete(distribution):
        return prepare(_density(distribution, variables, domain.ends[0], what))
    if len(domain.integers) + len(domain.levels) < len(variables):
        raise InputError(
            f"The {what} is a discrete distribution, but the space has a continuous variable. "
            "Write it as an expression or a function of all the variables."
        )
    return domain.prepare(_density(distribution, variables, domain.ends[0], what))


def _density(distribution: Any, variables: tuple[Variable, ...], ends: Any, what: str) -> Any:
    from scipy import stats

    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        if distribution.shapes:
            raise InputError(f"The {what} needs its parameters, as in {distribution.name}(2).")
        distribution = distribution()
    if (count := _dimension(distribution)) not in (None, len(variables)):
        raise InputError(
            f"The {what} is a distribution of {count} variable{'s' * (count != 1)}, but the space "
            f"has {len(variables)}: {', '.join(map(str, variables))}."
        )
    if isinstance(distribution, stats.gaussian_kde):
        return call("exp", Applied("apply", variables, _Kernels(distribution, what)))
    if hasattr(distribution, "support"):
        return _on_its_support(distribution, variables[0], ends, what)
    if (density := joint_density(distribution, variables, what)) is not None:
        return density
    kind = _LogMass if _is_discrete(distribution) else _LogPdf
    return call("exp", Applied("apply", variables, kind(distribution, what)))


def _is_discrete(distribution: Any) -> bool:
    """SciPy's newer random variables have both logpmf and logpdf."""
    kinds = [kind.__name__ for kind in type(distribution).__mro__]
    return "DiscreteDistribution" in kinds or not hasattr(
        getattr(distribution, "dist", distribution), "logpdf"
    )


def _dimension(distribution: Any) -> int | None:
    if hasattr(distribution, "support"):
        return 1
    if type(distribution).__name__ == "dirichlet_frozen":
        return len(distribution.alpha) - 1
    return getattr(distribution, "dim", getattr(distribution, "d", None))


def _on_its_support(distribution: Any, x: Expression, ends: Any, what: str) -> Expression:
    if hasattr(distribution, "components"):
        parts = zip(distribution.weights.tolist(), distribution.components)
        return add(*[w * _on_its_support(part, x, ends, what) for w, part in parts if w])
    try:
        lo, hi = (float(np.reshape(end, ())) for end in distribution.support())
    except (TypeError, ValueError):
        lo = hi = np.nan
    if not (lo < hi or (lo == hi and _is_discrete(distribution))):
        raise InputError(f"The {what} needs one valid value for each of its parameters.")
    if hasattr(distribution, "dist"):
        density = _frozen(distribution, x, what)
    else:
        density = _random_variable(distribution, x, what)
    for inside in [x >= lo] * (lo > ends[0]) + [x <= hi] * (hi < ends[1]):
        density = inside * density
    return density


def _frozen(frozen: Any, x: Expression, what: str) -> Expression:
    """Its location is subtracted here, where that loses no digits."""
    from scipy import stats

    family = frozen.dist
    names = (family.shapes or "").replace(",", " ").split()
    given = {"loc": 0, "scale": 1, **dict(zip([*names, "loc", "scale"], frozen.args))} | frozen.kwds
    shapes = {name: np.asarray(given[name], float).tolist() for name in names}
    loc, scale = float(given["loc"]), float(given["scale"])
    z = x - loc if scale == 1 else (x - loc) / scale
    is_stock = type(family) is type(getattr(stats, family.name or "", None))
    if _is_discrete(frozen):
        mass = standard_density(family.name, shapes, z) if is_stock and not loc % 1 else None
        return _by_its_masses(frozen, x, what) if mass is None else mass
    if is_stock and family.name == "truncnorm":
        inner = min(max(0.0, shapes["a"]), shapes["b"])
        level = float(family.logpdf(inner, **shapes)) + inner**2 / 2
        density: Any = call("exp", -0.5 * z**2) * call("exp", level)
    else:
        density = standard_density(family.name, shapes, z) if is_stock else None
    if density is None and isinstance(family, stats.rv_histogram) and hasattr(family, "_hbins"):
        density = Applied("apply", (z,), _Steps(family))
    if density is None:
        density = _by_its_values(family(*shapes.values()), z, what, is_stock)
    return density if scale == 1 else density / scale


def _random_variable(variable: Any, x: Expression, what: str) -> Expression:
    """One of SciPy's newer classes. Their parts are not public, so what is read is confirmed."""
    from scipy import stats

    if _is_discrete(variable):
        return _by_its_masses(variable, x, what)
    try:
        density = _from_parts(variable, x, what)
    except (AttributeError, TypeError):
        density = None
    if density is not None:
        (name,), points = x.names, np.asarray(variable.icdf(_LEVELS))
        if x.op != "variable":
            return density  # the whole is confirmed by whoever transformed it
        logs = Points({name: Split(points)}, precise=False).logs(density)[0]
        if np.allclose(logs, variable.logpdf(points), rtol=1e-8, atol=1e-8):
            return density
    is_stock = type(variable).__module__.startswith("scipy.") and (
        type(variable).__name__ != "CustomDistribution" or hasattr(stats, _family(variable))
    )
    return _by_its_values(variable, x, what, is_stock)


def _family(variable: Any) -> str:
    """The older name of a distribution that `make_distribution` has converted."""
    from scipy import stats

    name = repr(variable).split("(")[0].lower()
    name = _OLDER_NAMES.get(name, name)
    return name if isinstance(getattr(stats, name, None), stats.rv_continuous) else ""


def _from_parts(variable: Any, x: Expression, what: str) -> Expression | None:
    from scipy import stats

    def inner(at: Expression) -> Expression:
        return _on_its_support(variable._dist, at, (-np.inf, np.inf), what)

    kind, (name,) = type(variable).__name__, x.names
    if kind == "Normal":
        return _frozen(stats.norm(float(variable.mu), float(variable.sigma)), x, what)
    if kind == "Uniform":
        return Constant(1 / float(variable.b - variable.a))
    if kind == "TruncatedDistribution":
        return inner(x) * call("exp", -float(variable.logmass))
    if kind == "ShiftedScaledDistribution":
        return inner((x - float(variable.loc)) / float(variable.scale)) / abs(float(variable.scale))
    if kind == "FoldedDistribution":
        return inner(x) + inner(-x)
    if (
        kind == "MonotonicTransformedDistribution"
        and (back := traced(variable._h, [x])) is not None
    ):
        return inner(back) * abs(derivative(back, name) / derivative(x, name))
    if not (family := _family(variable)):
        return None
    shapes = (getattr(stats, family).shapes or "").replace(",", " ").split()
    return standard_density(family, {shape: float(getattr(variable, shape)) for shape in shapes}, x)


def _by_its_values(distribution: Any, x: Expression, what: str, is_stock: bool) -> Expression:
    """A user's own class is scanned like any function, since its quantiles may be wrong."""
    logpdf = _Located(distribution, what) if is_stock else _LogPdf(distribution, what)
    lo, hi = distribution.support()
    steps = 10.0 ** np.arange(-30, 30)
    probes = np.concatenate([-steps, steps])
    logs = logpdf(probes[(lo < probes) & (probes < hi)])
    logpdf.exponentiated = bool(
        (logs == -np.inf).any() and not np.isfinite(logs[logs < _LEAST_LOG]).any()
    )
    applied = Applied("apply", (x,), logpdf)
    return applied if logpdf.exponentiated else call("exp", applied)


def _by_its_masses(distribution: Any, k: Expression, what: str) -> Expression:
    logpmf = _LogMass(distribution, what)
    if (listed := getattr(getattr(distribution, "dist", None), "xk", None)) is not None:
        logpmf.jumps = (listed + (distribution.support()[0] - listed.min())).tolist()
    else:
        logpmf.jumps = _quantiles(distribution)[::2]
    return call("exp", Applied("apply", (k,), logpmf))


def _quantiles(distribution: Any) -> list[float]:
    return np.asarray((getattr(distribution, "ppf", None) or distribution.icdf)(_LEVELS)).tolist()


@dataclass(eq=False)
class _LogPdf:
    """If it underflows it is `exponentiated`, since integration watches a function's underflow."""

    distribution: Any
    what: str
    exponentiated: bool = False

    def __call__(self, *columns: np.ndarray) -> np.ndarray:
        flat = [np.nan_to_num(column.ravel()) for column in columns]
        try:
            points = flat[0] if len(flat) == 1 else np.column_stack(flat)
            logs = np.reshape(self._logs(points), columns[0].shape)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The {self.what} is a distribution that cannot be evaluated at points with "
                f"{len(columns)} coordinate(s): {error}"
            ) from error
        return np.exp(logs) if self.exponentiated else logs

    def _logs(self, points: np.ndarray) -> Any:
        return self.distribution.logpdf(points)


class _LogMass(_LogPdf):
    """It is smooth but for the `jumps`, around which its mass lies, so it need not be scanned."""

    smooth = True
    jumps: Any = ()

    def _logs(self, points: np.ndarray) -> Any:
        logs = self.distribution.logpmf(points)
        return np.where(np.isnan(logs), -np.inf, logs)


class _Located(_LogPdf):
    """Has `landmarks`: for each argument, values at which to cut, and possible poles."""

    smooth = True

    def __init__(self, distribution: Any, what: str) -> None:
        super().__init__(distribution, what)
        ends = [float(end) for end in distribution.support() if np.isfinite(end)]
        first, *middle, last = _quantiles(distribution)
        # The support may end just past the last quantile, so the cells there are graded too.
        self.landmarks = [(middle, [first, last, *ends])]


class _Kernels(_LogPdf):
    smooth = True

    def __init__(self, kde: Any, what: str) -> None:
        super().__init__(kde, what)
        steps = _BANDWIDTHS / np.sqrt(np.linalg.inv(kde.covariance).diagonal())
        marks = [np.round(row / step) for row, step in zip(kde.dataset, steps)]
        marks = [reduce(np.union1d, [row - 0.5, row + 0.5]) for row in marks]
        self.landmarks: Any = [((row * step).tolist(), []) for row, step in zip(marks, steps)]

    def _logs(self, points: np.ndarray) -> Any:
        return self.distribution.logpdf(points.T)

    def expression(self, *arguments: Expression) -> Expression | None:
        """Far out on a line, only the two outermost kernels count."""
        if len(arguments) > 1:
            return None
        kde, variance = self.distribution, float(self.distribution.covariance[0, 0])
        outermost = [kde.dataset[0].argmin(), kde.dataset[0].argmax()]
        heights = kde.weights[outermost] / np.sqrt(2 * np.pi * variance)
        kernels = [
            height * call("exp", -((arguments[0] - centre) ** 2) / (2 * variance))
            for height, centre in zip(heights.tolist(), kde.dataset[0, outermost].tolist())
        ]
        return Expression("log", (add(*kernels),))


class _Steps:
    smooth = True

    def __init__(self, histogram: Any) -> None:
        self.histogram = histogram
        self.landmarks: Any = [(histogram._hbins.tolist(), [])]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.histogram.pdf(values)
