"""A statistic of one sample as the target for another."""

import numpy as np
import polars as pl
import pytest

from mce import Counts, E, InputError, Marginal, P, Problem, Sample, Var


def test_statistics_of_the_rows_that_where_keeps(survey):
    women, rows = Sample(survey, where="sex == 'f'"), survey[survey["sex"] == "f"]
    assert women.evaluate(Var("age")) == pytest.approx(rows["age"].var(ddof=0))
    assert women.evaluate("E(k * age)", params={"k": 2}) == pytest.approx(2 * rows["age"].mean())
    assert women.evaluate("Counts(region)") == dict(rows["region"].astype(str).value_counts())


@pytest.mark.parametrize("form", [lambda w: w.name, lambda w: w[::-1], lambda w: w.to_numpy()])
def test_weights_take_the_forms_of_a_prior(survey, form):
    women, rows = Sample(survey, where="sex == 'f'"), survey[survey["sex"] == "f"]
    weights, mean = form(survey["net income"]), np.average(rows["age"], weights=rows["net income"])
    assert women.evaluate("E(age)", weights) == pytest.approx(mean)
    assert Problem(women, prior=weights).under_prior("E(age)") == pytest.approx(mean)
    assert women.evaluate("Counts(sex)", weights) == pytest.approx({"f": rows["net income"].sum()})


def test_a_level_that_the_matched_group_lacks_gets_no_weight(survey, direction):
    treated = Sample(survey[survey["region"] != "west"])
    target = treated.evaluate(Marginal("sex", "region"))
    problem = Problem(Sample(survey), [Marginal("region", "sex") == target], direction=direction)
    expected = (survey["region"] != "west").to_numpy() / len(treated)
    assert problem.solve().p == pytest.approx(expected, abs=1e-12)


def test_a_level_that_only_the_matched_group_has_is_named(survey):
    target = Sample(survey).evaluate(Marginal("region"))
    with pytest.raises(InputError, match="no value 'west'"):
        Problem(Sample(survey, where="region != 'west'"), [Marginal("region") == target])


def test_tables_of_many_rows_agree_with_each_other():
    sample = Sample({"a": np.arange(1_000_000) % 3 == 0, "b": np.arange(1_000_000) % 7})
    for name in "ab":
        assert abs(sum(sample.evaluate(Marginal(name)).values()) - 1) < 1e-13
    assert sample.evaluate(Counts("a")) == {False: 666_666, True: 333_334}


def test_a_frame_of_one_row_is_matched_by_column(survey):
    frame = pl.from_pandas(survey)
    means = frame.filter(pl.col("sex") == "f").select("design", "age").mean()
    solution = Problem(Sample(frame), [E(Sample(frame)[["age", "design"]]) == means]).solve()
    assert solution.evaluate("E(age)") == pytest.approx(means["age"][0])


def test_an_array_of_rows_is_not_taken_for_a_vector(survey):
    sample, design = Sample(survey), survey["design"].to_numpy()
    for statement in (E(sample["age"] * design) == 90, P(sample["age"] > 20 * design) >= 0.5):
        with pytest.raises(InputError, match="one value for each row"):
            Problem(sample, [statement])
    with pytest.raises(InputError, match="one value for each row"):
        Sample(survey, where="sex == 'f'").evaluate(E(sample["age"] - design))


def test_the_cdf_at_every_row_is_still_a_vector(survey):
    sample = Sample(survey)
    cdf = P(sample["design"] <= np.sort(survey["design"]))
    steps = sample.evaluate(cdf)
    assert steps == pytest.approx(np.arange(1, 121) / 120)
    assert Problem(sample, [cdf >= steps - 0.1]).solve().divergence == pytest.approx(0, abs=1e-12)
