"""The divergence that a problem's `direction` names."""

from __future__ import annotations

from typing import Any

from mce.errors import InputError, suggestion
from mce.program.divergences.base import Member, Power
from mce.program.divergences.cressie_read import CressieRead
from mce.program.divergences.kullback_leibler import FORWARD, REVERSE

_NAMED = {"forward": FORWARD, "reverse": REVERSE, Power(1): FORWARD, Power(0): REVERSE}


def divergence_named(direction: Any) -> Member:
    if isinstance(direction, (str, Power)) and direction in _NAMED:
        return _NAMED[direction]
    if isinstance(direction, Power):
        return CressieRead(direction)
    raise InputError(
        f"Unknown direction {direction!r}.{suggestion(direction, ['forward', 'reverse'])} Use "
        "'forward' to minimise KL(p‖q), 'reverse' to minimise KL(q‖p), or mce.Power(alpha)."
    )
