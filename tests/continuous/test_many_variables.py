"""Three or more continuous variables, against closed forms."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import mce
from mce import Continuous, E, P, Problem, Space, Var

SQUARE = "x**2 + y**2 + z**2"
SHAPES = np.array([0.5, 2, 3, 4])


def reals(names, lo=-np.inf, hi=np.inf):
    names = [f"x{i}" for i in range(names)] if isinstance(names, int) else names
    return [Continuous(name, lo, hi) for name in names]


WHOLE, CUBE = Space(*reals("xyz")), Space(*reals("xyz", 0, 1))


def chain(count, correlation):
    x = reals(count)
    stated = [E(v**2) == 1 for v in x] + [E(a * b) == correlation for a, b in pairwise(x)]
    return Problem(Space(*x), stated)


@pytest.fixture(scope="module")
def dirichlet():
    means = special.digamma(SHAPES) - special.digamma(SHAPES.sum())
    stated = [f"E(log({p})) == {mean}" for p, mean in zip([*"xyz", "1 - x - y - z"], means)]
    problem = Problem(Space(*CUBE, where="x + y + z <= 1"), stated)
    return problem, pickle.loads(pickle.dumps(problem.solve()))


def test_a_simplex_with_a_pole(dirichlet):
    problem, found = dirichlet
    assert found.multipliers == approx(SHAPES - 1, rel=1e-8)
    assert found.certificate.agreement < 1e-6
    assert found.entropy == approx(stats.dirichlet(SHAPES).entropy(), rel=1e-8)
    assert found.pdf(0.5, 0.4, 0.2) == 0
    assert problem.check(stats.dirichlet(SHAPES)).holds


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("P(y + z > 0.5)", stats.beta(5, 4.5).sf(0.5)),
        ("E(y / (1 - x), given=x > 0.5)", 2 / 9),
        ("Quantile(x + y, 0.3)", stats.beta(2.5, 7).ppf(0.3)),
    ],
)
def test_queries_follow_flat_cuts(dirichlet, query, value):
    assert dirichlet[1].evaluate(query) == approx(value, rel=1e-8)


def test_marginals_and_draws_of_three_coupled_variables(dirichlet):
    found, truth = dirichlet[1], stats.beta(3, 6.5)
    points = truth.ppf([1e-6, 0.3, 0.999])
    assert found.marginal("z").pdf(points) == approx(truth.pdf(points), rel=1e-7)
    assert found.marginal("x").cdf(1e-9) == approx(stats.beta(0.5, 9).cdf(1e-9), rel=1e-7)
    assert stats.kstest(found.sample(20_000, 0)[:, 2], truth.cdf).pvalue > 1e-3


def test_a_curved_jump_is_declined(dirichlet):
    with pytest.raises(mce.SolverError, match="jump or kink"):
        dirichlet[1].evaluate("P(x*y > 0.01)")


@pytest.mark.parametrize(
    ("statement", "prior", "multiplier"),
    [
        (f"E(sqrt({SQUARE})) == 3", None, -1),
        (f"E(log(1 + {SQUARE})) == {special.digamma(3) - special.digamma(1.5)}", None, -3),
        (f"E({SQUARE}) == 6", "abs(x - y) * abs(y - z) * abs(x - z)", -0.5),
    ],
    ids=["cusp", "power tail", "improper prior with kinks"],
)
def test_the_whole_space(statement, prior, multiplier):
    found = Problem(WHOLE, [statement], prior).solve(method="newton")
    assert found.multipliers == approx([multiplier], rel=1e-8)


def test_the_reverse_direction_couples_a_sum():
    found = Problem(CUBE, ["E(x + y + z) == 1.6"], direction="reverse").solve()
    nodes, weights = np.polynomial.legendre.leggauss(20)
    x, y, z = np.ix_(*[(nodes + 1) / 2] * 3)
    masses = np.einsum("i,j,k", *[weights / 2] * 3) * found.pdf(x, y, z)
    assert [masses.sum(), (masses * (x + y + z)).sum()] == approx([1, 1.6], rel=1e-9)
    assert 1 / found.pdf(0.2, 0.3, 0.4) == approx(found.intercept + 0.9 * found.multipliers[0])


def test_a_narrow_peak_beyond_the_nodes_is_never_passed_over():
    peak = "exp(-200*((x - 30)**2 + y**2 + z**2))"
    found = Problem(WHOLE, [], f"exp(-({SQUARE})/2) + {peak}").solve()
    assert found.evaluate("E(x)") == approx(30 / 8001, rel=1e-7)
    with pytest.raises(mce.SolverError):  # with this weight it is not read as a mixture
        Problem(WHOLE, [], f"exp(-({SQUARE})/2) + (1 + y**2)*{peak}").solve()


def test_covariance_selection_is_exact():
    problem = chain(12, 0.5)
    found, covariance = problem.solve(), 0.5 ** abs(np.subtract.outer(range(12), range(12)))
    truth = stats.multivariate_normal(cov=covariance)
    assert found.certificate.agreement < 1e-6
    assert found.logpdf(*range(12)) == approx(truth.logpdf(range(12)), rel=1e-10)
    assert found.evaluate(Var(sum(problem.space))) == approx(covariance.sum(), rel=1e-10)
    assert found.evaluate("P((x0 > 0) & (x1 > 0))") == approx(1 / 3, rel=1e-9)
    assert found.evaluate("E(x5, given=x0 > 0)") == approx(np.sqrt(2 / np.pi) / 32, rel=1e-9)
    assert problem.check(truth).holds
    assert not problem.check(stats.multivariate_normal(cov=covariance + 1e-4 * np.eye(12))).holds


def test_a_speed_in_any_dimension():
    x = reals(7)
    square = sum(v**2 for v in x)
    found = Problem(Space(*x), [E(square) == 7]).solve()
    assert found.evaluate(E(mce.sqrt(square))) == approx(stats.chi(7).mean(), rel=1e-10)
    assert found.evaluate(P(square > 12)) == approx(stats.chi2(7).sf(12), rel=1e-10)


def test_both_engines_agree_on_inequalities_soft_targets_and_a_prior():
    x = reals(5)
    stated = [E(x[0] * x[1]) >= 2, E(x[2]) <= 9, (E(sum(x)) == 3).soft(0.5)]
    problem = Problem(Space(*x), stated, stats.multivariate_normal(cov=np.eye(5) + 0.5))
    newton, conic = problem.solve(method="newton"), problem.solve(method="conic")
    assert newton.multipliers[0] > 0 == newton.multipliers[1]
    assert conic.multipliers == approx(newton.multipliers, abs=1e-6)


@pytest.mark.parametrize("correlation", [1, 1.01])
def test_a_correlation_that_no_normal_has(correlation):
    with pytest.raises(mce.InfeasibleError) as caught:
        chain(4, correlation).solve()
    assert len(caught.value.conflict) == 3


def test_differences_alone_leave_the_entropy_unbounded():
    x = reals(5)
    with pytest.raises(mce.UnboundedError):
        Problem(Space(*x), [E((a - b) ** 2) == 1 for a, b in pairwise(x)]).solve()


def test_a_sum_couples_nothing():
    x = reals(10, lo=0)
    problem = Problem(Space(*x), [E(sum(x)) == 10])
    found = problem.solve()
    assert found.multipliers == approx([-1], rel=1e-10)
    assert found.certificate.agreement < 1e-6
    assert found.evaluate(mce.Kurt(sum(x))) == approx(3.6, rel=1e-10)
    assert found.evaluate(P(sum(x[:3]) < 2)) == approx(stats.gamma(3).cdf(2), rel=1e-8)
    assert found.evaluate("E(x0 + x5, given=x0 > x1)") == approx(2.5, rel=1e-9)
    assert problem.check(mce.exp(-sum(x))).holds
    assert not problem.check(mce.exp(-sum(x)) * x[0]).holds
    with pytest.raises(mce.InputError, match="4 variables x0, x1, x2, x3"):
        found.evaluate(P(sum(x[:4]) < 2))


def test_the_logarithm_of_a_product_is_a_sum():
    found = Problem(Space(*reals("abcde", 0, 1)), ["E(log(a*b*c*d*e)) == -4"]).solve()
    assert found.multipliers == approx([0.25], rel=1e-10)


def test_infinite_means_of_independent_variables():
    found = Problem(
        Space(*reals("xy", 0), Continuous("z")), [], "(1 + x)**-3 * exp(-y - z**2)"
    ).solve()
    assert found.evaluate("E(x**2 * y)") == found.evaluate("E((x + z)**4)") == np.inf
    assert np.isnan(found.evaluate("E(x**2 * (z + 1))"))


def test_a_soft_target_weighs_the_whole_sum():
    x = reals(10, lo=0)
    found = Problem(Space(*x), [(E(sum(x)) == 5).soft(1)]).solve(method="newton")
    assert found.evaluate(E(sum(x))) == approx((5 + np.sqrt(65)) / 2, rel=1e-10)


def test_parts_with_no_statement_in_common_add_up():
    normal, t = chain(5, 0.5), Continuous("t", 0)
    found = Problem(Space(t, *normal.space), [E(t) == 2, *normal.constraints]).solve()
    assert found.entropy == approx(normal.solve().entropy + 1 + np.log(2), rel=1e-10)
    assert found.sample(20_000, 0).mean(axis=0) == approx([2, 0, 0, 0, 0, 0], abs=0.06)


def test_an_infeasible_part_outranks_an_unbounded_one():
    with pytest.raises(mce.InfeasibleError):
        Problem(Space(*reals("xyz", 0)), ["E(y) == 1", "E(z) == -1"]).solve()


def test_a_larger_group_is_refused_by_name():
    x = reals(6, 0, 1)
    with pytest.raises(mce.InputError, match="4 variables x1, x2, x3, x4, and"):
        Problem(Space(*x), [E(a * b) == 0.3 for a, b in pairwise(x[1:5])]).solve()


def test_a_file_and_a_sweep(tmp_path):
    path = tmp_path / "gas.toml"
    space = "".join(f"{name} = {{ interval = [-inf, inf] }}\n" for name in "xyz")
    path.write_text(f'constraints = ["E({SQUARE}) == 3*T"]\n[space]\n{space}')
    swept = mce.load(path).sweep({"T": np.array([0.5, 2])})
    assert swept.evaluate("Var(z)") == approx([0.5, 2])


def test_a_mean_that_diverges_on_a_slanted_face():
    simplex = Space(*reals("xyz", 0), where="x + y + z <= 1")
    assert Problem(simplex, []).solve(method="newton").evaluate("E((1 - x - y - z)**-2)") == np.inf


def test_a_prior_with_a_narrow_peak_beside_a_broad_one():
    narrow = "exp(-((x - 5)**2 + (y - 4)**2 + (z + 3)**2)/0.02)"
    mass = 0.9 * np.exp(0.5**2 / 2), 0.1 * np.exp(2.5 + 0.05**2 / 2)  # under a multiplier of 0.5
    share = mass[1] / sum(mass)
    target = (1 - share) * 0.5 + share * 5.005
    prior = f"0.9*exp(-({SQUARE})/2) + 100*{narrow}"
    found = Problem(WHOLE, [f"E(x) == {target}"], prior=prior).solve(method="newton")
    assert found.multipliers == approx([0.5], rel=1e-8)
    assert found.evaluate("E(y)") == approx(4 * share, rel=1e-8)
    middle = found.marginal("z").cdf(-3)
    assert middle == approx(share / 2 + (1 - share) * stats.norm.cdf(-3), rel=1e-7)
    assert np.asarray(found.sample(5000, 0))[:, 1].mean() == approx(4 * share, abs=0.1)


def test_the_speed_of_a_drifting_gas():
    found = Problem(WHOLE, [f"E({SQUARE}) == 4", "E(x + y) == 1.2"]).solve(method="newton")
    variance = (4 - 0.72) / 3
    slow = stats.ncx2(3, 0.72 / variance).cdf(4 / variance)
    assert found.evaluate(f"P({SQUARE} < 4)") == approx(slow, rel=1e-9)
    still = Problem(WHOLE, [f"E({SQUARE}) == 3"]).solve(method="newton")
    fast = stats.chi2(5).sf(4) / stats.chi2(3).sf(4)
    assert still.evaluate(f"E(x**2, given={SQUARE} > 4)") == approx(fast, rel=1e-9)


def test_a_python_function_with_a_far_peak_is_not_taken_for_its_bulk():
    near, far = stats.multivariate_normal([0, 0, 0]), stats.multivariate_normal([30, 0, 0], 0.01)

    def prior(*coordinates):
        points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
        return 0.9 * near.pdf(points) + 0.1 * far.pdf(points)

    with pytest.raises(mce.SolverError):
        Problem(WHOLE, [], prior).solve()


@pytest.mark.parametrize(("centre", "scale"), [(500, 1), (0, 1e-3), (-3e4, 200)])
def test_three_coupled_variables_in_any_units(centre, scale):
    def multipliers(centre, scale):
        u, y, z = (WHOLE["x"] - centre) / scale, WHOLE["y"], WHOLE["z"]
        stated = [E(u**4 + y**4 + z**4) == 2, E(u * y * z) == 0.1]
        return Problem(WHOLE, stated).solve(method="newton").multipliers

    assert multipliers(centre, scale) == approx(multipliers(0, 1), rel=1e-8)


def test_a_heavy_tail_around_a_narrow_core():
    target = special.digamma(3) - special.digamma(1.5)
    found = Problem(WHOLE, [f"E(log(1 + 1e4*({SQUARE}))) == {target}"]).solve(method="newton")
    assert found.multipliers == approx([-3], rel=1e-8)


def test_a_normaliser_beyond_the_floats_is_kept_out_of_the_groups():
    x = reals(40, lo=0)
    found = Problem(Space(*x), [E(sum(x)) == 4e-9]).solve(method="newton")
    assert found.multipliers == approx([-1e10], rel=1e-10)


def test_a_claim_that_differs_only_between_the_nodes():
    problem = Problem(CUBE, ["E(x*y*z) == 0.125"])
    notch = "(abs(x - 0.4) < 1e-3) * (4*(abs(x - 0.4) < 5e-4) - 2) * (y + z - 1)/2"
    assert problem.check("1").holds
    assert problem.check(f"1 + {notch}").distance == approx(2e-3 / 6, rel=0.05)


def test_a_long_sum_is_measured_against_its_own_spread():
    shares = [Continuous(f"x{i}", 0, 1) for i in range(400)]
    found = Problem(Space(*shares), [E(sum(shares)) == 120]).solve(method="newton")
    assert "the limit is" not in " ".join(str(found).split())
    rate = found.multipliers[0]
    assert -1 / np.expm1(-rate) - 1 / rate == approx(0.3, rel=1e-10)
