"""Problem files, the data files that they name, and tables written back."""

from mce.files.problem_file import load

__all__ = ["load"]
