"""How the command ends: a message and an exit status, never a traceback."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

from mce import errors
from mce.cli.terminal import show, show_json

SUCCESS, NEGATIVE, BAD_INPUT, FAULT = range(4)

_ENDINGS: list[tuple[type[Exception], str, int]] = [
    (errors.InfeasibleError, "infeasible", NEGATIVE),
    (errors.NotAttainedError, "not_attained", NEGATIVE),
    (errors.UnboundedError, "unbounded", NEGATIVE),
    (errors.NotConvexError, "not_convex", BAD_INPUT),
    (errors.SolverError, "solver_error", FAULT),
    (errors.Error, "bad_input", BAD_INPUT),
    (MemoryError, "out_of_memory", FAULT),
]


def exit_code(status: str) -> int:
    """The exit status for the status of a sweep's member."""
    return next((code for _, word, code in _ENDINGS if word == status), SUCCESS)


class Failure(NamedTuple):
    """Why there is no answer, as a word for programs, an exit status and a message."""

    status: str
    exit_code: int
    message: str
    conflict: list[int] | None

    @classmethod
    def of(cls, error: Exception) -> Failure:
        for kind, status, code in _ENDINGS:
            if isinstance(error, kind):
                return cls(status, code, str(error), getattr(error, "conflict", None))
        if isinstance(error, BrokenPipeError) or os.environ.get("MCE_TRACEBACK"):
            raise error
        message = f"{error!r}. This is a fault in mce; set MCE_TRACEBACK=1 to see where it is."
        return cls("internal_error", FAULT, message, None)

    def to_dict(self) -> dict[str, Any]:
        conflict = {} if self.conflict is None else {"conflict": self.conflict}
        return {"status": self.status, "message": self.message, **conflict}

    def __str__(self) -> str:
        return f"{self.status.replace('_', ' ').capitalize()}: {self.message}"


@contextmanager
def reporting(as_json: bool = False) -> Iterator[None]:
    """Turn an error into its message and exit status."""
    try:
        yield
    except Exception as error:
        failure = Failure.of(error)
        if as_json:
            show_json(failure.to_dict())
        show(failure, err=True)
        raise click.exceptions.Exit(failure.exit_code) from None
