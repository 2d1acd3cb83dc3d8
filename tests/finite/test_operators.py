"""Every feature operator against the dense matrix that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mce.program.features import Affine, Codes, Dense, Sparse, Stack, Tables
from mce.program.features.tables import Table

SHAPE = (3, 2, 9, 4, 5)
SIZE = int(np.prod(SHAPE))


def operators():
    rng = np.random.default_rng(0)
    cell = np.indices(SHAPE).reshape(len(SHAPE), -1)
    matrix = rng.normal(size=(4, SIZE))
    thin = matrix * (rng.random(matrix.shape) < 0.2)
    values = rng.normal(size=(2, 15))
    tables = Tables(SHAPE, [Table((3, 0)), Table((0, 4), values), Table((2,))])
    table_rows = [np.eye(12)[:, cell[3] * 3 + cell[0]], values[:, cell[0] * 5 + cell[4]]]
    table_matrix = np.vstack([*table_rows, np.eye(9)[:, cell[2]]])
    codes = Codes([cell[0].astype("i1"), cell[3].astype("i1")], [3, 4])
    code_matrix = np.vstack([np.eye(3)[:, cell[0]], np.eye(4)[:, cell[3]]])
    centre, some = rng.normal(size=(len(table_matrix), 1)), np.arange(0, SIZE, 7)
    mixed = Stack([codes, Dense(matrix), Sparse(sparse.csr_array(thin))])
    return {
        "dense": (Dense(matrix), matrix),
        "dense by outcome": (Dense(np.asfortranarray(matrix)), matrix),
        "sparse": (Sparse(sparse.csr_array(thin)), thin),
        "codes": (codes, code_matrix),
        "tables": (tables, table_matrix),
        "some of tables": (tables.take(some), table_matrix[:, some]),
        "stack": (mixed, np.vstack([code_matrix, matrix, thin])),
        "affine": (Affine(tables, centre), np.vstack([np.ones(SIZE), table_matrix - centre])),
    }


@pytest.mark.parametrize("name", operators())
def test_an_operator_acts_as_its_matrix(name):
    features, matrix = operators()[name]
    rng = np.random.default_rng(1)
    theta, p = rng.normal(size=(len(matrix), 1)), rng.random((matrix.shape[1], 1))
    assert_allclose(features.scores(theta), matrix.T @ theta, atol=1e-12)
    assert_allclose(features.moments(p), matrix @ p, atol=1e-10)
    assert_allclose(features.gram(p)[:, :, 0], (matrix * p.T) @ matrix.T, atol=1e-10)
    assert_allclose(features.spread(p, theta)[1:], (np.abs(matrix - theta) @ p)[1:], atol=1e-9)
    assert_allclose(features.columns(np.array([5, 0, 77])), matrix[:, [5, 0, 77]], atol=1e-15)
    assert_allclose(
        features.take(slice(9, 50)).moments(p[9:50]), matrix[:, 9:50] @ p[9:50], atol=1e-12
    )


def test_overlapping_margins_drop_exactly_their_repeated_cells():
    tables = Tables(SHAPE, [Table((0, 1)), Table((2, 1)), Table((1,)), Table((0, 2, 3))])
    fewer, rows = tables.without_repeats(np.ones(tables.rows, bool))
    whole = np.vstack([np.ones(SIZE), tables.columns(slice(None))])
    kept = np.vstack([np.ones(SIZE), fewer.columns(slice(None))])
    assert np.linalg.matrix_rank(whole) == np.linalg.matrix_rank(kept) == len(rows) + 1
