"""What a solution says and answers."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mce
from mce import E, P

x, coin = mce.Discrete("x", range(1, 7)), mce.Discrete("coin", ["head", "tail"])
statements = [E(x) == 4.5, (P(coin == "head", given=x > 3) >= 0.7).named("heads"), P(x == 1) <= 0.5]
solution = mce.Problem(mce.Space(x, coin), statements).solve()


def test_the_printed_solution_fits_a_screen_and_says_everything():
    text = str(solution)
    assert len(text.splitlines()) < 24 and max(map(len, text.splitlines())) <= 100
    for words in [
        "Forward",
        "p = exp(",
        "heads",
        ">= 0.7",
        "binds",
        "slack",
        "divergence",
        "entropy",
    ]:
        assert words in text
    assert "residual" in text and "gap" in text and "engines agree" in text


def test_many_statements_still_fit_a_screen():
    t = mce.Discrete("t", range(300))
    many = mce.Problem(t, [P(t == k) == 0.002 for k in range(200)]).solve(method="newton")
    assert len(str(many).splitlines()) < 40 and len(many.table()) == 200


def test_queries():
    assert solution.evaluate("E(x)") == pytest.approx(4.5)
    assert_allclose(solution.marginal(coin, x), solution.p.T)
    assert solution.pdf(6, "head") == solution.p[5, 0] and solution.pdf(7, "head") == 0
    assert solution.given(x > 3).evaluate(P(coin == "head")) == pytest.approx(0.7)
    assert solution.multiplier("heads") == solution.multipliers[1] > 0 == solution.multiplier(2)
    assert solution.entropy == pytest.approx(np.log(12) - solution.divergence)
    draws = solution.sample(20_000, rng=0)
    assert draws[:, 0].mean() == pytest.approx(4.5, abs=0.05) and set(draws[:, 1]) == {
        "head",
        "tail",
    }
    with pytest.raises(mce.InputError, match="'heads'"):
        solution.multiplier("haeds")


def test_a_solution_pickles_even_when_its_statements_do_not():
    statement = (E(mce.apply(lambda v: v**2, x)) == 20).named("square")
    original = mce.Problem(x, [statement], prior=lambda x: x).solve()
    copy = pickle.loads(pickle.dumps(original))
    assert str(copy) == str(original) and copy.multiplier("square") == original.multiplier(0)
    assert copy.evaluate(E(x**2)) == pytest.approx(20)
    assert str(pickle.loads(pickle.dumps(copy))) == str(original)


def test_json_is_strict_even_with_an_infinite_divergence():
    vertex = mce.Problem(x, [E(x) >= 6], direction="reverse").solve()
    data = json.loads(json.dumps(vertex.to_dict(), allow_nan=False))
    assert data["divergence"] == "inf" and data["p"] == [0, 0, 0, 0, 0, 1]


def test_users_text_is_inert_in_html():
    hostile = "<script>$\\href{a}{b}$</script>"
    word = mce.Discrete("word", [hostile, "plain"])
    problem = mce.Problem(word, [(P(word == hostile) == 0.3).named(hostile)], title=hostile)
    for shown in (problem, problem.solve(), problem.check([0.5, 0.5])):
        page = shown._repr_html_()
        assert "<script>" not in page and "\\href" not in page and "<table>" in page
