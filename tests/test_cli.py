import csv
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import mce
from mce.cli import main

ROOT = Path(__file__).parents[1]
SPACE = "\n[space]\nx = { integers = [1, 6] }\n"
FILES = {
    "mean.toml": 'constraints = ["E(x) == mu"]\n[parameters]\nmu = 4.5' + SPACE,
    "coin.toml": 'constraints = ["E(x) == mu"]\n[space]\nx = { values = [0, 1] }',
    "variance.toml": 'constraints = ["Skew(x) <= 1"]' + SPACE,
    "line.toml": 'constraints = ["E(x) == 1"]\n[space]\nx = { interval = [-inf, inf] }',
    "free.toml": 'constraints = ["E(x) == m", "Var(x) == 1"]\nfree = ["m"]' + SPACE,
    "power.toml": 'constraints = ["E(x) == 5.5"]\ndirection = { power = 2 }' + SPACE,
    "counts.toml": 'constraints = ["E(k) == 3"]\n[space]\nk = { integers = [0, inf] }',
    "test.toml": 'data = "test.csv"\ndirection = "reverse"\nconstraints = ["E(x) == m"]',
    "test.csv": "x\n1\n2\n4\n8\n9\n",
    "rows.toml": 'data = "rows.csv"\nwhere = "id < 3"\nconstraints = ["E(age) == 35"]',
    "rows.csv": "id,age,note\n1,20,=A1\n2,40,\n3,,fine\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    shutil.copy(ROOT / "problems" / "brandeis_die.toml", tmp_path / "die.toml")
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def table(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_help_and_version():
    assert {"solve", "check", "sweep"} <= set(run("--help").stdout.split())
    assert mce.__version__ in run("--version").stdout


@pytest.mark.parametrize(
    ("options", "multiplier"),
    [
        ("", "0.371049"),
        ("--method conic --solver CLARABEL", "0.371049"),
        ("--direction reverse", "-0.383066"),
        ("--set mu=5/2", "-0.371049"),
    ],
)
def test_solve_prints_the_multiplier(options, multiplier):
    assert multiplier in run(f"solve mean.toml {options}").stdout


def test_json_is_strict_also_with_infinite_values():
    answer = strict_json(run("solve die.toml --json").stdout)
    assert answer["entropy"] == pytest.approx(1.61358109815)
    assert strict_json(run("solve mean.toml --json --set mu=6 --direction reverse").stdout)
    failure = strict_json(run("solve mean.toml --json --set mu=7", 1).stdout)
    assert (failure["status"], failure["conflict"]) == ("infeasible", [0])


def test_out_writes_outcomes_or_rows():
    run("solve coin.toml --set mu=0.25 --out p.csv")
    assert [float(row["probability"]) for row in table("p.csv")] == pytest.approx([0.75, 0.25])
    run("solve rows.toml --out w.csv")
    assert [float(row["weight"]) for row in table("w.csv")] == pytest.approx([0.25, 0.75, 0])
    assert [row["note"] for row in table("w.csv")] == ["'=A1", "", "fine"]


def test_plot():
    run("solve die.toml --plot die.png")
    assert Path("die.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("solve mean.toml --set mu=7 --out p.csv", 1, "Infeasible"),
        ("solve line.toml", 1, "Unbounded"),
        ("solve variance.toml", 2, "Not convex"),
        ("solve dei.toml", 2, "Did you mean 'die.toml'"),
        ("solve .", 2, "cannot be read"),
        ("solve coin.toml", 2, "mu"),
        ("solve mean.toml --set muu=4", 2, "Did you mean 'mu'"),
        ("solve mean.toml --set mu", 2, "NAME=VALUE"),
        ("solve mean.toml --set mu=four", 2, "must be a number"),
        ("solve mean.toml --set mu=4,5", 2, "several values"),
        ("solve mean.toml --set mu=4 --set mu=5", 2, "twice"),
        ("solve die.toml --solver NONESUCH", 2, "NONESUCH"),
        ("solve rows.toml --out ./rows.csv", 2, "is an input"),
        ("solve die.toml --out p.xlsx", 2, "p.csv"),
        ("solve die.toml --plot p.doc", 2, ".png"),
        ("solve line.toml --out p.csv", 2, "continuous"),
        ("check mean.toml", 2, "no claim"),
        ("check die.toml --claim 'x +'", 2, "x +"),
        ("sweep mean.toml", 2, "values to sweep"),
        ("sweep mean.toml --set mu=1:6", 2, "FIRST:LAST:COUNT"),
        ("sweep mean.toml --set mu=1:6:1e12", 2, "1,000,000"),
    ],
)
def test_failures_have_a_message_and_a_status_and_write_nothing(line, status, message):
    result = run(line, status)
    assert message in result.stderr
    assert not result.stdout
    assert sorted(os.listdir()) == sorted([*FILES, "die.toml"])
    assert Path("rows.csv").read_text() == FILES["rows.csv"]


@pytest.mark.parametrize("error", [mce.SolverError("no answer"), KeyError("no answer")])
def test_faults_exit_with_three(monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.delenv("MCE_TRACEBACK", raising=False)
    monkeypatch.setattr(mce.Problem, "solve", fail)
    assert "no answer" in run("solve die.toml", 3).stderr


def test_check_one_file():
    run("check die.toml")
    assert "mass" in run("check die.toml --claim 'x / 42'", 1).stdout
    family = "check coin.toml --set mu=0.1:0.9:5 --claim"
    run(f"{family} 'mu**x * (1 - mu)**(1 - x)'")
    run(f"{family} 1/2", 1)


def test_check_a_folder_goes_on_after_a_failure():
    Path("set/more").mkdir(parents=True)
    shutil.copy("die.toml", "set/more/good.toml")
    Path("set/bad.toml").write_text('claim = "1/6"\n' + FILES["mean.toml"])
    lines = run("check set", 1).stdout.splitlines()
    assert [line.split()[0] for line in lines if not line.startswith(" ") and line] == [
        "FAIL",
        "ok",
        "1",
    ]
    Path("set/broken.toml").write_text("[")
    records = strict_json(run("check set --json", 2).stdout)
    assert [record.get("holds") for record in records] == [False, None, True]


def test_a_folder_has_files_of_any_letter_case_and_proofs_skip_rounded_ones():
    Path("set").mkdir()
    for name in ("a.toml", "B.TOML"):
        Path("set", name).write_text("rounded = true\n" + Path("die.toml").read_text())
    assert "2 of 2 claims hold" in run("check set").stdout
    assert [each["status"] for each in strict_json(run("prove set --json").stdout)] == [
        "skipped"
    ] * 2


def test_sweep_prints_or_writes_a_table():
    lines = run("sweep mean.toml --set mu=1:6:11").stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["mu", "1", "1.5"]
    run("sweep coin.toml --set mu=0.25,0.5,2 --evaluate 'P(x == 0)' --out s.csv", 1)
    rows = table("s.csv")
    assert [float(row["P(x == 0)"]) for row in rows[:2]] == pytest.approx([0.75, 0.5])
    assert rows[2]["status"] == "infeasible"
    line = "sweep test.toml --set m=4,5 --evaluate 'Marginal(x)' --json"
    assert [row["Marginal(x)[9]"] > 0.2 for row in strict_json(run(line).stdout)] == [False, True]


def test_the_documented_commands_run():
    shutil.copytree(ROOT / "problems", "problems", ignore=shutil.ignore_patterns("__pycache__"))
    page = (ROOT / "docs/files.md").read_text("utf-8")
    Path("waiting.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    lines = re.findall(r"^mce (.*\.toml[^#\n]*)", page, re.M)
    assert len(lines) >= 3
    for line in lines:
        assert run(line, 1 if "--claim" in line else 0).stdout


def test_an_ascii_terminal_gets_plain_text_and_no_escape_codes():
    Path("odd.toml").write_text('title = "à λ 猫 \\u001b[2J"\n' + FILES["mean.toml"], "utf-8")
    command = [sys.executable, "-m", "mce", "solve", "odd.toml", "--method", "newton"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert rb"a lambda \u732b" in output
    assert b"\x1b" not in output


def test_starting_imports_nothing_heavy():
    heavy = {"cvxpy", "matplotlib", "pandas", "pyarrow", "scipy.optimize", "scipy.stats"}
    heavy |= {"mce.files.csv_table", "mce.parameters", "mce.sweeps", "mce.symbolic"}
    command = [sys.executable, "-c", "import sys, mce.cli; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not heavy & set(loaded)


def test_files_declare_powers_free_parameters_and_unbounded_integers():
    def solved(line):
        return strict_json(run(f"solve {line} --json").stdout)

    assert solved("power.toml")["p"] == pytest.approx([0, 0, 0, 1 / 12, 1 / 3, 7 / 12])
    assert solved("mean.toml --set mu=5.5 --direction power=2")["p"] == solved("power.toml")["p"]
    assert solved("free.toml")["params"] == pytest.approx({"m": 3.5})
    assert solved("mean.toml --free mu")["params"] == pytest.approx({"mu": 3.5})
    assert solved("counts.toml")["multipliers"] == pytest.approx([math.log(3 / 4)])
    assert "power=2" in run("solve mean.toml --direction sideways", 2).output
    assert "leaves free" in run("bounds free.toml 'E(x)'", 2).output


def test_the_commands_for_ranges():
    (row,) = strict_json(run("interval test.toml m --json").stdout)
    assert (row["lo"], row["hi"]) == pytest.approx(mce.load("test.toml").interval("m"))
    (row,) = strict_json(run("bounds mean.toml 'P(x == 6)' --json").stdout)
    assert (row["lo"], row["hi"]) == pytest.approx((0, 0.7))
    assert "P(x == [1, 2])[1]" in run("bounds mean.toml 'P(x == [1, 2])' --within 0.3").stdout
    (row,) = strict_json(run("sensitivity mean.toml 'E(2*x)' --json").stdout)
    assert row["E(2*x)"] == pytest.approx(2)
