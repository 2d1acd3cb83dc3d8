"""Conflicts and forced zeros among more statements than the hull explores quickly."""

from itertools import combinations

import numpy as np
import pytest

import mce
from mce import Discrete, E, Marginal, Problem, Sample, Space
from mce.engines import facial_reduction


@pytest.fixture
def no_hull(monkeypatch):
    monkeypatch.setattr(facial_reduction, "Hull", None)


def margins(joint, prior, direction="forward"):
    """The problem of all margins that leave out one variable."""
    axes = [Discrete(name, range(length)) for name, length in zip("xyz", joint.shape)]
    joint = joint / joint.sum()
    known = [Marginal(*axes[:k], *axes[k + 1 :]) == joint.sum(k) for k in range(joint.ndim)]
    return Problem(Space(*axes), known, prior, direction)


@pytest.mark.parametrize("faint", [1, 1e-14, 1e-40])
@pytest.mark.parametrize("shape", [(60, 60), (8, 8, 8), (14, 14, 14), (24, 24, 24)])
def test_forced_zeros_are_exact_however_small_their_prior(no_hull, shape, faint):
    rng, half = np.random.default_rng(0), shape[0] // 2
    prior, forced = rng.lognormal(size=shape), np.zeros(shape, bool)
    if len(shape) == 2:
        prior[:half, half:], forced[half:, :half] = 0, True
    else:
        forced[:half, :half, :half] = forced[half:, half:, half:] = True
    truth = prior * rng.lognormal(0, 0.4, (*shape[1:], 1)) * ~forced
    found = margins(truth, np.where(forced, faint * prior, prior)).solve(method="newton")
    assert not found.has_finite_multipliers
    assert found.p == pytest.approx(truth / truth.sum(), rel=1e-7, abs=0)


@pytest.mark.parametrize("room", [1e-6, 1e-11])
def test_margins_just_inside_a_face_force_nothing(no_hull, room):
    joint = np.random.default_rng(0).lognormal(size=(15, 15, 15))
    joint[:7, :7, :7] = joint[7:, 7:, 7:] = room * 5
    found = margins(joint, None).solve()
    assert found.has_finite_multipliers and found.p.all()


@pytest.mark.parametrize("seed", range(8))
def test_a_small_table_just_inside_a_face_forces_nothing(seed):
    prior = np.random.default_rng(seed).lognormal(size=(6, 6))
    prior[:3, 3:] = 0
    joint = prior.copy()
    joint[3:, :3], prior[3:, :3] = 4e-11, 1e-14
    assert margins(joint, prior).solve(method="newton").p[3:, :3].all()


@pytest.mark.parametrize("kind", ["equal", "at most"])
def test_spins_on_a_face(no_hull, kind):
    spins = [Discrete(f"s{k}", [1, -1]) for k in range(15)]
    pairs, targets = [a * b for a, b in combinations(spins, 2)], np.zeros(105)
    targets[[0, 1, 14]] = -1 / 3  # so the first three are never all alike
    known = E(pairs) == targets if kind == "equal" else E(pairs) <= targets
    p = Problem(Space(*spins), [known]).solve().p
    assert not p[0, 0, 0].any() and not p[1, 1, 1].any() and np.count_nonzero(p) == 0.75 * p.size


@pytest.mark.parametrize("size", [60, 800])
def test_a_pattern_that_cannot_carry_its_margins(no_hull, size):
    prior = np.random.default_rng(0).lognormal(size=(size, size))
    joint, half = prior.copy(), size // 2
    prior[:half, half:] = joint[half:, :half] = 0
    joint[:half, half:] /= 1000
    with pytest.raises(mce.InfeasibleError, match="prior's zeros") as raised:
        margins(joint, prior).solve()
    assert raised.value.conflict == [0, 1]


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_the_few_components_at_fault_among_many_are_named(direction):
    data = np.random.default_rng(0).random((1000, 150))
    data[:, 111] = data[:, 7] / 2 + data[:, 111] / 10
    targets, sample = data.mean(axis=0), Sample(data)
    targets[111] += 0.1
    with pytest.raises(mce.InfeasibleError, match=r"clash are E\(x7\), E\(x111\)\.\n.*lies in"):
        Problem(sample, [E(sample[:, :]) == targets], None, direction).solve()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mean_beside_large_margins_gets_a_limit_from_the_proof(sign):
    x, y = Discrete("x", range(150)), Discrete("y", range(150))
    even, most = np.full(150, 1 / 150), np.mean(np.arange(150.0) ** 2)
    known = [E(sign * x * y) + 1 == sign * 1.2 * most, Marginal(x) == even, Marginal(y) == even]
    with pytest.raises(mce.InfeasibleError, match="is at " + ("most", "least")[sign < 0]) as raised:
        Problem(Space(x, y), known).solve()
    assert most <= sign * (float(str(raised.value).split()[-1][:-1]) - 1) < 1.2 * most


@pytest.mark.parametrize("clash", [1e-2, 1e-8])
def test_a_repeated_statement_that_clashes_among_many(clash):
    data = np.random.default_rng(0).random((500, 110))
    sample, means = Sample(data), data.mean(axis=0)
    known = [E(sample[:, :]) == means, E(sample[:, 3] + sample[:, 4]) == means[3:5].sum() + clash]
    with pytest.raises(mce.InfeasibleError, match=r"clash are E\(x3\), E\(x4\), E\(x3 \+ x4\)"):
        Problem(sample, known).solve()


def test_margins_just_outside_a_face_are_infeasible():
    joint = np.random.default_rng(0).lognormal(size=(6, 6, 6))
    joint[:3, :3, :3] = joint[3:, 3:, 3:] = -1e-7
    with pytest.raises(mce.InfeasibleError, match="rounding"):
        margins(joint, None).solve()


def test_forced_zeros_under_caps_are_exact():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(40, size=(3, 1500))
    a = np.where(b < 10, a % 8, a)
    forced = (a < 8) & (b >= 10)  # the first 8 levels of a have only the mass of the first 10 of b
    truth = np.exp(rng.normal(scale=0.2, size=40)[c]) * ~forced
    truth /= truth.sum()
    columns = {"a": a, "b": b, "c": c}
    known = [mce.Marginal(k) == dict(enumerate(np.bincount(v, truth))) for k, v in columns.items()]
    p = mce.Problem(mce.Sample(columns), [*known, mce.Ratio(0, 5)]).solve().p
    assert not p[forced].any()
    assert p == pytest.approx(truth, rel=1e-8)
