"""Survey-like rows, in memory and in awkward partitions."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import mce

REGIONS = {"east": 0.3, "north": 0.3, "south": 0.25, "west": 0.15}


def survey(size=3000, seed=0):
    """Sorted by region, so that most partitions lack most labels. The index repeats."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "region": rng.choice(list(REGIONS), size),
            "kids": rng.integers(0, 4, size),
            "age": rng.uniform(18, 80, size),
            "z": rng.normal(size=size),
            "w": rng.gamma(2.0, size=size),
        }
    ).sort_values(["region", "age"])
    rows["gappy"] = np.where(rows.region == "east", 0.0, rows.w)
    return rows.set_axis(np.arange(size) % 1000)


def uneven(rows, shares=(0, 0, 0.0005, 0.1, 0.1, 0.65, 1, 1)):
    cuts = [round(share * len(rows)) for share in shares]
    parts = [dask.delayed(rows.iloc[a:b], traverse=False) for a, b in pairwise(cuts)]
    return dd.from_delayed(parts, meta=rows.iloc[:0])


def both(rows, statements, where=None, frame=None, **options):
    """The same problem in memory and on partitions."""
    frame = uneven(rows) if frame is None else frame
    return [mce.Problem(mce.Sample(data, where), statements, **options) for data in (rows, frame)]


def assert_same(expected, found):
    p = np.asarray(found.p.compute())
    assert np.abs(p - expected.p).sum() < 1e-9
    assert ((p == 0) == (expected.p == 0)).all()
    np.testing.assert_allclose(found.divergence, expected.divergence, rtol=1e-9, atol=1e-11)
    assert max(found.certificate.residual, found.certificate.gap) <= 1e-10
