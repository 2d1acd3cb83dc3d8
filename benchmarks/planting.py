"""Data with a known optimum."""

from __future__ import annotations

import numpy as np


def gaussian(rows: int, features: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((rows, features))


def survey(rows: int, seed: int = 0) -> np.ndarray:
    """Age, its square, income, two scores and 15 dummies down to 0.1%, sorted by age."""
    rng = np.random.default_rng(seed)
    data = np.empty((rows, 20))
    data[:, 0] = np.sort(rng.integers(18, 90, rows))
    data[:, 1] = data[:, 0] ** 2
    data[:, 2] = np.exp(10 + 0.01 * data[:, 0] + 0.7 * rng.standard_normal(rows))
    data[:, 3] = rng.integers(6, 21, rows)
    data[:, 4] = rng.poisson(2.5, rows)
    for column, share in enumerate(np.geomspace(0.5, 0.001, 15), 5):
        data[:, column] = rng.random(rows) < share
    return data


def slopes(data: np.ndarray, tilt: float, seed: int = 1) -> np.ndarray:
    """Multipliers that give scores a deviation of about `tilt`, and no row an extreme weight."""
    some = data[:: max(1, len(data) // 100_000)]
    scale = np.maximum(some.std(axis=0), np.ptp(some, axis=0) / 10)
    return tilt * np.random.default_rng(seed).normal(size=len(scale)) / scale / len(scale) ** 0.5


def tilted(scores: np.ndarray) -> np.ndarray:
    """The forward optimum with these scores on its last axis."""
    p = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return p / p.sum(axis=-1, keepdims=True)


def inverse(scores: np.ndarray, margin: float = 1.0) -> np.ndarray:
    """The reverse optimum with these scores, under a uniform prior."""
    p = 1 / (scores.max(axis=-1, keepdims=True) + margin - scores)
    return p / p.sum(axis=-1, keepdims=True)
