"""A CSV file reads as its clean twin does, or the message names the setting that reads it."""

import re
import tomllib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mce
from mce.errors import InputError
from mce.files.data import read_data
from mce.spaces import Sample

CLEAN = "town,income,kids\nKöln,1200.5,2\nBonn,-0.25,0\nKöln,30,1\n"
EXPECTED = {"town": ["Köln", "Bonn", "Köln"], "income": [1200.5, -0.25, 30], "kids": [2, 0, 1]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(folder, content, where=None, wanted=EXPECTED, **entries):
    path = folder / "rows.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    sample = Sample(read_data(path, entries, wanted), where).kept()
    return {name: [sample.levels(name)[0][i] for i in sample.codes(name)] for name in sample.names}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", " , "),
        "\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n  \n"),
        re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
        CLEAN.replace("1200.5", "+1.2005E3").replace("-0.25", "−.25"),
        GERMAN,
        GERMAN.replace("1200", "1.200"),
        GERMAN.replace("1200", "1\u00a0200"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace("1200.5", "1’200.5"),
        *(CLEAN.replace(",", separator) for separator in ";\t|"),
        "sep=;\n" + GERMAN,
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Survey of 2020\n" + CLEAN,
        "Income,,\n,,\n" + CLEAN,
        "Survey, first wave, by town\n" + CLEAN,
        "Survey, first wave\n\n" + GERMAN,
        CLEAN.replace("town,income,kids", "TOWN,Income,KIDS"),
    ],
)
def test_harmless_differences(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "Total,1230.25,3\n",
        CLEAN + "\nSource: a survey\n",
        CLEAN + "Source: a survey,,\n",
        CLEAN + "Total,1230.25,3\n\nSource: a survey\nIncomes in euros\n",
        CLEAN + ",1230.25,3\nSource: a survey,,\n",
        CLEAN.encode("cp1252"),
    ],
)
def test_following_the_messages_reads_the_file(tmp_path, content):
    entries = {}
    for _ in range(4):
        try:
            assert read(tmp_path, content, **entries) == EXPECTED
            return
        except InputError as error:
            advice = re.search(r"\w+ = .+?(?= under \[csv\])", str(error))
            entries |= tomllib.loads(advice[0].replace(" and ", "\n"))
    pytest.fail(f"still refused with {entries}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no data"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "Two columns are named 'a'"),
        ("1,2\n3,4\n", "header_row = 0"),
        ("a,b\n1,2\n\n3\n5,6\n", "1 in row 4"),
        ("a,b\n1,2\n\n3,\n", "'b' has a missing value in row 4 of rows.csv"),
        ("a,b\n1,2\n \n3,NA\n", "'b' has a missing value in row 4"),
        ("a,b\n1,2\n3,4%\n", "'4%' in row 3"),
        ('a,b\n1,"x\n2,y\n', "quote in row 2"),
        ("a,b\nx,y\na,b\nx,z\n", "repeats its header in row 3"),
        ("a\n1\n\n2\n", "skip_empty_rows"),
        ("x,1\ny,2\ntown,kids\nz,3\n", "numbers in row 2"),
        ("a;b\n1,5;1\n2,5;1\n3.5;1\n", "'3.5' in row 4"),
        ("rain\nNA\n2\n", "missing value in row 2"),
        ("a,b\n1,Male\n2,male\n", "Spell them alike"),
        (CLEAN.encode("utf-16"), "utf-16"),
    ],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("content", ["a;b\n1.200;1\n950;2\n", 'a,b\n"1,200",1\n950,2\n'])
def test_each_reading_of_a_doubtful_mark_gives_the_number_that_it_promises(tmp_path, content):
    with pytest.raises(InputError, match="decimals or thousands") as refusal:
        read(tmp_path, content)
    readings = re.findall(r"([\d.]+) with (.+?) under", str(refusal.value))
    assert [number for number, _ in readings] == ["1.2", "1200"]
    for number, advice in readings:
        entries = tomllib.loads(advice.replace(" and ", "\n"))
        assert read(tmp_path, content, **entries)["a"] == [float(number), 950]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Rainfall\n\nrain\n1\n2\n", [1, 2]),
        ("Rain\nrain\n1,5\n2\n", [1.5, 2]),
        ("Rain,rain\n1,2\n", [2]),
        (",RAIN,kind\n0,1,rain\n1,2,snow\n", [1, 2]),
        ("Rain,,\nrain,2019,2020\n1,2,3\n", [1]),
        ("rain\n9007199254740992\n9007199254740993\n", [2**53, 2**53 + 1]),
    ],
)
def test_the_wanted_column(tmp_path, content, expected):
    assert read(tmp_path, content, wanted=["rain"])["rain"] == expected


def test_a_problem_file_names_the_columns(tmp_path):
    (tmp_path / "rows.csv").write_text("Title\nNET INCOME;W;N;Home Town\n1,5;1;7;n\n2,5;3;8;w\n")
    (tmp_path / "p.toml").write_text(
        """data = "rows.csv"
        prior = "w"
        constraints = ["E(column('net income')) >= n", "Marginal('home town') <= 0.9"]
        parameters = { n = 0 }"""
    )
    problem = mce.load(tmp_path / "p.toml")
    assert problem.space.names == ("net income", "w", "N", "home town")
    assert problem.solve().evaluate("E(column('net income'))") == pytest.approx(2.25)


