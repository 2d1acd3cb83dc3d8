"""Minimum cross-entropy modelling."""

__version__ = "0.1.0"
