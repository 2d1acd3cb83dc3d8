"""The kinds of step that large problems get, each against a planted optimum or another kind."""

import gc
import pickle
import weakref
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse, special

import mce
from mce import Discrete, E, Marginal, P, Problem, Sample, Space
from mce.compiling import merging
from mce.engines import by_newton, facial_reduction
from mce.solvers.newton import without_hessian
from mce.solvers.newton.redundancy import DeferredRows
from mce.solvers.newton.scaling import scale

seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def no_search(monkeypatch):
    """A feasible problem must not fall into the search for infeasibility."""
    monkeypatch.setattr(facial_reduction, "Hull", None)


def distance(p, q):
    return np.abs(p - q).sum()


def couple(plan, prior):
    x, y = Discrete("x", range(len(plan))), Discrete("y", range(len(plan.T)))
    return Problem(Space(x, y), [Marginal(x) == plan.sum(1), Marginal(y) == plan.sum(0)], prior)


@seeds
@pytest.mark.parametrize("blur", [1e-2, 1e-3, 1e-4])
def test_transport_with_little_blur(no_search, seed, blur):
    rng = np.random.default_rng(seed)
    here, there = np.sort(rng.random((2, 80)))
    x, y = Discrete("x", here), Discrete("y", there[:70])
    cost = (here[:, None] - there[:70]) ** 2
    plan = special.softmax((0.02 * np.sin(5 * there[:70]) - cost) / blur, axis=1) / 80
    margins = [Marginal(x) == plan.sum(1), Marginal(y) == plan.sum(0)]
    found = Problem(Space(x, y), margins, mce.exp(-((x - y) ** 2) / blur)).solve()
    assert distance(found.p, plan) < 1e-8


def sparse_table(rng, size=120):
    prior = (rng.random((size, size)) < 3 / size) * rng.lognormal(0, 2, (size, size))
    prior += np.diag(rng.lognormal(3, 1, size))
    plan = prior * rng.lognormal(0, 0.3, (size, 1)) * rng.lognormal(0, 0.3, size)
    return prior, plan / plan.sum()


@seeds
def test_a_sparse_table_as_an_array_and_as_rows(no_search, seed):
    prior, plan = sparse_table(np.random.default_rng(seed))
    assert distance(couple(plan, prior).solve().p, plan) < 1e-8
    i, j = prior.nonzero()
    margins = [Marginal(n) == dict(enumerate(plan.sum(axis))) for n, axis in (("i", 1), ("j", 0))]
    found = Problem(Sample({"i": i, "j": j}), margins, prior[i, j]).solve()
    assert distance(found.p, plan[i, j]) < 1e-8


@seeds
def test_forced_zeros_of_a_table_are_exact(no_search, seed):
    prior, plan = sparse_table(np.random.default_rng(seed))
    prior[:60, 60:] = plan[:60, 60:] = plan[60:, :60] = 0
    plan /= plan.sum()
    found = couple(plan, prior).solve()
    assert not found.has_finite_multipliers and not found.p[60:, :60].any()
    assert distance(found.p, plan) < 1e-8


def test_a_table_whose_pattern_cannot_carry_its_margins():
    prior, plan = sparse_table(np.random.default_rng(0), 60)
    prior[:30, 30:] = plan[:30, 30:] = plan[30:, :30] = 0
    plan[:30, 30:] = plan[:30, :30] / 100
    with pytest.raises(mce.InfeasibleError):
        couple(plan / plan.sum(), prior).solve()


@seeds
@pytest.mark.parametrize("roughness", [4, 8])
def test_three_margins_under_a_rough_prior(no_search, seed, roughness):
    rng, axes = np.random.default_rng(seed), [Discrete(name, range(15)) for name in "xyz"]
    prior = np.exp(roughness * rng.normal(size=(15, 15, 15)))
    joint = prior * rng.lognormal(size=(15, 15, 1)) * rng.lognormal(size=(15, 15))
    joint /= joint.sum()
    margins = [
        Marginal(axes[a], axes[b]) == joint.sum(3 - a - b) for a, b in combinations(range(3), 2)
    ]
    assert distance(Problem(Space(*axes), margins, prior).solve().p, joint) < 1e-8


