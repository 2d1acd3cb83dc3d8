"""How the command ends: a message that is safe on any terminal and an exit status, no traceback."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from mce.errors import Error, InfeasibleError, NotAttainedError, SolverError, UnboundedError
from mce.results.spelling import encodable

SUCCESS, NEGATIVE, BAD_INPUT, FAULT = range(4)

# An escape sequence in a title or a label could rewrite the screen.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(text: object, *, err: bool = False) -> None:
    """Print a line, spelling out the characters that the stream's encoding lacks."""
    stream = sys.stderr if err else sys.stdout
    line = _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(text))
    print(encodable(line, stream), file=stream, flush=True)


class Failure:
    """Why there is no answer: a word for programs, a message, and the exit status."""

    def __init__(self, error: Exception) -> None:
        self._conflict = {"conflict": error.conflict} if isinstance(error, InfeasibleError) else {}
        self.code = FAULT
        if isinstance(error, Error):
            self.status, self.message = error.status, str(error)
            if isinstance(error, InfeasibleError | NotAttainedError | UnboundedError):
                self.code = NEGATIVE
            elif not isinstance(error, SolverError):
                self.code = BAD_INPUT
        elif isinstance(error, MemoryError):
            self.status = "out_of_memory"
            self.message = f"The problem is too large for this machine. {error}"
        elif isinstance(error, BrokenPipeError) or os.environ.get("MCE_TRACEBACK"):
            raise error
        else:
            self.status = "internal_error"
            self.message = f"{error!r}. This is a fault in mce; set MCE_TRACEBACK=1 to see where."
        self.summary = self.status.replace("_", " ")

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, "message": self.message, **self._conflict}

    def __str__(self) -> str:
        return f"{self.summary.capitalize()}: {self.message}"
