"""One problem solved for many values of its parameters, or for many priors."""

from mce.sweeps.result import Sweep
from mce.sweeps.running import sweep

__all__ = ["Sweep", "sweep"]