def planted(scores, direction):
    p = np.exp(scores) if direction == "forward" else 1 / (scores.max() + 2 - scores)
    return p / p.sum()


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize("kind", ["dense", "mixed precision", "sparse", "correlated"])
def test_wide_features(monkeypatch, direction, kind):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(6000, 120))
    if kind == "sparse":
        data = sparse.random_array((12_000, 300), density=0.03, format="csr", rng=rng)
    elif kind == "correlated":
        data = data.cumsum(axis=1) / 8
    elif kind == "mixed precision":
        monkeypatch.setattr(without_hessian, "_MIXED_FROM", 0)
    truth = planted(data @ rng.normal(scale=0.03, size=data.shape[1]), direction)
    sample = Sample(data)
    found = Problem(sample, [E(sample[:, :]) == truth @ data], direction=direction).solve()
    assert isinstance(found._fit.dependent, DeferredRows) == (kind != "correlated")
    assert distance(found.p, truth) < 1e-8 and found.has_unique_multipliers


@pytest.mark.parametrize("extra", [[], [mce.Ratio(0, 50)]])
def test_mixed_precision_on_features_far_from_zero(monkeypatch, extra):
    monkeypatch.setattr(without_hessian, "_MIXED_FROM", 0)
    rng = np.random.default_rng(0)
    data = rng.normal(size=(6000, 120)) + rng.choice([0, 500], 120)
    truth = special.softmax(data @ rng.normal(scale=0.03, size=120))
    sample = Sample(data)
    found = Problem(sample, [E(sample[:, :]) == truth @ data, *extra]).solve()
    assert isinstance(found._fit.dependent, DeferredRows) and distance(found.p, truth) < 1e-9


@pytest.mark.parametrize(("alpha", "gap", "offset"), [(-2, 1e-9, 0), (0, 1e-5, 1000)])
def test_masses_that_rounded_scores_cannot_give(monkeypatch, alpha, gap, offset):
    monkeypatch.setattr(by_newton, "refine", None)
    data = np.random.default_rng(0).normal(size=(60_000, 10))
    scores = data @ np.linspace(-1, 1, 10)
    truth = (1 + gap - scores / scores.max()) ** (1 / (alpha - 1))
    truth /= truth.sum()
    sample = Sample(data + offset)
    statement = E(sample[:, :]) == truth @ data + offset
    found = Problem(sample, [statement], direction=mce.Power(alpha)).solve()
    assert distance(found.p, truth) < 1e-9


@pytest.mark.parametrize("alpha", [0, -1, -2])
def test_weights_near_a_pole_need_no_refinement(monkeypatch, alpha):
    monkeypatch.setattr(by_newton, "refine", None)
    data = np.random.default_rng(0).normal(size=(20_000, 4))
    scores = data @ [1, 0.5, -0.5, 0.2]
    truth = (1 + 3e-5 - scores / scores.max()) ** (1 / (alpha - 1))
    truth /= truth.sum()
    sample = Sample(data)
    found = Problem(sample, [E(sample[:, :]) == truth @ data], direction=mce.Power(alpha)).solve()
    assert distance(found.p, truth) < 1e-8


def test_redundancy_is_reported_without_a_hessian():
    data = np.random.default_rng(0).normal(size=(6000, 120))
    data[:, 7] = data[:, 3]
    sample, truth = Sample(data), planted(data[:, 0] / 5, "reverse")
    found = Problem(sample, [E(sample[:, :]) == truth @ data], direction="reverse").solve()
    found = pickle.loads(pickle.dumps(found))
    assert not found.has_unique_multipliers and found.likelihood_ratio().df == 119


def test_a_solution_does_not_keep_its_features(monkeypatch):
    programs, solve = [], without_hessian.run
    watched = lambda program, *rest: programs.append(weakref.ref(program)) or solve(program, *rest)  # noqa: E731
    monkeypatch.setattr(without_hessian, "run", watched)
    sample = Sample(np.random.default_rng(0).normal(size=(6000, 120)))
    found = Problem(sample, [E(mce.sin(sample[:, :])) == np.full(120, 0.01)]).solve()
    gc.collect()
    assert isinstance(found._fit.dependent, DeferredRows) and programs[0]() is None
    assert "certified" in str(found) and found.has_unique_multipliers


@pytest.mark.parametrize("statement", ["exact", "binding", "slack", "soft"])
def test_many_levels_beside_one_mean(statement):
    rng = np.random.default_rng(0)
    level, value = np.arange(20_000) % 1000, rng.normal(50, 10, 20_000)
    slope = 0.0 if statement == "slack" else 0.05
    truth = planted(rng.normal(size=1000)[level] + slope * value, "forward")
    sample, mean = Sample({"level": level, "value": value}), truth @ value
    value = E(sample["value"])
    last = {
        "exact": value == mean,
        "binding": value >= mean,
        "slack": value >= mean - 1,
        "soft": (value == mean + slope * 4).soft(2),
    }[statement]
    table = Marginal("level") == dict(enumerate(np.bincount(level, truth)))
    found = Problem(sample, [table, last]).solve()
    assert isinstance(found._fit.dependent, DeferredRows) and distance(found.p, truth) < 1e-8


