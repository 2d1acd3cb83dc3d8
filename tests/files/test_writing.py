import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mce.errors import InputError
from mce.files.data import read_data
from mce.files.writing import check_table, write_outcomes, write_rows
from mce.language.expression.variables import Discrete
from mce.spaces import Sample, Space


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_outcomes_are_in_c_order(tmp_path):
    space = Space(Discrete("x", [-1, 2]), Discrete("y", ["é", "=b"]))
    write_outcomes(tmp_path / "out.csv", space, np.array([[0.1, 0.2], [0.7, 0]]))
    assert rows_of(tmp_path / "out.csv") == [
        ["x", "y", "probability"],
        ["-1", "é", "0.1"],
        ["-1", "'=b", "0.2"],
        ["2", "é", "0.7"],
        ["2", "'=b", "0.0"],
    ]


def test_cells_and_notation_are_preserved(tmp_path):
    source, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    source.write_text('\ufeffid;weight\n007;-1,50\n\n"a;b";NA\n', encoding="utf-8")
    write_rows(out, Sample(read_data(source, {"separator": ";", "decimal": ","})), [0.25, 0.75])
    expected = '\ufeffid;weight;weight_2\n007;-1,50;0,25\n"a;b";NA;0,75\n'
    assert out.read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "-1+A1", "-inf"])
def test_formulas_become_text(tmp_path, cell):
    source, out = tmp_path / "rows.parquet", tmp_path / "out.csv"
    pq.write_table(pa.table({cell: [cell], "n": [-2.5], "none": [None]}), source)
    write_rows(out, Sample(read_data(source, {})), [1.0])
    assert rows_of(out) == [["'" + cell, "n", "none", "weight"], ["'" + cell, "-2.5", "", "1.0"]]


def test_an_input_is_never_the_destination(tmp_path):
    problem, data = tmp_path / "problem.toml", tmp_path / "rows.csv"
    problem.touch()
    data.write_text("a\n1\n")
    sample = Sample(read_data(data, {}))
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "twin.csv").hardlink_to(data)
    for name in ("problem.toml", "rows.csv", "link.csv", "twin.csv"):
        with pytest.raises(InputError, match="is an input"):
            check_table(tmp_path / name, problem, sample)
    with pytest.raises(InputError, match="folder that exists"):
        check_table(tmp_path / "nowhere" / "out.csv", problem, sample)


def test_rows_are_written_in_the_notation_that_was_found(tmp_path):
    (tmp_path / "rows.csv").write_text("Title\nSHOP;SALES\na;1,5\nb;2\n")
    sample = Sample(read_data(tmp_path / "rows.csv", {}, ["sales"]))
    write_rows(tmp_path / "out.csv", sample, [0.25, 0.75])
    assert (tmp_path / "out.csv").read_text() == "SHOP;SALES;weight\na;1,5;0,25\nb;2;0,75\n"


def test_a_parquet_file_keeps_its_index_and_its_integers(tmp_path):
    rows = pd.DataFrame({"id": pd.array([2**53 + 1, None])}, pd.RangeIndex(5, 7, name="k"))
    rows.to_parquet(tmp_path / "rows.parquet")
    sample = Sample(read_data(tmp_path / "rows.parquet", {}))
    write_rows(tmp_path / "out.csv", sample, [0.5, 0.5])
    assert (tmp_path / "out.csv").read_text() == "id,k,weight\n9007199254740993,5,0.5\n,6,0.5\n"
