"""Every file in problems/ is solved by each engine and compared with its known answer."""

from pathlib import Path

import numpy as np
import pytest

import mce
from mce.spaces.priors import values_on

FILES = sorted((Path(__file__).parents[1] / "problems").glob("*.toml"))
every_problem = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


@every_problem
def test_the_file_is_documented_and_its_claim_holds(path):
    problem = mce.load(path)
    assert problem.title and problem.source
    verdict = problem.check()
    assert verdict.holds, str(verdict)


@every_problem
@pytest.mark.parametrize(("method", "tol"), [("newton", 1e-9), ("conic", 1e-6)])
def test_each_engine_finds_the_known_answer(path, method, tol):
    problem = mce.load(path)
    solution = problem.solve(method=method)
    if problem.space.is_continuous:
        assert mean_relative_error(problem, solution) < tol
    else:
        mask = problem.space.mask(problem.params)
        p = solution.p.ravel() if mask is None else solution.p.ravel()[mask]
        known = values_on(problem.space, problem.claim, problem.params, "claim")
        assert np.abs(p - known).sum() < tol


def mean_relative_error(problem, solution):
    """Over draws from the solution, this estimates the L1 distance between the densities."""
    names = problem.space.names
    draws = np.reshape(solution.sample(200, np.random.default_rng(0)), (200, len(names)))
    points = mce.Sample(dict(zip(names, draws.T)))
    known = values_on(points, problem.claim, problem.params, "claim")
    return np.abs(known / solution.pdf(*draws.T) - 1).mean()