def test_a_vector_of_narrow_features_stores_no_matrix(monkeypatch):
    monkeypatch.setattr(mce.limits, "MAX_FEATURE_ENTRIES", 10_000)
    spins = [Discrete(f"s{k}", [-1, 1]) for k in range(12)]
    pairs = [a * b for a, b in combinations(spins, 2)]
    targets = np.random.default_rng(0).uniform(-0.05, 0.05, len(pairs))
    together = Problem(Space(*spins), [E(pairs, given=spins[0] == 1) == targets]).solve()
    apart = [E(pair, given=spins[0] == 1) == target for pair, target in zip(pairs, targets)]
    assert distance(together.p, Problem(Space(*spins), apart).solve().p) < 1e-9


@pytest.mark.parametrize("wording", ["vector", "separate", "conditional", "sparse columns"])
def test_many_rare_events_store_no_matrix(monkeypatch, wording):
    monkeypatch.setattr(mce.limits, "MAX_FEATURE_ENTRIES", 10_000)
    rng, level = np.random.default_rng(0), np.arange(3000) % 100
    value, effect = rng.normal(size=3000), rng.normal(scale=0.3, size=100)[level]
    sample, truth = Sample({"level": level, "value": value}), planted(effect, "forward")
    shares = np.bincount(level, truth)
    if wording == "vector":
        statements = [P(sample["level"] == np.arange(100)) == shares]
    elif wording == "separate":
        statements = [P(sample["level"] == k) == share for k, share in enumerate(shares)]
    elif wording == "sparse columns":
        sample = Sample(sparse.csr_array(np.eye(100)[level]))
        statements = [E(sample[:, k]) == share for k, share in enumerate(shares)]
    else:
        tilt = np.exp(effect * value)
        means = np.bincount(level, tilt * value) / np.bincount(level, tilt)
        truth = planted(effect * (value - means[level]), "forward")
        statements = [
            E(sample["value"], given=sample["level"] == k) == m for k, m in enumerate(means)
        ]
    assert distance(Problem(sample, statements).solve().p, truth) < 1e-8


