"""Bad input, and what cannot be done on partitions."""

import subprocess
import sys

import dask
import dask.bag
import dask.dataframe
import numpy as np
import pytest
from cluster.partitioned import survey, uneven

import mce
from mce import InputError, Marginal, Problem, Sample, limits

ROWS = survey(400)


def problem(statements="E(age) == 45", where=None, rows=ROWS, **options):
    return Problem(Sample(uneven(rows), where), statements, **options)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: problem().solve(method="conic"), "conic engine needs all rows"),
        (lambda: problem().solve(method="both"), "conic engine needs all rows"),
        (lambda: problem(mce.Convex(lambda p: p <= 0.1)).solve(), "Only the conic engine"),
        (lambda: problem().to_cvxpy(), "CVXPY needs all rows"),
        (lambda: problem().check("1/400"), "Checking a claim needs all rows"),
        (lambda: problem("E(age) == m").sweep({"m": [40, 45]}), "solve for each value"),
        (lambda: problem(prior=np.ones(400)).solve(), "prior is a column or an expression"),
        (lambda: problem(prior=uneven(ROWS).w).solve(), "prior is a column or an expression"),
        (lambda: problem().solve().evaluate("Quantile(age, 0.5)"), "CDF on a grid"),
        (lambda: np.asarray(problem().solve()), r"\.p\.compute\(\)"),
        (lambda: problem().solve().given("z > 0"), "given="),
        (lambda: problem().solve().sample(3), "Drawing rows"),
        (lambda: problem().solve().plot(), "A plot"),
        (lambda: mce.total_variation(problem().solve(), np.ones(400) / 400), "all rows"),
        (lambda: Sample(dask.bag.from_sequence([1, 2])), "not a Bag"),
        (lambda: Sample({"z": uneven(ROWS).z}), "one Dask data frame"),
        (lambda: problem(rows=ROWS[:0]).solve(), "at least one row"),
        (lambda: problem(where="age > 99").solve(), "No outcome meets where"),
        (lambda: problem(Marginal("kids") == {0: 1}, where="age > 99"), "No outcome meets where"),
        (lambda: problem("E(z, given=age > 99) == 0").solve(), "no outcome meets the condition"),
        (lambda: problem("P(region == 'wets') == 0.5").solve(), "Did you mean 'west'"),
        (lambda: problem("E(agee) == 45").solve(), "Did you mean 'age'"),
        (lambda: problem(Marginal("regio") == {"a": 1}), "Did you mean 'region'"),
        (lambda: problem("E(region) == 1").solve(), "holds labels"),
        (lambda: problem("E(log(kids)) == 0").solve(), r"not finite at row \d+.* of partition"),
        (lambda: problem(prior="z").solve(), r"prior is negative at row \d+.* of partition"),
        (lambda: problem(prior="0 * w").solve(), "prior is zero on every outcome"),
    ],
)
def test_refusal(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("column", "statement"),
    [
        ("age", "E(age) == 45"),
        ("age", mce.E(Sample(ROWS)[["z", "age"]]) == [0, 45]),
        ("region", "P(region == 'west') == 0.2"),
    ],
)
@pytest.mark.parametrize("missing", [[45, 300], range(40, 260)])
def test_the_first_missing_value_is_named(column, statement, missing):
    rows = ROWS.copy()
    rows.loc[missing, column] = None
    place = rf"row {missing[0] - 40} \(index {missing[0]}\) of partition 4"
    with pytest.raises(InputError, match=f"'{column}' has a missing value in {place}"):
        problem(statement, rows=rows).solve()


def test_missing_values_outside_where_do_no_harm():
    rows = ROWS.assign(age=ROWS.age.where(ROWS.region != "east"))
    solution = problem(where="region != 'east'", rows=rows).solve()
    assert solution.evaluate("E(age)") == pytest.approx(45, rel=1e-10)


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLUSTER_LEVELS", 100)
    monkeypatch.setattr(limits, "MAX_CLUSTER_ROWS", 3)
    with pytest.raises(InputError, match="'age' has more than 100 distinct values"):
        problem(Marginal("age") == {1: 1})
    with pytest.raises(InputError, match="4 components, and the limit on Dask is 3"):
        problem(Marginal("kids") == dict.fromkeys(range(4), 0.25)).solve()


def test_data_that_changes_between_passes_is_refused():
    rng = np.random.default_rng(0)
    frame = uneven(ROWS).map_partitions(lambda part: part[rng.random(len(part)) < 0.5])
    with dask.config.set({"mce.keep-share": 0}), pytest.raises(InputError, match="data changed"):
        Problem(Sample(frame), "E(age) == 45").solve()


def test_nothing_else_imports_dask():
    code = (
        "import sys, mce, mce.cli\n"
        "mce.Problem(mce.Sample({'x': [1, 2, 3]}), 'E(x) == 2.5').solve(method='newton')\n"
        "assert not {'dask', 'distributed', 'mce.cluster'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_statement_on_a_condition_too_rare_for_floats_is_not_called_met():
    sample = Sample(dask.dataframe.from_dict({"k": np.arange(1000.0)}, 2))
    with pytest.raises(InputError, match="probability below 1e-290"):
        Problem(sample, ["E(k) == 0.1", "E(k, given=k >= 900) == 950"]).solve()


REWRITTEN = {
    "shifted": lambda rows: rows + 1,
    "one cell": lambda rows: rows.replace(99, 98),
    "a row less": lambda rows: rows[rows.k != 70],
    "none kept": lambda rows: rows - 100,
}


@pytest.mark.parametrize("rewrite", REWRITTEN.values(), ids=REWRITTEN)
@pytest.mark.parametrize("statement", ["E(k) == 60", "E(k) <= 60"])
def test_files_that_are_rewritten_after_a_solve_are_refused(tmp_path, statement, rewrite):
    frame = dask.dataframe.from_dict({"k": np.arange(100.0)}, 2)
    frame.to_parquet(tmp_path / "rows")
    (tmp_path / "p.toml").write_text(f"data='rows'\nwhere='k >= 0'\nconstraints=['{statement}']")
    sample = Sample(dask.dataframe.read_parquet(tmp_path / "rows"), "k >= 0")
    solutions = [
        each.solve() for each in (Problem(sample, statement), mce.load(tmp_path / "p.toml"))
    ]
    columns = [solution.weights() for solution in solutions]
    rewrite(frame).to_parquet(tmp_path / "rows")
    for solution, weights in zip(solutions, columns):
        for ask in (
            weights.compute,
            solution.largest_weights,
            lambda s=solution: s.evaluate("E(k)"),
        ):
            with pytest.raises(InputError, match="data changed"):
                ask()
        # Data that is too large to be held meanwhile is checked at the call.
        with dask.config.set({"mce.keep-share": 0}), pytest.raises(InputError, match="changed"):
            solution.weights()
