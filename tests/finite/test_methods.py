"""Which engines run, and where Newton starts."""

import numpy as np
import pytest

import mce
from mce import E, engines, finite
from mce.solvers.newton import line_search


def tilted_sample(rows, features):
    sample = mce.Sample(np.random.default_rng(0).normal(size=(rows, features)))
    return mce.Problem(sample, [E(sample[:, :]) == np.full(features, 0.05)])


@pytest.mark.parametrize(
    ("rows", "features", "method", "both"),
    [
        (1000, 10, "auto", True),
        (1001, 1, "auto", False),
        (500, 21, "auto", False),
        (1001, 1, engines.THOROUGH, True),
        (10_001, 1, engines.THOROUGH, False),
    ],
)
def test_the_conic_engine_runs_where_it_is_cheap(rows, features, method, both):
    certificate = tilted_sample(rows, features).solve(method=method).certificate
    assert (certificate.agreement is not None) == both


def test_outcomes_count_as_declared():
    x = mce.Discrete("x", range(2000))
    assert mce.Problem(mce.Space(x, where=x < 9), [E(x) == 3]).solve().certificate.agreement is None


@pytest.mark.parametrize("direction", ["forward", "reverse", mce.Power(0.5)])
@pytest.mark.parametrize("prior", [None, "1 + x"])
def test_a_warm_start_saves_passes(monkeypatch, direction, prior):
    x = mce.Discrete("x", range(20))
    model = mce.Problem(x, ["E(x) == mu", "E(x**2) <= 22"], prior, direction)._model
    near = finite.solve(model, {"mu": 4.0}, "newton", "CLARABEL")
    cold = finite.solve(model, {"mu": 4.001}, "newton", "CLARABEL")
    passes, evaluate = [], line_search.evaluate
    monkeypatch.setattr(
        line_search, "evaluate", lambda *a, **k: passes.append(1) or evaluate(*a, **k)
    )
    warm = finite.solve(model, {"mu": 4.001}, "newton", "CLARABEL", near)
    assert len(passes) <= 4
    np.testing.assert_allclose(warm.p, cold.p, atol=1e-9)
    far = finite.solve(model, {"mu": 0.01}, "newton", "CLARABEL", near)
    assert far.evaluate(E(x)) == pytest.approx(0.01)
