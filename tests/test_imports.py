"""Heavy and optional packages are loaded only when they are used."""

import subprocess
import sys

import pytest

import mce


def test_a_newton_solve_loads_nothing_heavy():
    program = (
        "import sys, mce\n"
        "print(mce.Problem(mce.Discrete('x', [1, 2, 3]), 'E(x) == 2.5').solve(method='newton'))\n"
        "heavy = 'cvxpy dask distributed matplotlib narwhals pandas scipy.optimize scipy.stats'\n"
        "assert not set(heavy.split()) & set(sys.modules), set(heavy.split()) & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_missing_extra_says_what_to_install(monkeypatch):
    solution = mce.Problem(mce.Discrete("x", [1, 2, 3]), "E(x) == 2.5").solve(method="newton")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"\[frames\]"):
        solution.table()
