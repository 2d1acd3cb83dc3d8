"""A statistic over the members of a sweep."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.errors import InputError, suggestion
from mce.language.statements.combinations import Statistic
from mce.language.statements.margins import Margin
from mce.language.text.resolving import as_statistic
from mce.plots.canvas import GREY, colour, finished, legend, panels, plain
from mce.program.arrays import Array
from mce.sweeps import Sweep

_LINES = 12
_COLUMNS = ("divergence", "entropy", "intercept", "residual", "gap", "agreement")


def sweep(
    sweep: Sweep,
    statistic: Any = None,
    *,
    over: str | None = None,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw a value for each member against the parameter `over`, by default the first swept.

    `statistic` is a statistic, its text, an array with a value per member, or the name of one of
    the sweep's arrays, such as "entropy" or "multipliers". The default is the divergence,
    or the entropy of a density that has no prior.
    Calls on one `ax` add curves, which `label` tells apart.
    """
    if not isinstance(sweep, Sweep):
        raise InputError(f"This plot takes a sweep, not a {type(sweep).__name__}.")
    title, names, values = _values(sweep, statistic)
    if len(names) > _LINES:
        raise InputError(f"That is {len(names):,} curves, and {_LINES} fit. Choose a few of them.")
    across, x, is_path = _abscissa(sweep, over)
    [ax] = panels(ax)
    order = np.argsort(x, kind="stable")
    style: dict[str, Any] = {"marker": "." if len(x) <= 50 else ""}
    if not is_path:
        style = {"marker": ".", "linestyle": "", "markersize": 6 if len(x) < 300 else 2}
    for name, column in zip(names, values.T):
        key = ", ".join(part for part in (label, name if len(names) > 1 else None) if part)
        drawn = sum(line.get_gid() == "sweep" for line in ax.lines)
        look = {"color": colour(drawn), "linestyle": "-" if drawn < 6 else "--", **style}
        ax.plot(x[order], column[order], label=plain(key, 40), gid="sweep", **look)
    failed = sweep.status != "optimal"
    _mark(ax, x[failed], 0.02, "x", "no solution")
    _mark(ax, x[np.isposinf(values).any(axis=1)], 0.98, "^", "infinite")
    _mark(ax, x[np.isneginf(values).any(axis=1)], 0.02, "v", "minus infinity")
    ax.set(xlabel=plain(across), ylabel=plain(title, 45))
    if ax.get_legend_handles_labels()[0]:
        legend(ax)
    return finished([ax])


def _values(sweep: Sweep, statistic: Any) -> tuple[str, list[str], Array]:
    """What the values are called, what each column is called, and the values by member."""
    if statistic is None:
        without_prior = sweep._run.model.prior is None and sweep._run.model.direction.rescales
        statistic = "entropy" if without_prior and sweep.space.is_continuous else "divergence"
    if isinstance(statistic, str) and statistic in _COLUMNS:
        return statistic, [statistic], getattr(sweep, statistic)[:, None]
    if isinstance(statistic, str) and statistic == "multipliers":
        names = [name for name in sweep.to_columns() if name.startswith("multiplier of ")]
        return names[0] if len(names) == 1 else statistic, names, sweep.multipliers
    if isinstance(statistic, str | Statistic):
        statistic = as_statistic(statistic, sweep.space.names)
        if isinstance(statistic, Margin):
            raise InputError(f"{statistic} is a table. Draw its cells, as in P(x == [1, 2]).")
        names = [str(statistic.component(at)) for at in range(statistic.width or 0)]
        values = np.reshape(sweep.evaluate(statistic), (len(sweep), -1))
        return str(statistic), names or [""], values
    values = np.asarray(statistic)
    if values.shape != (len(sweep),) or values.dtype.kind not in "biuf":
        raise InputError(f"Give a statistic, or a number for each of the {len(sweep):,} members.")
    return "", [""], values.astype(float)[:, None]


def _abscissa(sweep: Sweep, over: str | None) -> tuple[str, Array, bool]:
    """Its name, its values, and whether the members lie on a path that a line may join."""
    swept = {name: v for name, v in sweep.params.items() if isinstance(v, np.ndarray)}
    if over is not None and over not in swept:
        raise InputError(f"The sweep does not vary {over!r}.{suggestion(over, swept)}")
    if not swept:
        return "member", np.arange(len(sweep)), False
    name = over or next(iter(swept))
    steps = np.diff(swept[name])
    return name, swept[name], bool((steps > 0).all() or (steps < 0).all())


def _mark(ax: Any, x: Array, height: float, shape: str, label: str) -> None:
    """Members that have no point on the curve, along an edge of the axes."""
    if len(x):
        label = "" if label in ax.get_legend_handles_labels()[1] else label
        edge = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), height), shape, color=GREY, transform=edge, label=label)
