"""The priors of a sweep, one for each member."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.language.expression.literals import as_floats
from mce.language.expression.nodes import Expression, Variable
from mce.language.expression.variables import Columns
from mce.language.statements.tabulated import frame_columns
from mce.language.text.resolving import parse_expression
from mce.spaces.base import Params
from mce.spaces.frames import is_pandas
from mce.spaces.functions import is_distribution
from mce.spaces.kept import Kept
from mce.spaces.labelled import by_position, reordered
from mce.spaces.priors import log_weights
from mce.spaces.product import Space
from mce.spaces.sample import Sample


@dataclass(frozen=True)
class LogWeights:
    """Weights on a space by their logarithms. A leading axis holds the priors of a sweep."""

    space: Space | Sample
    log_p: np.ndarray

    def __len__(self) -> int:
        return len(self.log_p)

    def __getitem__(self, members: int | slice) -> LogWeights:
        return LogWeights(self.space, self.log_p[members])


def member_priors(space: Space | Sample, priors: Any, params: Params) -> Any:
    """A prior for each member of a sweep, as one object that slices; None if there is just one."""
    if space.is_continuous:
        return None
    if is_pandas(priors, "DataFrame") and len(space.shape) == 1:
        by_column = isinstance(space, Sample) and _has_row_for_each(space, priors)
        priors = [each for _, each in (priors.items() if by_column else priors.iterrows())]
    elif not is_pandas(priors, "DataFrame") and (columns := frame_columns(priors)) is not None:
        priors = list(columns.values())
    if isinstance(priors, np.ndarray) and priors.dtype.kind in "UO":
        priors = priors.tolist()
    if isinstance(priors, Columns):
        priors = [Variable(name) for name in priors.keys]
    if hasattr(priors, "log_p"):
        logs = reordered(space, priors.space, priors.log_p, "prior")
        return LogWeights(space, logs) if logs.ndim > len(priors.space.shape) else None
    if isinstance(priors, list | tuple):
        if any(_is_whole_prior(each, space) for each in priors):
            return LogWeights(
                space,
                np.array([_logs_everywhere(space, *each, params) for each in enumerate(priors)]),
            )
        priors = [by_position(space, each, "prior") for each in priors]
    elif not isinstance(priors, np.ndarray):
        return None
    try:
        array = as_floats(priors)
    except (TypeError, ValueError):
        return None
    shapes = (space.shape, (space.size,))
    return array if array.shape not in shapes and array.shape[1:] in shapes and len(array) else None


def _is_whole_prior(item: Any, space: Space | Sample) -> bool:
    """Whether an item of a list is a prior in itself, rather than the weight of one outcome."""
    if isinstance(item, str | Expression):
        return bool(parse_expression(item, space.names).names)
    return callable(item) or is_distribution(item) or hasattr(item, "log_p")


def _logs_everywhere(space: Space | Sample, member: int, prior: Any, params: Params) -> np.ndarray:
    fixed = {name: value for name, value in (params or {}).items() if not np.ndim(value)}
    kept = Kept(space, params)
    logs = log_weights(space, prior, fixed, what=f"prior of member {member}")
    return kept.spread_out(np.zeros(kept.size) if logs is None else logs, -np.inf)


def _has_row_for_each(sample: Sample, frame: Any) -> bool:
    """Whether a frame's columns are replicate weights. Otherwise each of its rows is a prior."""
    rows = set(range(sample.size) if sample.table.index is None else sample.table.index)
    return len(frame) == sample.size and set(frame.columns) != rows
