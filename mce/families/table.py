"""The families of distributions. One table serves SciPy's inputs, naming, deriving and proving."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from mce.language.expression.nodes import Expression
from mce.language.text.resolving import parse_expression

# The natural parameters, one for each sufficient statistic.
NATURAL = ("a", "b", "c")


class Family(NamedTuple):
    """SciPy's family `name`, at location 0 and scale 1. Formulas are text in the language.

    `density` is in SciPy's names for the shapes, and is written to keep its digits. It lets a prior
    or a claim be read as an expression, with its kinks, poles and tails.

    A family with a `support` is also exp(base + a·T1 + b·T2 + c·T3 − log_partition) there, for the
    `statistics` T. That is right exactly where each entry of `positive` is, and with a `shape`,
    once that constant, s, is fixed. `arguments` are then SciPy's, and `title` is filled from them.
    """

    name: str | None
    density: str | None
    title: str = ""
    support: tuple[str, ...] = ()
    statistics: tuple[str, ...] = ()
    log_partition: str = "0"
    positive: tuple[str, ...] = ()
    arguments: dict[str, str] | None = None
    base: str = "0"
    shape: str | None = None
    is_discrete: bool = False


@cache
def formula(text: str) -> Expression:
    return parse_expression(text, ("x",))


LINE, HALF, UNIT = ("-inf", "inf"), ("0", "inf"), ("0", "1")

# A family comes before those that have it as a special case.
# fmt: off
_CONTINUOUS = (
    Family("uniform", "1", "uniform distribution with lower end {loc} and width {scale}", UNIT, (),
           "0", (), {}),
    Family("expon", "exp(-x)", "exponential distribution", HALF, ("x",), "-log(-a)", ("-a",),
           {"scale": "-1/a"}),
    Family("norm", "exp(-x**2/2)/sqrt(2*pi)",
           "normal distribution with mean {loc} and standard deviation {scale}", LINE,
           ("x", "x**2"), "log(pi)/2 - log(-b)/2 - a**2/(4*b)", ("-b",),
           {"loc": "-a/(2*b)", "scale": "sqrt(-1/(2*b))"}),
    Family("gamma", "x**(a - 1)*exp(-x)/gamma(a)", "gamma distribution with shape {a}", HALF,
           ("log(x)", "x"), "lgamma(a + 1) - (a + 1)*log(-b)", ("a + 1", "-b"),
           {"a": "a + 1", "scale": "-1/b"}),
    Family("beta", "x**(a - 1)*(1 - x)**(b - 1)/beta(a, b)",
           "beta distribution with shapes {a} and {b}", UNIT, ("log(x)", "log(1 - x)"),
           "lgamma(a + 1) + lgamma(b + 1) - lgamma(a + b + 2)", ("a + 1", "b + 1"),
           {"a": "a + 1", "b": "b + 1"}),
    Family("pareto", "b*x**(-b - 1)", "Pareto distribution with index {b}", ("1", "inf"),
           ("log(x)",), "-log(-a - 1)", ("-a - 1",), {"b": "-a - 1"}),
    Family("lomax", "c*(1 + x)**(-c - 1)", "Lomax distribution with index {c}", HALF,
           ("log(1 + x)",), "-log(-a - 1)", ("-a - 1",), {"c": "-a - 1"}),
    Family("betaprime", "x**(a - 1)*(1 + x)**(-a - b)/beta(a, b)",
           "beta prime distribution with shapes {a} and {b}", HALF, ("log(x)", "log(1 + x)"),
           "lgamma(a + 1) + lgamma(-a - b - 1) - lgamma(-b)", ("a + 1", "-a - b - 1"),
           {"a": "a + 1", "b": "-a - b - 1"}),
    Family("cauchy", "1/(pi*(1 + x**2))", "Cauchy distribution", LINE, (), "log(pi)", (), {},
           "-log(1 + x**2)"),
    Family("halfcauchy", "2/(pi*(1 + x**2))", "half-Cauchy distribution", HALF, (), "log(pi/2)", (),
           {}, "-log(1 + x**2)"),
    Family("t", "(1 + x**2/df)**(-(df + 1)/2)/(sqrt(df)*beta(1/2, df/2))",
           "Student t distribution with {df} degrees of freedom", LINE, ("log(1 + x**2)",),
           "log(pi)/2 + lgamma(-a - 1/2) - lgamma(-a)", ("-a - 1/2",),
           {"df": "-2*a - 1", "scale": "1/sqrt(-2*a - 1)"}),
    Family("laplace", "exp(-abs(x))/2", "Laplace distribution", LINE, ("abs(x)",),
           "log(2) - log(-a)", ("-a",), {"scale": "-1/a"}),
    Family("laplace_asymmetric",
           "exp(-kappa*maximum(x, 0) + minimum(x, 0)/kappa)/(kappa + 1/kappa)",
           "asymmetric Laplace distribution with asymmetry {kappa}", LINE, ("abs(x)", "x"),
           "log(-2*a) - log(-a - b) - log(b - a)", ("-a - b", "b - a"),
           {"kappa": "sqrt((a + b)/(a - b))", "scale": "1/sqrt(a**2 - b**2)"}),
    Family("lognorm", "exp(-(log(x)/s)**2/2)/sqrt(2*pi)/(s*x)",
           "lognormal distribution with shape {s}", HALF, ("log(x)", "log(x)**2"),
           "log(pi)/2 - log(-b)/2 - (a + 1)**2/(4*b)", ("-b",),
           {"s": "sqrt(-1/(2*b))", "scale": "exp(-(a + 1)/(2*b))"}),
    Family("halfnorm", "2*exp(-x**2/2)/sqrt(2*pi)", "half-normal distribution", HALF, ("x**2",),
           "log(pi)/2 - log(2) - log(-a)/2", ("-a",), {"scale": "sqrt(-1/(2*a))"}),
    Family("rayleigh", "x*exp(-x**2/2)", "Rayleigh distribution", HALF, ("x**2",), "-log(-2*a)",
           ("-a",), {"scale": "sqrt(-1/(2*a))"}, "log(x)"),
    Family("maxwell", "2*x**2*exp(-x**2/2)/sqrt(2*pi)", "Maxwell distribution", HALF, ("x**2",),
           "log(pi)/2 - log(4) - 3*log(-a)/2", ("-a",), {"scale": "sqrt(-1/(2*a))"}, "2*log(x)"),
    Family("chi", "x**(df - 1)*exp(-x**2/2)/(2**(df/2 - 1)*gamma(df/2))",
           "chi distribution with {df} degrees of freedom", HALF, ("log(x)", "x**2"),
           "lgamma((a + 1)/2) - log(2) - (a + 1)*log(-b)/2", ("a + 1", "-b"),
           {"df": "a + 1", "scale": "sqrt(-1/(2*b))"}),
    Family("levy", "x**-1.5*exp(-1/(2*x))/sqrt(2*pi)", "Lévy distribution", HALF, ("1/x",),
           "log(pi)/2 - log(-a)/2", ("-a",), {"scale": "-2*a"}, "-3*log(x)/2"),
    Family("invgamma", "x**(-a - 1)*exp(-1/x)/gamma(a)",
           "inverse gamma distribution with shape {a}", HALF, ("log(x)", "1/x"),
           "lgamma(-a - 1) + (a + 1)*log(-b)", ("-a - 1", "-b"), {"a": "-a - 1", "scale": "-b"}),
    Family("invgauss", "x**-1.5*exp(-(x - mu)**2/(2*mu**2*x))/sqrt(2*pi)",
           "inverse Gaussian distribution with shape {mu}", HALF, ("x", "1/x"),
           "log(pi)/2 - log(-b)/2 - 2*sqrt(a*b)", ("-a", "-b"),
           {"mu": "1/(2*sqrt(a*b))", "scale": "-2*b"}, "-3*log(x)/2"),
    Family("geninvgauss", None, "generalised inverse Gaussian distribution with shapes {p} and {b}",
           HALF, ("log(x)", "x", "1/x"),
           "log(2) + log(kv(a + 1, 2*sqrt(b*c))) + (a + 1)*(log(-c) - log(-b))/2", ("-b", "-c"),
           {"p": "a + 1", "b": "2*sqrt(b*c)", "scale": "sqrt(c/b)"}),
    Family("weibull_min", "c*x**(c - 1)*exp(-x**c)", "Weibull distribution with shape {c}", HALF,
           ("x**s",), "-log(-a*s)", ("-a", "s"), {"c": "s", "scale": "(-a)**(-1/s)"},
           "(s - 1)*log(x)", shape="power"),
    Family("invweibull", "c*x**(-c - 1)*exp(-x**-c)", "Fréchet distribution with shape {c}", HALF,
           ("x**s",), "-log(a*s)", ("-a", "-s"), {"c": "-s", "scale": "(-a)**(-1/s)"},
           "(s - 1)*log(x)", shape="power"),
    Family("gengamma", "abs(c)*x**(c*a - 1)*exp(-x**c)/gamma(a)",
           "generalised gamma distribution with shape {a} and power {c}", HALF, ("log(x)", "x**s"),
           "lgamma((a + 1)/s) - log(abs(s)) - (a + 1)*log(-b)/s", ("(a + 1)/s", "-b"),
           {"a": "(a + 1)/s", "c": "s", "scale": "(-b)**(-1/s)"}, shape="power"),
    Family("gennorm", "b/(2*gamma(1/b))*exp(-abs(x)**b)",
           "generalised normal distribution with power {beta}", LINE, ("abs(x)**s",),
           "log(2) + lgamma(1 + 1/s) - log(-a)/s", ("-a", "s"),
           {"beta": "s", "scale": "(-a)**(-1/s)"}, shape="power"),
    Family("gumbel_r", "exp(-x - exp(-x))", "Gumbel distribution", LINE, ("exp(-x)",), "-log(-a)",
           ("-a",), {"loc": "log(-a)"}, "-x"),
    Family("gumbel_l", "exp(x - exp(x))", "Gumbel distribution of minima", LINE, ("exp(x)",),
           "-log(-a)", ("-a",), {"loc": "-log(-a)"}, "x"),
    Family("gompertz", "c*exp(x - c*expm1(x))", "Gompertz distribution with shape {c}", HALF,
           ("exp(x)",), "a - log(-a)", ("-a",), {"c": "-a"}, "x"),
    Family("loggamma", "exp(c*x - exp(x))/gamma(c)", "log-gamma distribution with shape {c}", LINE,
           ("x", "exp(x)"), "lgamma(a) - a*log(-b)", ("a", "-b"), {"c": "a", "loc": "-log(-b)"}),
    Family("logistic", "cosh(x/2)**-2/4", "logistic distribution", LINE, (), "0", (), {},
           "-log(4*cosh(x/2)**2)"),
    Family("hypsecant", "1/(pi*cosh(x))", "hyperbolic secant distribution", LINE, (), "log(pi)", (),
           {}, "-log(cosh(x))"),
    Family("truncexpon", "exp(-x)/-expm1(-b)",
           "truncated exponential distribution with standardised end {b}", UNIT, ("x",),
           "log((exp(a) - 1)/a)", ("a**2",), {"b": "-a", "scale": "-1/a"}),
    Family("loguniform", "1/(x*log(b/a))",
           "log-uniform distribution with ratio {b} between its ends", ("1", "s"), (),
           "log(log(s))", (), {"a": "1", "b": "s"}, "-log(x)", shape="ratio"),
    Family("truncpareto", None,
           "truncated Pareto distribution with index {b} and ratio {c} between its ends",
           ("1", "s"), ("log(x)",), "log((s**(a + 1) - 1)/(a + 1))", ("-a - 1",),
           {"b": "-a - 1", "c": "s"}, shape="ratio"),
    Family("truncnorm", None, "truncated normal distribution with standardised end {a}", HALF,
           ("x", "x**2"),
           "log(pi)/2 - log(2) - log(-b)/2 - a**2/(4*b) + log(erfc(-a/(2*sqrt(-b))))", ("-b",),
           {"a": "-a/sqrt(-2*b)", "b": "inf", "loc": "-a/(2*b)", "scale": "sqrt(-1/(2*b))"}),
    Family("truncnorm", None, "truncated normal distribution with standardised ends {a} and {b}",
           UNIT, ("x", "x**2"),
           "log(pi)/2 - log(2) - log(-b)/2 - a**2/(4*b)"
           " + log(erf(a/(2*sqrt(-b))) - erf((a + 2*b)/(2*sqrt(-b))))", ("-b",),
           {"a": "-a/sqrt(-2*b)", "b": "-(a + 2*b)/sqrt(-2*b)",
            "loc": "-a/(2*b)", "scale": "sqrt(-1/(2*b))"}),
    Family("vonmises", "exp(kappa*cos(x))/(2*pi*i0(kappa))",
           "von Mises distribution with concentration {kappa}", ("0", "2*pi"), ("cos(x)", "sin(x)"),
           "log(2*pi) + log(i0(sqrt(a**2 + b**2)))", ("a**2 + b**2",),
           {"kappa": "sqrt(a**2 + b**2)", "loc": "(1 - 2*(b < 0))*acos(a/sqrt(a**2 + b**2))"}),
    Family(None, None, "", ("0", "pi"), ("cos(x)",), "log(pi) + log(i0(a))"),
    Family(None, None, "", HALF, ("log(x)",), "lgamma(a + 1) + log(zeta(a + 1))", ("a",),
           base="-log(exp(x) - 1)"),  # Planck's law
    Family("arcsine", "1/(pi*sqrt(x)*sqrt(1 - x))"),
    Family("burr", "c*d*x**(c*d - 1)*(1 + x**c)**(-d - 1)"),
    Family("burr12", "c*d*x**(c - 1)*(1 + x**c)**(-d - 1)"),
    Family("chi2", "x**(df/2 - 1)*exp(-x/2)/(2**(df/2)*gamma(df/2))"),
    Family("dgamma", "abs(x)**(a - 1)*exp(-abs(x))/(2*gamma(a))"),
    Family("dweibull", "c/2*abs(x)**(c - 1)*exp(-abs(x)**c)"),
    Family("erlang", "x**(a - 1)*exp(-x)/gamma(a)"),
    Family("exponnorm", "exp(1/(2*K**2) - x/K)*erfc((1/K - x)/sqrt(2))/(2*K)"),
    Family("f",
           "(dfn/dfd)**(dfn/2)*x**(dfn/2 - 1)*(1 + dfn/dfd*x)**(-(dfn + dfd)/2)"
           "/beta(dfn/2, dfd/2)"),
    Family("fisk", "c*x**(c - 1)/(1 + x**c)**2"),
    Family("foldnorm", "exp(-(x - c)**2/2)/sqrt(2*pi) + exp(-(x + c)**2/2)/sqrt(2*pi)"),
    Family("genextreme", "(1 - c*x)**(1/c - 1)*exp(-(1 - c*x)**(1/c))"),
    Family("genpareto", "(1 + c*x)**(-1 - 1/c)"),
    Family("loglaplace", "c/(2*x)*exp(-c*abs(log(x)))"),
    Family("nakagami", "2*nu**nu/gamma(nu)*x**(2*nu - 1)*exp(-nu*x**2)"),
    Family("powerlaw", "a*x**(a - 1)"),
    Family("rice", "x*exp(-(x**2 + b**2)/2)*i0(b*x)"),
    Family("semicircular", "2/pi*sqrt(1 - x)*sqrt(1 + x)"),
    Family("skewnorm", "exp(-x**2/2)/sqrt(2*pi)*erfc(-a*x/sqrt(2))"),
    Family("triang", "(x < c)*(2*x/c) + (x >= c)*(2*(1 - x)/(1 - c))"),
    Family("wald", "x**-1.5*exp(-(x - 1)**2/(2*x))/sqrt(2*pi)"),
    Family("weibull_max", "c*(-x)**(c - 1)*exp(-(-x)**c)"),
)
_DISCRETE = (
    Family("bernoulli", "p**x*(1 - p)**(1 - x)",
           "Bernoulli distribution with success probability {p}", UNIT, ("x",), "log(1 + exp(a))",
           (), {"p": "1/(1 + exp(-a))"}),
    Family("randint", "1/(high - low)", "discrete uniform distribution with {high} values",
           ("0", "s"), (), "log(s + 1)", (), {"low": "0", "high": "s + 1"}, shape="length"),
    Family("geom", "p*exp((x - 1)*log1p(-p))",
           "geometric distribution with success probability {p}", ("1", "inf"), ("x",),
           "a - log(1 - exp(a))", ("-a",), {"p": "-expm1(a)"}),
    Family("poisson", "exp(-mu)*mu**x/factorial(x)", "Poisson distribution with rate {mu}", HALF,
           ("x",), "exp(a)", (), {"mu": "exp(a)"}, "-lgamma(x + 1)"),
    Family("binom", "binomial(n, x)*p**x*(1 - p)**(n - x)",
           "binomial distribution with {n} trials and success probability {p}", ("0", "s"), ("x",),
           "s*log(1 + exp(a)) - lgamma(s + 1)", (), {"n": "s", "p": "1/(1 + exp(-a))"},
           "-lgamma(x + 1) - lgamma(s - x + 1)", shape="length"),
    Family("boltzmann", "expm1(-lambda_)/expm1(-lambda_*N)*exp(-lambda_*x)",
           "truncated geometric distribution with {N} values and rate {lambda_}", ("0", "s"),
           ("x",), "log((exp(a*(s + 1)) - 1)/(exp(a) - 1))", ("a**2",),
           {"lambda_": "-a", "N": "s + 1"}, shape="length"),
    Family("nbinom", "gamma(x + n)/(gamma(n)*factorial(x))*p**n*exp(x*log1p(-p))",
           "negative binomial distribution with {n} successes of probability {p}", HALF, ("x",),
           "lgamma(s) - s*log(1 - exp(a))", ("-a", "s"), {"n": "s", "p": "-expm1(a)"},
           "lgamma(x + s) - lgamma(x + 1)", shape="offset"),
    Family("zipf", "x**-a/zeta(a)", "zeta distribution with exponent {a}", ("1", "inf"),
           ("log(x)",), "log(zeta(-a))", ("-a - 1",), {"a": "-a"}),
    Family("logser", "-p**x/(x*log1p(-p))", "logarithmic distribution with ratio {p}", ("1", "inf"),
           ("x",), "log(-log(1 - exp(a)))", ("-a",), {"p": "exp(a)"}, "-log(x)"),
    Family("dlaplace", "tanh(a/2)*exp(-a*abs(x))", "discrete Laplace distribution with rate {a}",
           LINE, ("abs(x)",), "log(1 + exp(a)) - log(1 - exp(a))", ("-a",), {"a": "-a"}),
    Family("betabinom", "binomial(n, x)*beta(x + a, n - x + b)/beta(a, b)"),
    Family("betanbinom", "gamma(x + n)/(gamma(n)*factorial(x))*beta(a + n, b + x)/beta(a, b)"),
    Family("planck", "-expm1(-lambda_)*exp(-lambda_*x)"),
    Family("yulesimon", "alpha*beta(x, alpha + 1)"),
)
# fmt: on

FAMILIES = (*_CONTINUOUS, *[family._replace(is_discrete=True) for family in _DISCRETE])
EXPONENTIAL = tuple(family for family in FAMILIES if family.support)
DENSITIES = {family.name: family.density for family in FAMILIES if family.density}
