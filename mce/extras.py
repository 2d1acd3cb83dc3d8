"""Optional dependencies, imported on first use."""

from __future__ import annotations

import importlib
from types import ModuleType

from mce.errors import Error


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module of an extra, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}. Install mincrossent's '{extra}' extra: "
            f'in its checkout, pip install ".[{extra}]"'
        ) from error
