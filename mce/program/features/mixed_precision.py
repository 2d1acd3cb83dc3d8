"""Dense features for the passes of one run, most of which read only half the bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mce.program.arrays import Array
from mce.program.features.combined import Affine


class MixedPrecision(Affine):
    """Exact products at an anchor, plus the change since then in single precision.

    This is iterative refinement. The anchor is 0 until `is_anchoring` is set, which moves it to
    the next pass.
    """

    def __init__(self, exact: Affine, room: Array) -> None:
        """`room` is a flat float32 array for the copy."""
        super().__init__(exact.raw, exact.centre)
        self._copy, self.is_anchoring = room, False
        self._theta = self._scores = self._p = self._moments = np.zeros(())

    def scores(self, theta: Array) -> Array:
        if self.is_anchoring:
            self._theta, self._scores = theta.copy(), super().scores(theta)
            return self._scores.copy()
        return self._scores + self._rounded().T.dot((theta - self._theta).astype(np.float32))

    def moments(self, p: Array) -> Array:
        if self.is_anchoring:
            self._p, self._moments, self.is_anchoring = p.copy(), super().moments(p), False
            return self._moments.copy()
        return self._moments + self._rounded().dot((p - self._p).astype(np.float32))

    def _rounded(self) -> Array:
        """The copy. Made in the first pass, it is still in cache for that pass's products."""
        if self._copy.ndim == 1:
            raw = self.raw.columns(slice(None))
            order: Literal["C", "F"] = "F" if raw.strides[0] < raw.strides[1] else "C"
            self._copy = self._copy.reshape((self.rows, self.size), order=order)
            self._copy[0] = 1
            np.subtract(raw, self.centre, out=self._copy[1:])
        return self._copy


def in_mixed_precision(operators: Sequence[Affine]) -> list[MixedPrecision]:
    # One large array gets large pages, and fills several times faster than many small ones.
    ends = np.cumsum([each.rows * each.size for each in operators])
    return list(map(MixedPrecision, operators, np.split(np.empty(ends[-1], np.float32), ends[:-1])))
