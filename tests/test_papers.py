"""The two papers, held to values from independent root finders on 100,000 draws."""

import numpy as np
import pytest
from click.testing import CliRunner

import mce
from problems import abbas2017
from problems.abbas2017.__main__ import main

REFERENCE_RUNS = 100_000
# Mean and standard deviation of KL, then of L1.
ERRORS = {
    (1, "MLP"): (0.308, 0.167, 0.577, 0.237),
    (2, "MLP"): (0.0594, 0.108, 0.126, 0.217),
    (3, "ME"): (0.0259, 0.0167, 0.184, 0.0748),
    (4, "ME"): (0.0143, 0.0076, 0.142, 0.0425),
    (5, "exponential"): (0.525, 0.176, 0.696, 0.110),
    (5, "inverse"): (0.532, 0.181, 0.702, 0.112),
    (5, "uniform"): (0.525, 0.176, 0.696, 0.110),
    (5, "random"): (0.898, 0.335, 0.946, 0.162),
    (6, "exponential"): (0.542, 0.188, 0.710, 0.115),
    (6, "inverse"): (0.558, 0.202, 0.722, 0.122),
    (6, "uniform"): (0.524, 0.176, 0.695, 0.110),
    (6, "random"): (0.895, 0.334, 0.945, 0.162),
    (8, "MLP"): (0.308, 0.167, 0.577, 0.237),
    (8, "generalised MLP"): (0.00157, 0.00173, 0.0350, 0.0246),
}
REFERENCE = {
    **{(*case, "KL"): row[:2] for case, row in ERRORS.items()},
    **{(*case, "L1"): row[2:] for case, row in ERRORS.items()},
    (7, "exponential", "L2"): (0.0405, 0.0268),
    (7, "inverse", "L2"): (0.0320, 0.0338),
    (7, "uniform", "L2"): (0.00536, 0.00846),
    (7, "random", "L2"): (0.0141, 0.0236),
    (7, "uniform to truth", "L2"): (0.203, 0.040),
}


@pytest.fixture(scope="module")
def errors():
    return abbas2017.run_tables(family_runs=800, simplex_runs=3000, seed=1)


@pytest.mark.parametrize("key", REFERENCE, ids=str)
def test_each_mean_is_within_sampling_error_of_the_reference(errors, key):
    mean, sd = REFERENCE[key]
    noise = sd * np.sqrt(1 / len(errors[key]) + 1 / REFERENCE_RUNS)
    assert errors[key].mean() == pytest.approx(mean, abs=4 * noise)
    assert errors[key].std() == pytest.approx(sd, rel=0.2)


@pytest.mark.parametrize("case", [(1, "ME"), (2, "ME"), (3, "MLP"), (4, "MLP")], ids=str)
def test_the_method_with_the_truths_form_is_exact_in_every_run(errors, case):
    assert errors[*case, "L1"].max() < 1e-9


def test_the_means_multiplier_absorbs_an_exponential_prior(errors):
    assert errors[5, "exponential", "L1"] == pytest.approx(errors[5, "uniform", "L1"], abs=1e-9)


def test_only_real_differences_are_marked(errors):
    entries = abbas2017.compare(errors).entries
    marked = {key[:2] for key, entry in entries.items() if entry.mark == "DIFFERS"}
    assert marked == {(2, "MLP"), (3, "ME"), (4, "ME"), (7, "random")}


def test_the_feasible_sets_of_figures_1_and_2():
    assert np.allclose(abbas2017.feasible_ranges((1, 2), 1.5), 0.5)
    assert np.allclose(abbas2017.feasible_ranges((1, 2, 3), 2), [[0, 0, 0], [0.5, 1, 0.5]])


@pytest.mark.parametrize("seed", range(5))
def test_the_line_has_the_mean_and_holds_both_solutions(seed):
    rng = np.random.default_rng(seed)
    outcomes = np.sort(rng.uniform(-10, 10, 3))
    mean = rng.uniform(outcomes[0], outcomes[2])
    walk = abbas2017.walk(mean, outcomes)
    points = abbas2017.line(outcomes, mean, walk.t)
    assert np.allclose(points.sum(axis=1), 1) and np.allclose(points @ outcomes, mean)
    for p in walk.solutions.values():
        assert abbas2017.line(outcomes, mean, p[2]) == pytest.approx(p, abs=1e-9)


def test_the_walk_covers_the_segment_and_passes_each_solution():
    walk = abbas2017.walk(15)
    assert walk.t == pytest.approx(np.linspace(0.4, 0.7, 61))
    for method, p in walk.solutions.items():
        assert walk.t[walk.kl[method].argmin()] == pytest.approx(p[2], abs=0.005)
        assert np.isinf(walk.kl[method][[0, -1]]).all()


def test_figure_3_with_its_end_points():
    distance = abbas2017.distance_between_methods(range(1, 22))
    assert distance[[0, 10, 20]] == pytest.approx(0, abs=1e-12)
    assert distance[[1, 3]] == pytest.approx([0.042875, 0.066226], abs=5e-7)
    assert distance.argmax() in (3, 17)
    assert distance == pytest.approx(distance[::-1], abs=1e-9)


def test_the_command_prints_every_table_and_figure():
    result = CliRunner().invoke(main, ["--family-runs", "50", "--simplex-runs", "50"])
    assert result.exit_code == 0
    for heading in [*(f"Table {n}:" for n in range(1, 9)), *(f"Figure {n}:" for n in (1, 2, 3))]:
        assert heading in result.output


def test_the_printed_formulas_of_yari_and_amini_farsani():
    plane = mce.Space(mce.Continuous("x"), mce.Continuous("y"))
    normal = mce.Problem(plane, ["E(x + y) == 1", "E(x**2 + y**2) == 3/2"])
    verdict = normal.check("2/pi * exp(-(x**2 + y**2) + x + y - 1/2)")
    assert verdict.only_constant_wrong and verdict.mass == pytest.approx(2)
    quadrant = mce.Space(mce.Continuous("x", 0), mce.Continuous("y", 0))
    pareto = mce.Problem(quadrant, "E(log(1 + x + y)) == 3/2")
    verdict = pareto.check("exp(0.7696 - 2.92 * log(1 + x + y))")
    assert verdict.reason == "mass" and verdict.mass == pytest.approx(1.2222, abs=5e-5)
