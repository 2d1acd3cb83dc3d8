"""`mce check`, `mce prove` and `mce derive`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

import mce
from mce import limits
from mce.cli.invocation import PATH, Invocation, command, file_argument, json_text
from mce.cli.reporting import FAULT, NEGATIVE, SUCCESS, Failure, show
from mce.errors import InputError
from mce.files.problem_file import is_rounded, problem_files

_PROOF_CODES = {"proved": SUCCESS, "refuted": NEGATIVE, "undecided": FAULT}

_paths = click.argument("paths", nargs=-1, required=True, type=PATH, metavar="FILE_OR_FOLDER...")
_claim = click.option("--claim", metavar="EXPR", help="A formula, in place of the file's claim.")
_latex = click.option("--latex", is_flag=True, help="Print one file's report as LaTeX.")
_assume = click.option(
    "--assume",
    multiple=True,
    metavar="EVENT",
    help="A condition on the parameters, such as 'm > 0', besides the file's. Repeatable.",
)
_timeout = click.option(
    "--timeout", default=limits.PROOF_SECONDS, metavar="SECONDS", help="The time for each file."
)


@command("VALUES")
@_paths
@_claim
@click.option("--free", multiple=True, metavar="NAME", help="A constant of the claim to fit.")
@click.option("--tol", default=1e-6, help="The error to allow.")
def check(
    run: Invocation, paths: Sequence[Path], claim: str | None, free: Sequence[str], tol: float
) -> int:
    """Check each file's claim, at each value of --set.

    A folder stands for every .toml file in and below it. The exit status is the worst one.
    """

    def judge(problem: mce.Problem) -> tuple[Any, int]:
        verdict = problem.check(claim, run.params, tol=tol, free=free)
        return verdict, SUCCESS if verdict.holds else NEGATIVE

    return _judge_files(run, problem_files(paths), claim, judge, "hold")


@command(None)
@_paths
@_claim
@_assume
@_timeout
@_latex
def prove(
    run: Invocation,
    paths: Sequence[Path],
    claim: str | None,
    assume: Sequence[str],
    timeout: float,
    latex: bool,
) -> int:
    """Prove each file's claim for all values of its parameters.

    A folder stands for every .toml file in and below it. The exit status is the worst one:
    0 proved, 1 refuted, 2 bad input, 3 undecided.
    """
    from mce import symbolic

    def judge(problem: mce.Problem) -> tuple[Any, int]:
        proof = problem.prove(claim, assume, timeout=timeout)
        return proof, _PROOF_CODES[proof.status]

    files = problem_files(paths)
    skipped = list(filter(is_rounded, files)) if claim is None and len(files) > 1 else []
    with symbolic.one_process():
        return _judge_files(run, files, claim, judge, "are proved", latex, skipped)


@command(None)
@file_argument
@_assume
@_timeout
@_latex
def derive(run: Invocation, file: Path, assume: Sequence[str], timeout: float, latex: bool) -> None:
    """Derive the exact solution, or the equations that remain."""
    derivation = run.load(file).derive(assume, timeout=timeout)
    run.show(derivation.latex() if latex and not run.as_json else derivation)


def _judge_files(
    run: Invocation,
    files: Sequence[Path],
    claim: str | None,
    judge: Callable[[mce.Problem], tuple[Any, int]],
    outcome: str,
    latex: bool = False,
    skipped: Sequence[Path] = (),
) -> int:
    """One report, and the worst exit status. `outcome` ends "3 of 4 claims ..."."""
    codes, records = [], []
    for file in files:
        if file in skipped:
            records.append({"file": str(file), "status": "skipped"})
            if not run.as_json:
                show(f"skip  {file}: its constants are rounded; use check")
            continue
        try:
            problem = run.load(file, claim)
            if claim is None and problem.claim is None:
                raise InputError('There is no claim. Add claim = "..." or pass --claim.')
            result, code = judge(problem)
        except Exception as error:
            result = Failure(error)
            code = result.code
        codes.append(code)
        failed = isinstance(result, Failure)
        if run.as_json:
            records.append({"file": str(file), **result.to_dict()})
        elif len(files) == 1:
            show(result.latex() if latex and not failed else result, err=failed)
        else:
            word = {SUCCESS: "ok", NEGATIVE: "FAIL"}.get(code, "ERROR" if failed else "OPEN")
            show(f"{word:5} {file}: {result.summary}")
            if code != SUCCESS:
                note = result.message.removeprefix(f"{file}: ") if failed else str(result)
                show("\n".join(f"      {line}".rstrip() for line in note.splitlines()))
    if run.as_json:
        show(json_text(records))
    elif len(files) > 1:
        show(f"{codes.count(SUCCESS)} of {len(codes)} claims {outcome}.")
    return max(codes, default=SUCCESS)
