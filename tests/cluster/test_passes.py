"""What is read, what comes back, and how weights are written."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cluster.partitioned import REGIONS, both, survey, uneven

import mce
from mce import E, Marginal

ROWS = survey(30_000)


def counting(frame, reads):
    return frame.map_partitions(_noted, _Notes(reads), meta=frame._meta)


class _Notes:
    def __init__(self, reads):
        self.reads = reads


def _noted(partition, notes):
    notes.reads.append(len(partition))
    return partition


def test_the_count_of_passes_is_true_and_small():
    reads = []
    sample = mce.Sample(counting(uneven(ROWS), reads))
    assert repr(sample) == "Sample(7 Dask partitions, 6 columns)"
    assert not reads
    with dask.config.set({"mce.keep-share": 0}):
        solution = mce.Problem(sample, ["E(age) == 45", Marginal("region") == REGIONS]).solve()
    solving = sample.passes
    assert solving <= 10
    solution.weights()
    assert "effective size" in str(solution)
    assert sample.passes == solving + 1
    assert sum(reads) == sample.passes * len(ROWS)


def test_rows_that_fit_are_read_twice():
    reads = []
    mce.Problem(mce.Sample(counting(uneven(ROWS), reads)), "E(age) == 45").solve()
    assert sum(reads) == 2 * len(ROWS)


def test_infeasibility_takes_few_passes():
    problem = both(ROWS, ["E(z) == 0", "E(age) == 45", "E(age**2) == 1900"])[1]
    with pytest.raises(mce.InfeasibleError):
        problem.solve()
    assert problem.space.passes <= 25


def test_what_comes_back_does_not_grow_with_the_rows():
    returned = []

    def measuring(graph, keys, **options):
        results = dask.get(graph, keys, **options)
        returned.append(len(pickle.dumps(results)))
        return results

    values = da.random.default_rng(0).normal(size=(3_000_000, 1), chunks=(250_000, 1))
    with dask.config.set({"scheduler": measuring, "mce.keep-share": 0}):
        str(mce.Problem(mce.Sample(values), "E(x0) == 0.2").solve())
    *sums, sample = sorted(returned)
    assert max(sums) < 20_000
    assert sample < values.nbytes / 6


def test_weights_join_their_rows_in_parquet(tmp_path):
    # Dask reads a few columns of small files in fewer partitions than it reads them all.
    uneven(ROWS).to_parquet(tmp_path / "rows")
    frame = dd.read_parquet(tmp_path / "rows")
    problems = both(ROWS, [E("age") == 45], where="z > -1", frame=frame)
    expected, found = (problem.solve().weights(500) for problem in problems)
    assert isinstance(found, dd.Series)
    frame.assign(weight=found).to_parquet(tmp_path / "weighted")
    written = dd.read_parquet(tmp_path / "weighted").compute()
    np.testing.assert_array_equal(written.age, ROWS.age)
    pd.testing.assert_series_equal(written.weight, expected, rtol=1e-9)