def test_settings(tmp_path):
    assert read(tmp_path, "1,2\n3,4\n", header_row=0) == {"x0": [1, 3], "x1": [2, 4]}
    assert read(tmp_path, "a\n01\n3+\n", labels=["a"], header_row=1) == {"a": ["01", "3+"]}
    assert read(tmp_path, "a\nNA\nEU\n", missing=[""]) == {"a": ["NA", "EU"]}
    assert read(tmp_path, "a\n1\n\n2\n", skip_empty_rows=True) == {"a": [1, 2]}
    assert read(tmp_path, ",a\n0,TRUE\n1,false\n") == {"column_1": [0, 1], "a": [1, 0]}


@pytest.mark.parametrize(
    "entries",
    [
        {"seperator": ";"},
        {"separator": ";;"},
        {"decimal": "x"},
        {"thousands": ".", "decimal": "."},
        {"header_row": -1},
        {"header_row": 99},
        {"footer_rows": 99},
        {"encoding": "rot13"},
        {"missing": [1]},
        {"labels": ["twon"]},
    ],
)
def test_bad_settings(tmp_path, entries):
    with pytest.raises(InputError):
        read(tmp_path, CLEAN, **entries)


def test_faults_in_unused_columns_and_rows_do_not_matter(tmp_path):
    assert read(tmp_path, "a,b\n1,\n2,5\n", where="a > 1") == {"a": [2], "b": [5]}
    (tmp_path / "notes.csv").write_text("a,b\n1,?\n2,5\n")
    assert Sample(read_data(tmp_path / "notes.csv", {})).column("a").tolist() == [1, 2]


def test_floats_are_read_exactly(tmp_path):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=500) * 10.0 ** rng.integers(-200, 200, 500)).tolist()
    assert read(tmp_path, "a\n" + "\n".join(map(repr, values)))["a"] == values


def test_parquet(tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table(EXPECTED), path)
    assert Sample(read_data(path, {})).column("income").tolist() == EXPECTED["income"]
    path.write_text(CLEAN)
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_data(path, {})


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text('ab1.,;"\n\r\t -eé', max_size=30), st.sampled_from([",", ";", "\t", " "]))
def test_any_text_gives_columns_or_an_input_error(tmp_path_factory, content, separator):
    try:
        columns = read(tmp_path_factory.getbasetemp(), content, separator=separator)
    except InputError as error:
        assert str(error)
    else:
        assert len({len(column) for column in columns.values()}) == 1


def test_semicolons_and_decimal_commas_without_a_header(tmp_path):
    found = read(tmp_path, "1,5;2,5\n3,5;4,5\n", wanted=["x0"], header_row=0)
    assert found == {"x0": [1.5, 3.5], "x1": [2.5, 4.5]}


@pytest.mark.parametrize("last", ["3,Total", "3,sum:"])
def test_a_total_is_noticed_in_any_column(tmp_path, last):
    text = f"kids,town\n1,Bonn\n2,Ulm\n{last}\n"
    with pytest.raises(InputError, match="footer_rows = 1"):
        read(tmp_path, text)
    assert read(tmp_path, text, footer_rows=1)["kids"] == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "shop,sales\na,950\nb,1200\n,2150\n",
        "shop,sales\na,1\nb,2\n,3\n",
        "shop;sales\na;9,25\nb;-12\nc;8\nGesamt;5,25\n",
        "sales\n3\n5\n2\n10\n",
        "sales,year,staff\n4,2020,3\n8,2020,\n6,2020,2\n6,2020,7\n6,2020,12\n",  # a mean beside it
        "shop,sales\na,33.3\nb,33.3\nc,33.3\nall,100.0\n",
    ],
)
def test_a_total_is_noticed_without_its_label(tmp_path, text):
    with pytest.raises(InputError, match=r"the sum of column.*footer_rows = 1"):
        read(tmp_path, text, wanted=["sales"])
    for left_out in (0, 1):
        table = read_data(tmp_path / "rows.csv", {"footer_rows": left_out}, ["sales"])
        assert table.size == text.count("\n") - 1 - left_out


def test_data_that_adds_up_by_chance_is_no_total(tmp_path):
    rng = np.random.default_rng(0)
    columns = [
        [1, 2, 3],
        [10, 20, 30],
        [0, 1, 0, 0, 1],
        [0, 0, 0],
        [1, -1, 1, 1],
        2 ** np.arange(12),
    ]
    for size in (5, 20, 200):
        columns += [*rng.choice([-1, 1], (20, size)), *rng.integers(-3, 4, (20, size))]
        columns += [*rng.normal(size=(20, size)).round(2)]
    for column in columns:
        assert read(tmp_path, "a\n" + "\n".join(map(str, column)))["a"] == list(column)


def test_a_lone_column_has_no_commas_to_settle_its_points(tmp_path):
    with pytest.raises(InputError, match=r'1200 with decimal = "," and thousands = "\."'):
        read(tmp_path, "income\n950\n1.200\n")
    assert read(tmp_path, "income\n950\n1.200\n", decimal=",")["income"] == [950, 1200]
    assert read(tmp_path, "income\n950\n1.200\n", decimal=".")["income"] == [950, 1.2]
    assert read(tmp_path, "income\n2.125\n1.200\n")["income"] == [2.125, 1.2]


def test_a_label_with_a_stray_period_is_not_another_label(tmp_path):
    with pytest.raises(InputError, match="Spell them alike"):
        read(tmp_path, "town,kids\nBonn,1\nBonn.,2\n")
