import json
import math
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mce.errors import InputError
from mce.files import load
from mce.files.entries import evenly_spaced

DIE = 'constraints = ["E(x) == 4.5"]\n'
SPACE = "[space]\nx = { integers = [1, 6] }\n"


def loaded(folder, content):
    path = folder / "problem.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load(path)


def test_every_key(tmp_path):
    problem = loaded(
        tmp_path,
        """\ufefftitle = "T"\r
        source = "S"
        direction = "reverse"
        where = "x != 2"
        prior = { 1 = 1, 2 = 5, 3 = 3 }
        claim = [0.25, 0, 0.75]
        constraints = ["P(x == 3) == share"]
        [parameters]
        share = "3/4"
        [space]
        x = { values = [1, 2, 3] }
        """,
    )
    assert (problem.title, problem.source, problem.direction) == ("T", "S", "reverse")
    assert problem.solve(method="newton").divergence == pytest.approx(0, abs=1e-12)
    assert problem.check().holds


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_any_line_ending(tmp_path, ending):
    assert loaded(tmp_path, (DIE + SPACE).replace("\n", ending)).space.size == 6


def test_kinds_of_variable(tmp_path):
    space = loaded(tmp_path, DIE + SPACE + "y = { grid = [0, 1, 11] }").space
    assert space.levels("x")[0] == (1, 2, 3, 4, 5, 6)
    assert space.levels("y")[0] == (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
    x = loaded(tmp_path, DIE + '[space]\nx = { interval = [-inf, "2*pi"] }').space["x"]
    assert (x.lo, x.hi) == (-math.inf, 2 * math.pi)


@pytest.mark.parametrize(
    "ends", [(-1.0, 1.0), (0.1, 0.7), (21.0, 1.0), (0.0, math.pi), (0.0, 1e300)]
)
def test_a_grid_is_linspace_up_to_rounding(ends):
    grid = evenly_spaced(*ends, 41)
    assert (grid[0], grid[-1]) == ends
    np.testing.assert_allclose(grid, np.linspace(*ends, 41), rtol=1e-14)


def test_data_is_found_beside_the_file(tmp_path):
    (tmp_path / "rows.csv").write_text("x;net income\n1;0,5\n6;1,5\n")
    content = DIE + 'data = "rows.csv"\n[csv]\nseparator = ";"\ndecimal = ","'
    solution = loaded(tmp_path, content).solve(method="newton")
    assert solution.evaluate("E(column('net income'))") == pytest.approx(1.2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("constrains = []\n" + SPACE, "Did you mean 'constraints'"),
        (DIE + "[space]\nx = { integer = [1, 6] }", "Did you mean 'integers'"),
        (SPACE + DIE, "Move it above"),
        (DIE + SPACE + '[parameters]\nprior = "x"', "Move it above"),
        (SPACE, "needs constraints"),
        (DIE, r"either a \[space\]"),
        (DIE + 'data = "rows.csv"\n' + SPACE, "not both"),
        (DIE + 'data = "problem.tom"', "Did you mean 'problem.toml'"),
        (DIE + 'data = "."', "holds no .parquet file"),
        (DIE + "[csv]\n" + SPACE, "has no data"),
        ('constraints = "E(x) == 1"\n' + SPACE, "Write it like"),
        ("constraints = [1]\n" + SPACE, "text in quotes"),
        ('constraints = ["Vra(x) >= 1"]\n' + SPACE, "'Var'"),
        (DIE + 'direction = "revers"\n' + SPACE, "reverse"),
        (DIE + "[space]\nx = [1, 6]", "Declare the variable x"),
        (DIE + "[space]\nx = { integers = [6, 1] }", "lower one first"),
        (DIE + "[space]\nx = { integers = [1, 6.5] }", "whole numbers"),
        (DIE + "[space]\nx = { grid = [0, 1, 0.1] }", "at least 2 points"),
        (DIE + "[space]\nx = { interval = [0] }", r"\[first, last\]"),
        (DIE + "[space]\nx = { values = [[1], [2]] }", "flat list"),
        (DIE + SPACE + "[parameters]\nx = 1", "both a variable and a parameter"),
        (DIE + SPACE + '[parameters]\nmu = "4,5"', "must be a number"),
        (DIE + SPACE + "[parameters]\nmu = true", "must be a number"),
        ("title = A die", "not valid TOML.*line 1.*'title = A die'"),
        ('title = "é"'.encode("cp1252"), "UTF-8"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"problem.toml: .*{message}"):
        loaded(tmp_path, content)


HUGE = {
    "brackets": "prior = " + "[" * 100_000,
    "dotted key": DIE + "a." * 100_000 + "a = 1",
    "dotted prior": DIE + "prior." + "a." * 3000 + "a = 1\n" + SPACE,
    "digits": "prior = " + "9" * 100_000,
    "bytes": "#" * 9_000_000,
    "bits": DIE + "[space]\n" + "".join(f"x{i} = {{ values = [0, 1] }}\n" for i in range(40)),
    "ranges": DIE + "[space]\n" + "".join(f"x{i}.integers = [1, 9999999]\n" for i in range(50)),
    "grid": DIE + "[space]\nx.grid = [0, 1, 99999999999999999999]",
    "end": DIE + "[space]\nx.integers = [0, " + "9" * 400 + "]",
    "power": DIE + '[space]\nx.integers = [0, "9**9**9"]',
}


@pytest.mark.parametrize("content", HUGE.values(), ids=HUGE)
def test_huge_input_is_refused_quickly(tmp_path, content):
    start = time.process_time()
    with pytest.raises(InputError):
        loaded(tmp_path, content)
    assert time.process_time() - start < 2


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


WORDS = st.sampled_from(["x", "mu", "E(x) == 1", "x > 1", "pi", "reverse", "", "1/0", "\0", "'a'"])
KEYS = st.sampled_from(["x", "mu", "1", "", "values", "integers", "grid", "interval"])
VALUES = st.recursive(
    WORDS | st.integers(-3, 9) | st.floats() | st.booleans() | st.just(10**30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)
VARIABLES = st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES, max_size=1), max_size=2)
TOP = ["title", "direction", "constraints", "where", "prior", "claim", "data", "parameters"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(TOP), VALUES, max_size=1), st.none() | VARIABLES)
def test_any_file_gives_a_problem_or_an_input_error(tmp_path_factory, changes, space):
    entries = {"constraints": [], "space": space or {"x": {"integers": [1, 3]}}, **changes}
    content = "\n".join(f"{key} = {toml(value)}" for key, value in entries.items())
    try:
        problem = loaded(tmp_path_factory.getbasetemp(), content)
    except InputError as error:
        assert "problem.toml" in str(error)
    else:
        assert problem.space.names
