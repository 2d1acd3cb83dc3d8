"""Features used together: priors, claims, sweeps and reports in their less usual forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mce
from mce import E, InputError, P, Problem, Var
from mce.cli import main
from mce.language.text.resolving import as_statistic

x, y = mce.Discrete("x", range(1, 7)), mce.Discrete("y", [0, 1, 2])
dice = Problem(x, ["E(x) == mu"])
rising = np.arange(1, 7) / 21


@pytest.mark.parametrize(
    "form", [np.array, list, pd.Series, lambda q: dict(enumerate(q))], ids=list("alsd")
)
def test_changing_a_prior_later_changes_nothing(form):
    prior = form([1.0, 1.0, 2.0])
    problem = Problem(y, [], prior=prior)
    prior[0] = 50.0
    assert problem.solve().prior == pytest.approx([0.25, 0.25, 0.5])


def test_a_sweep_keeps_its_own_priors():
    priors = np.array([rising, rising[::-1]])
    sweep = dice.sweep({"mu": 3}, prior=priors)
    priors[:] = 1
    assert sweep[0].prior == pytest.approx(rising)


def test_a_solution_as_prior_or_claim_is_matched_by_label():
    statements = ["E(x) == 4", "E(x*y) == 5"]
    turned = mce.Space(mce.Discrete("y", [2, 0, 1]), mce.Discrete("x", range(6, 0, -1)))
    other, problem = Problem(turned, statements).solve(), Problem(mce.Space(x, y), statements)
    assert problem.check(other)
    assert Problem(problem.space, [], prior=other).solve().p == pytest.approx(problem.solve().p)
    with pytest.raises(InputError, match="other values of x"):
        Problem(mce.Discrete("x", range(6)), [], prior=dice.solve({"mu": 3})).solve()


def test_many_priors_by_label():
    table = dict(zip(range(6, 0, -1), rising[::-1]))
    backwards = Problem(mce.Discrete("x", range(6, 0, -1)), [], prior="x")
    sweep = backwards.sweep(prior=[rising[::-1]] * 2)
    for priors in [table] * 2, pd.DataFrame([table] * 2), sweep, list(sweep):
        assert Problem(x).sweep(prior=priors).p == pytest.approx(np.array([rising] * 2))


def test_distances_match_tables_by_label():
    solution = Problem(x, [], prior="x").solve()
    series = pd.Series(rising, range(1, 7))
    assert mce.total_deviation(solution, series[::-1]) == pytest.approx(0)
    assert mce.total_variation({6: 1}, solution) == pytest.approx(15 / 21)
    for pair in (series, series[1:]), (solution, "1/6"):
        with pytest.raises(InputError):
            mce.total_deviation(*pair)


def test_functions_and_listed_claims_take_parameters():
    coin = Problem(mce.Discrete("x", [0, 1]), ["E(x) == mu"])
    values = {"mu": [0.2, 0.5, 0.7]}
    assert coin.check(lambda x, mu: mu**x * (1 - mu) ** (1 - x), values)
    assert coin.check("[1 - mu, mu]", values)
    assert len(coin.check("[mu, 1 - mu]", values).failures) == 2
    for prior in (lambda x, a: a**x), "[1, a]":
        sweep = Problem(coin.space, [], prior=prior).sweep({"a": [1, 3]})
        assert sweep.p[:, 1] == pytest.approx([0.5, 0.75])


@pytest.mark.parametrize(
    "statement", [E(mce.apply(lambda v: v * v, x)) >= 12, mce.Convex(lambda p: p[0] >= 0.3)]
)
def test_a_sweep_pickles_without_its_lambdas(statement):
    sweep = Problem(x, [statement, "E(x) == mu"]).sweep({"mu": [3, 4, 9]}, on_failure="mark")
    copy = pickle.loads(pickle.dumps(sweep))
    assert (str(copy), str(copy[1])) == (str(sweep), str(sweep[1]))
    assert copy.evaluate(E(x))[:2] == pytest.approx([3, 4])


def test_a_sweep_flags_its_boundary_members():
    sweep = dice.sweep({"mu": [1, 2, 6, 7]}, on_failure="mark")
    assert sweep.has_finite_multipliers.tolist() == [False, True, False, False]
    assert "finite multipliers" in sweep.to_columns()
    assert "force zeros: 2." in str(sweep)
    assert "Where it is not 0" in str(sweep[0])
    assert [s.params for s in sweep[sweep.has_finite_multipliers]] == [{"mu": 2}]
    assert "finite multipliers" not in dice.sweep({"mu": [2, 3]}).to_columns()


def test_bounds_use_pinned_moments():
    assert dice.bounds(Var(x), {"mu": 3.5}) == pytest.approx((0.25, 6.25))
    pinned = Problem(x, [E(x) == 3.5, Var(x) == 2])
    assert pinned.bounds("Skew(x)") == pytest.approx((-2.875 / 2**1.5, 2.875 / 2**1.5))
    halves = Problem(x, [P(x > 3) == 0.4])
    assert halves.bounds(E(x, given=x > 3) - E(x, given=~(x > 3))) == pytest.approx((1, 5))
    with pytest.raises(mce.NotConvexError, match=r"while E\(x\) is free"):
        halves.bounds(Var(x))


def test_remainders():
    for even in "P(x % 2 == 0)", P(x % 2 == 0), P(np.mod(x, 2) == 0):
        problem = Problem(x, [as_statistic(even, ["x"]) == 0.75])
        assert problem.solve().p == pytest.approx([1 / 12, 1 / 4] * 3)
    problem = Problem(x, [E((2 * x + 1) % 3) == 1.2])
    assert problem.check(problem.solve().formula)


@pytest.mark.parametrize("target", ["5%", "50% - 0.1", "50% - a", "5%2", "50% - P(x < 2)"])
def test_a_percentage_is_not_read_as_a_remainder(target):
    with pytest.raises(InputError, match="For a percentage"):
        Problem(x, [f"P(x > 3) == {target}"])


def test_a_claim_may_overflow_on_the_way():
    k = mce.Discrete("k", range(401))
    poisson = Problem(k, ["E(k) == 200"], prior="1/factorial(k)")
    assert poisson.check("exp(-200) * 200**k / factorial(k)")
    ways = "1 / factorial(k) / factorial(400 - k)"
    binomial = Problem(k, ["E(k) == 120"], prior=ways)
    assert binomial.check(f"factorial(400) * {ways} * 0.3**k * 0.7**(400 - k)")
    assert (
        binomial.check(f"-factorial(400) * {ways} * 0.3**k * 0.7**(400 - k)").reason == "negative"
    )


def test_formulas_have_no_factors_of_one():
    problem = Problem(x, ["E(1/x) == 0.3"])
    assert problem.solve().formula.rounded() == "exp(-1.12335 - 1.92834/x)"
    assert problem.check(problem.solve().formula)
    tilted = Problem(mce.Space(x, y), [], prior="exp(x + y)").solve().evaluate("E(x + y)")
    formula = Problem(mce.Space(x, y), [E(x + y) == tilted]).solve().formula
    assert formula.rounded().endswith(" + (x + y))")
    assert r"+ \left(x + y\right)" in formula.latex


def test_lines_show_ratios_and_sds():
    counts = (mce.Counts(y) == [50, 30, 20]).soft(10)
    solution = Problem(mce.Space(x, y), [(E(x) == 5).soft(2), counts]).solve()
    assert [line.target for line in solution.statements[:2]] == ["== 5 ± 2", "== 50 ± 10"]
    capped = Problem(x, [P(x > 3) == 0.75, mce.Ratio(0.1, 3)]).solve()
    assert capped.statements[1].ratios == pytest.approx((0.5, 1.5))
    assert "0.5 to 1.5" in str(capped)


def test_a_verdict_shows_enough_digits_to_differ():
    verdict = dice.check([0, 0, 0, 0, 1e-9, 1 - 1e-9], {"mu": 6})
    assert "is 5.99999999" in verdict.summary
    with pytest.raises(InputError, match="tol"):
        dice.check("1/6", {"mu": 3.5}, tol="small")


def test_the_command_knows_which_names_are_parameters(tmp_path):
    file = tmp_path / "problem.toml"
    file.write_text(
        "constraints = [\"P(c == 'b') == share\"]\n"
        "parameters = { share = 0.3 }\nspace = { c = { values = ['a', 'b'] } }"
    )
    label = CliRunner().invoke(main, ["solve", str(file), "--set", "b=1"])
    assert (label.exit_code, "no parameter 'b'" in label.output) == (2, True)
    options = ["--set", "k=10,20", "--evaluate", "k * P(c == 'b')"]
    swept = CliRunner().invoke(main, ["sweep", str(file), *options])
    assert (swept.exit_code, swept.output.split()[-1]) == (0, "6")


def test_a_list_of_records_is_a_table_by_name():
    rows = mce.Sample([{"a": 1, "b": 0}, {"b": 1, "a": 3}, {"a": 8}])
    assert rows.evaluate("E(a)") == pytest.approx(4)
    with pytest.raises(mce.InputError, match="missing value in row 2"):
        rows.evaluate("E(b)")


def test_a_verdict_shows_the_arguments_of_a_claimed_distribution():
    from scipy import stats

    verdict = mce.Problem(mce.Discrete("k", range(3)), "E(k) == 1").check(stats.binom(2, 0.25))
    assert "p = binom(2, 0.25)" in str(verdict)
