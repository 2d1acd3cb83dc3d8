"""The `mce` command."""

from mce.cli.commands import main

__all__ = ["main"]
