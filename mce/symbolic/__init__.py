"""Exact work: deriving solutions and proving claims. SymPy is loaded only by the child process.

Each group of modules uses only those before it.

    expressions   functions, translation, tables, link
    reasoning     signs, facts, switches, cells, algebra
    integration   kernels, substitutions, antiderivatives, series, integrals
    proofs        exact_problem, assumptions, requirements, optimality, argument, proving
    derivations   elimination, moment_equations, deriving

`writing` turns expressions into the sentences of `reports`, which `worker` brings back.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from numbers import Real
from typing import Any

from mce.compiling.model import Model, Params
from mce.errors import InputError, SolverError
from mce.extras import require
from mce.language.expression.nodes import Event
from mce.results.formula import Formula
from mce.spaces import Space
from mce.spaces.functions import is_distribution
from mce.symbolic.reports import Derivation, Proof, Step, plain
from mce.symbolic.worker import Worker

__all__ = ["Derivation", "Proof", "derive", "one_process", "prove"]

_LONGEST_TIMEOUT = 1e6

_shared: ContextVar[Worker | None] = ContextVar("worker", default=None)


@contextmanager
def one_process() -> Iterator[None]:
    """Within this block, calls share one child process, so SymPy and the engines load once."""
    with Worker() as worker:
        token = _shared.set(worker)
        try:
            yield
        finally:
            _shared.reset(token)


def prove(model: Model, claim: Any, assume: list[Event], params: Params, timeout: float) -> Proof:
    """See `Problem.prove`."""
    require_formula(claim, "claim")
    if isinstance(claim, Formula):
        raise InputError("A solution's formula has rounded constants. Use check on it, or derive.")
    proof = _run("proving:prove", model, (claim, assume, dict(params)), timeout)
    if proof is not None:
        return proof
    summary = f"undecided: the problem was not read within {timeout:g} s"
    step = Step("Reading", "open", (plain("Time ran out."),))
    return Proof("undecided", summary, [plain(f"{summary.capitalize()}.")], [step])


def derive(model: Model, assume: list[Event], params: Params, timeout: float) -> Derivation:
    """See `Problem.derive`."""
    derivation = _run("deriving:derive", model, (assume, dict(params)), timeout)
    if derivation is None:
        raise SolverError(f"Nothing was derived within {timeout:g} s. Allow more with timeout=.")
    return derivation


def _run(job: str, model: Model, arguments: tuple[Any, ...], timeout: Any) -> Any:
    if not (isinstance(timeout, Real) and 0 < float(timeout) <= _LONGEST_TIMEOUT):
        raise InputError(
            f"timeout must be a number of seconds from 0 to a million, not {timeout!r}."
        )
    if not isinstance(model.space, Space):
        raise InputError("Exact work needs declared variables, not a Sample of data. Use check.")
    require_formula(model.prior, "prior")
    if find_spec("sympy") is None:
        require("sympy", "symbolic", "Exact work")
    with Worker() as own:
        return (_shared.get() or own).run(f"{__name__}.{job}", (model, *arguments), float(timeout))


def require_formula(weights: Any, what: str) -> None:
    if callable(weights) or is_distribution(weights):
        raise InputError(
            f"The {what} is a Python object, which can only be sampled. Write it as an expression, "
            "or use check."
        )
