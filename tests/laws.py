"""Problems with known solutions, for all values of their parameters."""

# A law to a line keeps the table readable.
# ruff: noqa: E501
from typing import Any, NamedTuple

import mce
from mce import Continuous, Discrete, Integer, Space

LINE, HALF, UNIT = Continuous("x"), Continuous("x", 0), Continuous("x", 0, 1)
CIRCLE, COUNT, RANK = Continuous("x", 0, "2*pi"), Integer("k", 0), Integer("k", 1)
PLANE, QUADRANT = Space(LINE, Continuous("y")), Space(HALF, Continuous("y", 0))
SQUARE = Space(UNIT, Continuous("y", 0, 1))
TRIANGLE = Space(UNIT, Continuous("y", 0, 1), where="x + y < 1")
DIE, COIN = Discrete("x", range(1, 7)), Discrete("x", [0, 1])


class Law(NamedTuple):
    space: Any
    statements: Any
    claim: Any
    assume: Any = ()
    prior: Any = None
    direction: Any = "forward"

    @property
    def problem(self):
        statements = self.statements.split("; ") if self.statements else []
        return mce.Problem(self.space, statements, self.prior, self.direction)


# fmt: off
LAWS = {
    "exponential": Law(HALF, "E(x) == m", "exp(-x/m)/m", "m > 0"),
    "shifted": Law(Space(LINE, where="x > c"), "E(x) == m", "exp(-(x - c)/(m - c))/(m - c)", "m > c"),
    "reflected": Law(Continuous("x", "-inf", 0), "E(x) == m", "-exp(-x/m)/m", "m < 0"),
    "normal": Law(LINE, "E(x) == m; Var(x) == v", "exp(-(x - m)**2/(2*v))/sqrt(2*pi*v)", "v > 0"),
    "normal_by_std": Law(LINE, "E(x) == m; Var(x) == s**2", "exp(-(x - m)**2/(2*s**2))/(abs(s)*sqrt(2*pi))", "s != 0"),
    "normal_by_square": Law(LINE, "E(x) == m; E(x**2) == s", "exp(-(x - m)**2/(2*(s - m**2)))/sqrt(2*pi*(s - m**2))", "s > m**2"),
    "gamma": Law(HALF, "E(x) == a*b; E(log(x)) == digamma(a) + log(b)", "x**(a - 1)*exp(-x/b)/(gamma(a)*b**a)", "a > 0 and b > 0"),
    "chi_squared": Law(HALF, "E(x) == n; E(log(x)) == digamma(n/2) + log(2)", "x**(n/2 - 1)*exp(-x/2)/(2**(n/2)*gamma(n/2))", "n > 0"),
    "beta": Law(UNIT, "E(log(x)) == digamma(a) - digamma(a + b); E(log(1 - x)) == digamma(b) - digamma(a + b)", "x**(a - 1)*(1 - x)**(b - 1)/beta(a, b)", "a > 0 and b > 0"),
    "arcsine": Law(Continuous("x", -1, 1), "E(log(1 - x**2)) == -log(4)", "1/(pi*sqrt(1 - x**2))"),
    "semicircle": Law(Continuous("x", -1, 1), "E(log(1 - x**2)) == 1 - log(4)", "2*sqrt(1 - x**2)/pi"),
    "power": Law(UNIT, "E(log(x)) == -1/a", "a*x**(a - 1)", "a > 0"),
    "kumaraswamy": Law(UNIT, "E(log(1 - x**a)) == -1/b", "a*b*x**(a - 1)*(1 - x**a)**(b - 1)", "a > 0 and b > 0", "x**(a - 1)"),
    "lognormal": Law(HALF, "E(log(x)) == m; Var(log(x)) == v", "exp(-(log(x) - m)**2/(2*v))/(x*sqrt(2*pi*v))", "v > 0"),
    "cauchy": Law(LINE, "E(log(g**2 + (x - c)**2)) == log(4*g**2)", "g/(pi*(g**2 + (x - c)**2))", "g > 0"),
    "student": Law(LINE, "E(log(1 + x**2/n)) == digamma((n + 1)/2) - digamma(n/2)", "gamma((n + 1)/2)/(sqrt(n*pi)*gamma(n/2))*(1 + x**2/n)**(-(n + 1)/2)", "n > 0"),
    "laplace": Law(LINE, "E(abs(x - c)) == b", "exp(-abs(x - c)/b)/(2*b)", "b > 0"),
    "two_sided": Law(LINE, "E(maximum(x, 0)) == a**2/(a + b); E(minimum(x, 0)) == -b**2/(a + b)", "((x > 0)*exp(-x/a) + (x <= 0)*exp(x/b))/(a + b)", "a > 0 and b > 0"),
    "half_normal": Law(HALF, "E(x**2) == s**2", "sqrt(2/pi)*exp(-x**2/(2*s**2))/s", "s > 0"),
    "rayleigh": Law(HALF, "E(x**2) == 2*s**2; E(log(x)) == log(s) + (log(2) + digamma(1))/2", "x*exp(-x**2/(2*s**2))/s**2", "s > 0"),
    "maxwell": Law(HALF, "E(x**2) == 3*a**2", "sqrt(2/pi)*x**2*exp(-x**2/(2*a**2))/a**3", "a > 0", "x**2"),
    "weibull": Law(HALF, "E(x**k) == s**k; E(log(x)) == log(s) + digamma(1)/k", "k/s*(x/s)**(k - 1)*exp(-(x/s)**k)", "k > 0 and s > 0"),
    "inverse_gamma": Law(HALF, "E(1/x) == a/b; E(log(x)) == log(b) - digamma(a)", "b**a/gamma(a)*x**(-a - 1)*exp(-b/x)", "a > 0 and b > 0"),
    "inverse_gaussian": Law(HALF, "E(x) == m; E(1/x) == 1/m + 1/l", "sqrt(l/(2*pi*x**3))*exp(-l*(x - m)**2/(2*m**2*x))", "m > 0 and l > 0", "x**(-3/2)"),
    "pareto": Law(Continuous("x", 1), "E(log(x)) == 1/a", "a/x**(a + 1)", "a > 0"),
    "lomax": Law(HALF, "E(log(1 + x/s)) == 1/a", "a/s*(1 + x/s)**(-a - 1)", "a > 0 and s > 0"),
    "burr": Law(HALF, "E(log(1 + x**c)) == 1/k", "c*k*x**(c - 1)/(1 + x**c)**(k + 1)", "c > 0 and k > 0", "x**(c - 1)"),
    "gumbel": Law(LINE, "E(x) == m - b*digamma(1); E(exp(-x/b)) == exp(-m/b)", "exp(-(x - m)/b - exp(-(x - m)/b))/b", "b > 0"),
    "logistic": Law(LINE, "E(x) == 0; E(log(1 + exp(-x))) == 1", "exp(-x)/(1 + exp(-x))**2"),
    "secant": Law(LINE, "E(log(cosh(x))) == log(2)", "1/(pi*cosh(x))"),
    "quartic": Law(LINE, "E(x**4) == m", "2*exp(-x**4/(4*m))/((4*m)**(1/4)*gamma(1/4))", "m > 0"),
    "subbotin": Law(LINE, "E(abs(x)**b) == 1/b", "b*exp(-abs(x)**b)/(2*gamma(1/b))", "b > 0"),
    "root": Law(HALF, "E(sqrt(x)) == m", "2*exp(-2*sqrt(x)/m)/m**2", "m > 0"),
    "gompertz": Law(HALF, "E(exp(x)) == 1 + 1/n", "n*exp(n + x - n*exp(x))", "n > 0", "exp(x)"),
    "von_mises": Law(CIRCLE, "E(cos(x)) == i1(k)/i0(k)", "exp(k*cos(x))/(2*pi*i0(k))"),
    "turned": Law(Continuous("x", "-pi", "pi"), "E(cos(x)) == cos(m)*i1(k)/i0(k); E(sin(x)) == sin(m)*i1(k)/i0(k)", "exp(k*cos(x - m))/(2*pi*i0(k))", "k > 0"),
    "langevin": Law(Continuous("x", 0, "pi"), "E(cos(x)) == 1/tanh(k) - 1/k", "k*sin(x)*exp(k*cos(x))/(2*sinh(k))", "k > 0", "sin(x)"),
    "sine": Law(Continuous("x", 0, "pi"), "E(log(sin(x))) == log(2) - 1", "sin(x)/2"),
    "truncated": Law(UNIT, "E(x) == 1/(1 - exp(-k)) - 1/k", "k*exp(k*x)/(exp(k) - 1)", "k != 0"),
    "log_uniform": Law(Continuous("x", 1, 4), "E(log(x)) == log(2)", "1/(x*log(4))"),
    "steps": Law(UNIT, "P(x < c) == w", "(x < c)*w/c + (x >= c)*(1 - w)/(1 - c)", "0 < c < 1 and 0 < w < 1"),
    "median": Law(HALF, "Quantile(x, 1/2) == c", "exp(-x)/2*((x <= c)/(1 - exp(-c)) + (x > c)*exp(c))", "c > 0", "exp(-x)"),
    "tilted": Law(LINE, "E(x) == m", "exp(-(x - m)**2/2)/sqrt(2*pi)", (), "exp(-x**2/2)"),
    "binding": Law(HALF, "E(x) <= m", "exp(-x/m)/m", "m > 0"),
    "slack": Law(HALF, "E(x) <= m", "exp(-x)", "m >= 1", "exp(-x)"),
    "either": Law(HALF, "E(x) <= m", "exp(-x/minimum(m, 1))/minimum(m, 1)", "m > 0", "exp(-x)"),
    "range": Law(LINE, "a <= E(x) <= b", "exp(-(x - a)**2/2)/sqrt(2*pi)", "0 < a < b", "exp(-x**2/2)"),
    "soft": Law(LINE, "(E(x) == m).soft(s)", "exp(-(x - m/(1 + s**2))**2/2)/sqrt(2*pi)", "s > 0", "exp(-x**2/2)"),
    "variance_floor": Law(LINE, "Var(x) >= v", "exp(-x**2/(2*v))/sqrt(2*pi*v)", "v > 1", "exp(-x**2/2)"),
    "inverse_linear": Law(UNIT, "E(x) == 1/log(1 + k) - 1/k", "k/(log(1 + k)*(1 + k*x))", "k > -1 and k != 0", None, "reverse"),
    "inverse_square": Law(Continuous("x", -1, 1), "E(x**2) == 4/pi - 1", "2/(pi*(1 + x**2))", (), None, "reverse"),
    "inverse_prior": Law(HALF, "E(x) == m", "exp(-x/m)/m", "m > 0", "(1 + x)*exp(-x/m)", "reverse"),
    "inverse_bound": Law(UNIT, "E(x) <= 1/log(2) - 1", "1/(log(2)*(1 + x))", (), None, "reverse"),
    "pearson": Law(UNIT, "E(x) == m", "1 + 12*(m - 1/2)*(x - 1/2)", "1/3 <= m <= 2/3", None, mce.Power(2)),
    "pearson_cut": Law(UNIT, "E(x) == c/3", "2*maximum(c - x, 0)/c**2", "0 < c < 1", None, mce.Power(2)),
    "correlated": Law(PLANE, "E(x) == 0; E(y) == 0; Var(x) == 1; Var(y) == 1; Corr(x, y) == r", "exp(-(x**2 - 2*r*x*y + y**2)/(2*(1 - r**2)))/(2*pi*sqrt(1 - r**2))", "-1 < r < 1"),
    "covariance": Law(PLANE, "E(x**2) == a; E(y**2) == b; E(x*y) == c", "exp(-(b*x**2 - 2*c*x*y + a*y**2)/(2*(a*b - c**2)))/(2*pi*sqrt(a*b - c**2))", "a > 0 and a*b > c**2"),
    "pareto_pair": Law(QUADRANT, "E(log(1 + x + y)) == 1/a + 1/(a + 1)", "a*(a + 1)/(1 + x + y)**(a + 2)", "a > 0"),
    "ordered": Law(Space(HALF, Continuous("y", 0), where="x < y"), "E(y) == 2*m", "exp(-y/m)/m**2", "m > 0"),
    "largest": Law(QUADRANT, "E(maximum(x, y)) == 2*m", "exp(-maximum(x, y)/m)/(2*m**2)", "m > 0"),
    "dirichlet": Law(TRIANGLE, "E(log(x)) == digamma(a) - digamma(a + b + c); E(log(y)) == digamma(b) - digamma(a + b + c); E(log(1 - x - y)) == digamma(c) - digamma(a + b + c)", "gamma(a + b + c)/(gamma(a)*gamma(b)*gamma(c))*x**(a - 1)*y**(b - 1)*(1 - x - y)**(c - 1)", "a > 0 and b > 0 and c > 0"),
    "disc": Law(Space(LINE, Continuous("y"), where="x**2 + y**2 < r**2"), "", "1/(pi*r**2)", "r > 0"),
    "radial": Law(PLANE, "E(sqrt(x**2 + y**2)) == 2", "exp(-sqrt(x**2 + y**2))/(2*pi)"),
    "student_pair": Law(PLANE, "E(log(1 + x**2 + y**2)) == 1/a", "a/(pi*(1 + x**2 + y**2)**(a + 1))", "a > 0"),
    "coin": Law(COIN, "E(x) == m", "m**x*(1 - m)**(1 - x)", "0 < m < 1"),
    "closed_coin": Law(COIN, "E(x) == m", "m*x + (1 - m)*(1 - x)", "0 <= m <= 1"),
    "binomial": Law(Discrete("k", range(6)), "E(k) == 5*w", "binomial(5, k)*w**k*(1 - w)**(5 - k)", "0 < w < 1", "binomial(5, k)"),
    "gibbs": Law(Discrete("x", [0, 1, 3]), "E(x) == (exp(-b) + 3*exp(-3*b))/(1 + exp(-b) + exp(-3*b))", "exp(-b*x)/(1 + exp(-b) + exp(-3*b))"),
    "payoffs": Law(DIE, "E(maximum(x, 3)) == 4; E(minimum(x, 3)) == 5/2; E(maximum(4, x)) == 9/2", "1/6"),
    "cut_normal": Law(HALF, "", "sqrt(2/pi)*exp(-(x - m)**2/2)/erfc(-m/sqrt(2))", (), "exp(-(x - m)**2/2)"),
    "six": Law(DIE, "P(x == 6) == w", "(x == 6)*w + (x < 6)*(1 - w)/5", "0 < w < 1"),
    "all_sixes": Law(DIE, "E(x) == 6", "x == 6"),
    "harmonic": Law(DIE, "E(x) == 120/49", "20/(49*x)", (), None, "reverse"),
    "independent": Law(Space(COIN, Discrete("y", [0, 1])), "E(x) == a; E(y) == b", "a**x*(1 - a)**(1 - x)*b**y*(1 - b)**(1 - y)", "0 < a < 1 and 0 < b < 1"),
    "margins": Law(Space(Discrete("g", ["u", "v"]), COIN), "Marginal(g) == {'u': 0.3, 'v': 0.7}; Marginal(x) == [0.4, 0.6]", [[0.12, 0.18], [0.28, 0.42]]),
    "conditional": Law(Discrete("x", [0, 1, 2]), "P(x == 2, given=x > 0) == 1/2", "1/3"),
    "geometric": Law(COUNT, "E(k) == m", "m**k/(1 + m)**(k + 1)", "m > 0"),
    "trials": Law(RANK, "E(k) == 1/w", "w*(1 - w)**(k - 1)", "0 < w < 1"),
    "poisson": Law(COUNT, "E(k) == m", "exp(-m)*m**k/factorial(k)", "m > 0", "1/factorial(k)"),
    "negative_binomial": Law(COUNT, "E(k) == r*w/(1 - w)", "gamma(k + r)/(gamma(r)*factorial(k))*w**k*(1 - w)**r", "r > 0 and 0 < w < 1", "gamma(k + r)/factorial(k)"),
    "logarithmic": Law(RANK, "E(k) == -w/((1 - w)*log(1 - w))", "-w**k/(k*log(1 - w))", "0 < w < 1", "1/k"),
    "positive_poisson": Law(RANK, "E(k) == m/(1 - exp(-m))", "m**k/(factorial(k)*(exp(m) - 1))", "m > 0", "1/factorial(k)"),
    "bessel": Law(COUNT, "E(k) == z*i1(2*z)/i0(2*z)", "z**(2*k)/(factorial(k)**2*i0(2*z))", "z > 0", "1/factorial(k)**2"),
    "zeta": Law(RANK, "E(k) == zeta(s - 1)/zeta(s)", "k**(-s)/zeta(s)", "s > 2", "k**(-s)"),
    "two_sided_count": Law(Integer("k"), "E(abs(k)) == 2*w/(1 - w**2)", "(1 - w)/(1 + w)*w**abs(k)", "0 < w < 1"),
    "parity": Law(COUNT, "P(k % 2 == 0) == w", "3*2**(-k)*((k % 2 == 0)*w/4 + (k % 2 == 1)*(1 - w)/2)", "0 < w < 1", "2**(-k)"),
    "inverse_count": Law(COUNT, "E(k) == 1", "2**(-k - 1)", (), "(k + 1)*2**(-k)", "reverse"),
    "velocity": Law(Space(LINE, Continuous("y"), Continuous("z")), "E(x**2 + y**2 + z**2) == 3*t", "exp(-(x**2 + y**2 + z**2)/(2*t))/(2*pi*t)**(3/2)", "t > 0"),
    "mixed": Law(Space(Discrete("g", ["u", "v"]), HALF), "E(x) == m; P(g == 'u') == w", "((g == 'u')*w + (g == 'v')*(1 - w))*exp(-x/m)/m", "m > 0 and 0 < w < 1"),
    "logit_normal": Law(UNIT, "E(log(x/(1 - x))) == m; Var(log(x/(1 - x))) == v", "exp(-(log(x/(1 - x)) - m)**2/(2*v))/(x*(1 - x)*sqrt(2*pi*v))", "v > 0", "1/(x*(1 - x))"),
    "hyperbolic": Law(LINE, "E(sqrt(1 + x**2)) == (kv(0, a) + kv(2, a))/(2*kv(1, a))", "exp(-a*sqrt(1 + x**2))/(2*kv(1, a))", "a > 0"),
    "arctangent": Law(LINE, "E(atan(x)) == pi/2/tanh(k*pi/2) - 1/k", "k*exp(k*atan(x))/(2*sinh(k*pi/2)*(1 + x**2))", "k > 0", "1/(1 + x**2)"),
    "axial": Law(CIRCLE, "E(cos(2*x)) == i1(k)/i0(k)", "exp(k*cos(2*x))/(2*pi*i0(k))", "k > 0"),
    "sine_power": Law(Continuous("x", 0, "pi"), "E(log(sin(x))) == (digamma((n + 1)/2) - digamma(n/2 + 1))/2", "sin(x)**n/beta((n + 1)/2, 1/2)", "n > -1"),
    "raised_cosine": Law(Continuous("x", "-pi", "pi"), "E(log(1 + cos(x))) == 1 - log(2)", "(1 + cos(x))/(2*pi)"),
    "stairs": Law(Continuous("x", 0, 3), "E(floor(x)) == (w + 2*w**2)/(1 + w + w**2)", "w**floor(x)/(1 + w + w**2)", "w > 0"),
    "spin": Law(Discrete("x", [-1, 0, 1]), "E(x) == m", "(x == 0)*(sqrt(4 - 3*m**2) - 1)/3 + (x != 0)*((4 - sqrt(4 - 3*m**2))/6 + x*m/2)", "-1 < m < 1"),
    "off_the_prior": Law(Discrete("x", [0, 1, 2]), "E(x) == 3/2", "(x == 0)/8 + (x == 1)/4 + (x == 2)*5/8", (), [1, 1, 0], "reverse"),
    "nested_counts": Law(Space(COUNT, Integer("j", 0), where="j <= k"), "E(k) == 2*w/(1 - w)", "(1 - w)**2*w**k", "0 < w < 1"),
    "long_range": Law(Integer("k", 0, 10**6), "E(k) == 500000", "1/1000001"),
    "difference": Law(PLANE, "E(abs(x - y)) == b; E(y**2) == 1", "exp(-abs(x - y)/b - y**2/2)/(2*b*sqrt(2*pi))", "b > 0"),
    "tied": Law(COIN, "E(x) == p", "p**x*q**(1 - x)", "0 < p < 1 and q == 1 - p"),
    "marginals": Law(PLANE, "Marginal(x) == exp(-x**2/2)/sqrt(2*pi); Marginal(y) == exp(-y**2/2)/sqrt(2*pi); E(x*y) == r", "exp(-(x**2 - 2*r*x*y + y**2)/(2*(1 - r**2)))/(2*pi*sqrt(1 - r**2))", "-1 < r < 1"),
}
# fmt: on
