"""A child process for exact work, which can be stopped at a deadline on any platform and thread.

SymPy cannot be interrupted safely from within. The child is a fresh interpreter that never imports
the user's script, and talks in pickles over its standard streams.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any, Self

from mce.errors import Error, InputError, SolverError

# A child whose parent has vanished ends by itself this many seconds after its deadline.
_GRACE = 2.0
# The part of a call's time that is kept for stopping the child and reading its last report.
_RESERVE = 0.05
_TO_EXPLAIN = 5.0


class Worker:
    """Runs jobs one after another. The process starts on first use, and ends with the `with`."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with suppress(OSError):  # unsent input has nowhere to go
                process.__exit__(None, None, None)
            process.wait()

    def run(self, function: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        """The function's result; or if time runs out, the last that it published, or None.

        Once a published report `_is_settled`, the rest can only explain it, and gets little time.
        """
        try:
            job = pickle.dumps((function, arguments, timeout))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"Exact work needs a problem made of expressions: {error}") from None
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = _start()
        process, kind = self._process, "interim"
        latest: Any = None
        assert process.stdin is not None and process.stdout is not None
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            process.kill()

        timers = [threading.Timer(timeout * (1 - _RESERVE), expire)]
        timers[0].start()
        try:
            process.stdin.write(job)
            process.stdin.flush()
            while kind == "interim":
                kind, latest = pickle.load(process.stdout)
                if kind == "interim" and latest._is_settled and len(timers) == 1:
                    timers.append(threading.Timer(_TO_EXPLAIN, expire))
                    timers[1].start()
        except (EOFError, OSError, pickle.UnpicklingError):
            if not expired.is_set():
                raise SolverError("The process for exact work ended without an answer.") from None
        finally:
            for timer in timers:
                timer.cancel()
                timer.join()
            if kind == "interim" or expired.is_set():
                self._stop()
        if kind == "error":
            raise latest
        return latest


def _start() -> subprocess.Popen[bytes]:
    paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    # SymPy walks through sets, so a fixed hash seed makes its results repeatable.
    environment = {**os.environ, "PYTHONPATH": paths, "PYTHONHASHSEED": "0"}
    # Most of a proof's time goes on imports, which the garbage collector would only slow down.
    code = f"import gc; gc.set_threshold(200_000); from {__name__} import serve; serve()"
    command = [sys.executable, "-P", "-c", code]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
    )


def serve() -> None:
    """The child's loop, which ends when its input does."""
    reports, sys.stdout = sys.stdout.buffer, sys.stderr

    def send(kind: str, content: Any) -> None:
        reports.write(pickle.dumps((kind, content)))
        reports.flush()

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            function, arguments, timeout = pickle.load(sys.stdin.buffer)
            faulthandler.dump_traceback_later(timeout + _GRACE, exit=True)
            job = pkgutil.resolve_name(function)
            send("result", job(*arguments, lambda report: send("interim", report)))
        except Error as error:
            send("error", error)
        except Exception as error:
            failure = SolverError(f"The exact work failed with {error!r}.")
            failure.add_note(traceback.format_exc())
            send("error", failure)
        faulthandler.cancel_dump_traceback_later()