def survey(rng, rows=5000):
    columns = {"a": rng.integers(4, size=rows), "b": rng.choice(list("uvw"), rows)}
    return Sample({**columns, "kids": rng.integers(5, size=rows) / 2}), rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("direction", ["forward", "reverse", mce.Power(2)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("extra", ["E(kids, given=b == 'u') >= 1.1", "P(kids == 2) == 0", "cap"])
def test_merged_rows_change_nothing(monkeypatch, direction, weighted, extra):
    sample, weights = survey(np.random.default_rng(0))
    statements = [Marginal("a") == {0: 0.2, 1: 0.2, 2: 0.25, 3: 0.35}, "P(b == 'v') == 0.3"]
    statements.append(mce.Ratio(0.7, 1.45) if extra == "cap" else extra)
    problem = Problem(sample, statements, weights if weighted else None, direction)
    assert merging.Groups.find(problem._model, {}) is not None
    merged = problem.solve()
    monkeypatch.setattr(merging, "_FEWEST_ROWS", np.inf)
    plain = problem.solve()
    np.testing.assert_allclose(merged.log_p, plain.log_p, atol=1e-7)
    np.testing.assert_allclose(merged.multipliers, plain.multipliers, atol=1e-7)
    assert merged.intercept == pytest.approx(plain.intercept)
    assert merged.divergence == pytest.approx(plain.divergence)
    assert merged._fit.remarks == plain._fit.remarks


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_replicate_priors_with_zeros(direction):
    rng = np.random.default_rng(0)
    sample, _ = survey(rng, 900)
    table = {(a, b): (1 + a / 4) / 16.5 for a in range(4) for b in "uvw"}
    problem = Problem(sample, [Marginal("a", "b") == table, "E(kids) == 1.1"], direction=direction)
    priors = rng.poisson(1, (12, 900)).astype(float)
    swept = problem.sweep(prior=priors)
    assert swept._batches
    for member in (0, 11):
        alone = Problem(sample, problem.constraints, priors[member], direction).solve(
            method="newton"
        )
        assert distance(swept.p[member], alone.p) < 1e-8
        assert swept.divergence[member] == pytest.approx(alone.divergence)


def test_zones_with_an_empty_cell():
    rng = np.random.default_rng(0)
    sample, weights = survey(rng)
    shares = rng.dirichlet(np.full(12, 5), 30)
    shares[3] = np.r_[0, np.full(11, 1 / 11)]
    names = [f"s{k}" for k in range(12)]
    table = dict(zip([(a, b) for a in range(4) for b in "uvw"], map(mce.Parameter, names)))
    swept = Problem(sample, [Marginal("a", "b") == table], weights).sweep(
        dict(zip(names, shares.T))
    )
    first = (sample["a"] == 0) & (sample["b"] == "u")
    np.testing.assert_allclose(swept.evaluate(P(first)), shares[:, 0], rtol=1e-9)
    assert np.flatnonzero(~swept.has_finite_multipliers).tolist() == [3]


@pytest.mark.parametrize("error", [-1e-13, 1e-13])
def test_a_margin_with_one_cell_may_be_rounded_like_any_other(error):
    x = Discrete("x", range(3))
    certain = Problem(x, [Marginal(x) == [0, 0, 1 + error], E(x) <= 5])
    assert certain.solve(method="newton").p.tolist() == [0, 0, 1]
    swept = Problem(x, [Marginal(x) == [0, mce.Parameter("a"), mce.Parameter("b")]])
    p = swept.sweep({"a": [0.5, 0], "b": [0.5, 1 + error]}).p
    assert p == pytest.approx(np.array([[0, 0.5, 0.5], [0, 0, 1]]), abs=1e-12)


def test_a_small_table_with_zeros_in_its_prior_and_more_that_its_margins_force():
    rng = np.random.default_rng(0)
    prior = rng.lognormal(size=(40, 40)) * (rng.random((40, 40)) < 0.3) + np.eye(40)
    prior[:20, 20:] = 0
    truth = prior * rng.lognormal(size=(40, 1)) * rng.lognormal(size=40)
    truth[20:, :20] = 0
    truth /= truth.sum()
    x, y = Discrete("x", range(40)), Discrete("y", range(40))
    margins = [Marginal(x) == truth.sum(axis=1), Marginal(y) == truth.sum(axis=0)]
    p = Problem(Space(x, y), margins, prior).solve(method="newton").p
    assert p == pytest.approx(truth, rel=1e-7, abs=0)


@pytest.mark.parametrize("constant", [0.1, 3.7, -1e3])
@pytest.mark.parametrize(("rows", "features"), [(30_000, 12), (3_000, 150)])
def test_a_constant_column_is_redundant(rows, features, constant):
    rng = np.random.default_rng(1)
    data = rng.normal(size=(rows, features))
    data[:, 5] = constant
    truth = 1 / (3 + data[:, 0] / 4)
    truth /= truth.sum()
    targets = truth @ data
    targets[5] = constant
    sample = Sample(data)
    solution = Problem(sample, [E(sample[:, :]) == targets], direction="reverse").solve()
    assert solution.p == pytest.approx(truth, rel=1e-8)
    assert not solution.has_unique_multipliers
    assert solution.likelihood_ratio().df == features - 1


def test_sparse_features_near_a_point_mass_need_no_fallback(no_search):
    rng = np.random.default_rng(4)
    data = sparse.random_array((10_000, 100), density=0.1, format="csr", rng=rng)
    data.data[:] = 1
    truth = special.softmax(data @ rng.normal(scale=2, size=100))
    sample = Sample(data)
    p = Problem(sample, [E(sample[:, :]) == truth @ data]).solve().p
    assert np.abs(p - truth).sum() < 1e-9


@pytest.mark.parametrize("strength", [-3, 0.2, 5])
def test_a_kernel_is_scaled_to_its_rarest_rows_and_columns(strength):
    x, y = 220 * np.linspace(0, 1, 60) ** 2, np.linspace(-12, 12, 40)
    rows, columns = special.log_softmax(-x), special.log_softmax(-(y**2) / 2)
    kernel = strength * np.outer(y, x)
    with np.errstate(all="ignore"):
        found = scale(kernel, columns, rows, None)
    logs = kernel + found.alpha[:, None] + found.beta
    assert found.is_met and special.logsumexp(logs, axis=0) == pytest.approx(rows, abs=1e-9)
