import numpy as np
import pandas as pd
import pytest


@pytest.fixture(params=["forward", "reverse"])
def direction(request):
    return request.param


@pytest.fixture
def survey():
    """No row is in the region "east", and the index is not the row number."""
    rng, size = np.random.default_rng(0), 120
    regions = ["west", "south", "north", "east"]
    columns = {
        "sex": rng.choice(["f", "m"], size),
        "region": pd.Categorical(rng.choice(regions[:3], size), regions),
        "age": rng.integers(18, 80, size),
        "net income": rng.lognormal(10, 0.5, size),
        "design": rng.uniform(1, 3, size),
    }
    return pd.DataFrame(columns, index=1000 - 2 * np.arange(size))
