"""Each kind of data in, and results that fit it out."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from mce import Counts, E, InputError, P, Problem, Sample

KINDS = pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
SEXES = Counts("sex") == {"f": 600, "m": 400}


@KINDS
def test_every_frame_gives_the_same_weights(survey, kind, direction):
    statements = [SEXES, "E(column('net income'), given=region == 'west') == 25000"]
    plain = {name: list(column) for name, column in survey.items()}
    expected, found = (
        Problem(Sample(data), statements, "design", direction).solve().weights()
        for data in (plain, kind(survey))
    )
    assert np.asarray(found) == pytest.approx(expected)
    assert found.sum() == pytest.approx(1000)
    assert type(found) is {pd.DataFrame: pd.Series, pl.from_pandas: pl.Series}.get(kind, np.ndarray)


@KINDS
@pytest.mark.parametrize(
    ("column", "statement"),
    [
        ("design", "E(design) == 2"),
        ("design", "P(design > 2) == 0.5"),
        ("design", "E(columns('age', 'design')) == [45, 2]"),
        ("sex", "E(age, given=sex != 'f') == 45"),
        ("region", "Marginal(region) <= 0.4"),
    ],
)
def test_a_missing_value_is_named(survey, kind, column, statement):
    survey.loc[survey.index[7], column] = None
    sample = Sample(kind(survey))
    with pytest.raises(InputError, match=f"'{column}' has a missing value in row 7"):
        Problem(sample, [statement]).solve()
    assert Problem(sample, ["E(age) == 45"]).solve(method="newton").p.all()


def test_results_as_frames_and_figures(survey):
    solution = Problem(Sample(survey), [SEXES], prior="design").solve()
    weights = solution.weights()
    shares = weights.groupby([survey["region"], survey["sex"]], observed=True).sum() / 1000
    assert solution.marginal_frame("region", "sex").to_dict() == pytest.approx(shares.to_dict())
    assert solution.table().loc["Counts(sex)['f']", "value"] == pytest.approx(600)
    assert solution.effective_size == pytest.approx(1000**2 / (weights**2).sum())
    assert list(solution.largest_weights(3).values()) == list(weights.nlargest(3))
    assert len(solution.largest_weights(500)) == len(survey)
    women = solution.given("sex == 'f'")
    pd.testing.assert_series_equal(women.weights(), weights.where(survey["sex"] == "f", 0))


@pytest.mark.parametrize(
    "ask",
    [
        lambda solution: solution.weights("many"),
        lambda solution: solution.largest_weights(-1),
        lambda solution: solution.given("age > 200"),
        lambda solution: solution.likelihood_ratio(),
    ],
)
def test_questions_without_an_answer_are_refused(survey, ask):
    solution = Problem(Sample(survey), [SEXES]).solve(method="newton")
    with pytest.raises(InputError):
        ask(solution)


def sparse_matrix(rows, columns, density):
    return sparse.random_array((rows, columns), density=density, format="csr", rng=0)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda columns, first: E(columns, given=first == 0),
        lambda columns, first: E(columns**2, given=first < 0.5),
        lambda columns, first: P(columns > 0.5),
        lambda columns, first: E(np.arange(1, 30) * columns / (1 + first)),
        lambda columns, first: E(np.exp(columns)),
    ],
)
def test_sparse_columns_give_the_dense_answer(statistic, direction):
    matrix, weights = sparse_matrix(5000, 30, 0.1), np.linspace(1, 3, 5000)
    samples = Sample(matrix), Sample(matrix.toarray())
    asked = statistic(samples[0][:, 1:], samples[0]["x0"])
    target = samples[1].evaluate(asked, weights)
    assert samples[0].evaluate(asked, weights) == pytest.approx(target)
    for statement in (asked == target, asked.between(0.999 * target, 1.001 * target)):
        found, expected = (
            Problem(sample, [statement], direction=direction).solve(method="newton")
            for sample in samples
        )
        assert np.abs(found.p - expected.p).sum() < 1e-8


def test_conditional_means_of_sparse_columns_stay_sparse():
    sample = Sample(sparse_matrix(200_000, 100, 0.005))
    means = E(sample[:, 1:], given=sample["x0"] == 0)
    tracemalloc.start()
    try:
        str(Problem(sample, [means == 1.02 * sample.evaluate(means)]).solve())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200_000 * 100 * 8 / 3
