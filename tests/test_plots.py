"""The numbers that each picture draws, and that it renders."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import mce
from mce import E, P, plots

plt.switch_backend("Agg")

x = mce.Discrete("x", range(1, 7))
DIE = mce.Problem(x, [E(x) == 4.5])
DICE = mce.Problem(x, "E(x) == mu")
THREE = mce.Discrete("x", [1, 11, 21])


@pytest.fixture(autouse=True)
def every_figure_renders():
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    finally:
        plt.close("all")


def drawn(ax, label):
    return dict(zip(*ax.get_legend_handles_labels()[::-1]))[label]


def heights(ax, label):
    return [bar.get_height() for bar in drawn(ax, label)]


def cells(ax):
    return ax.collections[0].get_array().T


def masses_at(points):
    """The distributions at points of the triangle."""
    middle = points[:, 1] / np.sqrt(0.75)
    last = points[:, 0] - middle / 2
    return np.column_stack([1 - middle - last, middle, last])


def test_a_solution_with_its_prior_the_other_direction_and_a_claim():
    forward, reverse = DIE.solve(), DIE.with_direction("reverse").solve()
    main, errors = forward.plot(reverse, "x / 10")
    assert heights(main, "forward") == pytest.approx(forward.p)
    assert heights(main, "uniform") == pytest.approx([1 / 6] * 6)
    assert drawn(errors, "reverse").get_ydata() == pytest.approx(reverse.p - forward.p)
    assert drawn(main, "claim").get_ydata() == pytest.approx(np.arange(1, 7) / 10)


def test_given_axes_are_used_and_no_figure_is_added():
    _, ax = plt.subplots()
    assert DIE.solve().plot("x / 21", ax=ax) is ax
    assert len(plt.get_fignums()) == 1


def test_a_table_leaves_excluded_cells_blank():
    a, b = mce.Discrete("a", ["u", "v"]), mce.Discrete("b", range(3))
    space = mce.Space(a, b, where="a == 'u' or b > 0")
    solution = mce.Problem(space, [E(b) == 1.5], prior="1 + b").solve()
    table, prior = map(cells, solution.plot())
    assert np.argwhere(table.mask).tolist() == [[1, 0]]
    assert table.filled(0) == pytest.approx(solution.p)
    assert prior.filled(0) == pytest.approx(solution.prior)
    assert cells(solution.plot(of=[b, a], prior=False)).filled(0) == pytest.approx(solution.p.T)


def test_many_variables_show_the_marginals_that_moved_most():
    bits = [mce.Discrete(f"b{i}", [0, 1]) for i in range(11)]
    axes = mce.Problem(mce.Space(*bits), [E(bit) == 0.9 for bit in bits[2:]]).solve().plot()
    assert [ax.get_xlabel() for ax in axes] == [bit.name for bit in bits[2:]]
    assert heights(axes[0], "solution") == pytest.approx([0.1, 0.9])


def test_a_large_sample_is_binned_and_its_unused_columns_are_not_read():
    z = np.random.default_rng(0).normal(size=100_000)
    sample = mce.Sample({"unused": np.full(len(z), np.nan), "z": z})
    weights, column = mce.Problem(sample, "E(z) == 0.5").solve().plot()
    assert len(drawn(weights, "solution").get_ydata()) <= 1000
    values, edges, _ = drawn(column, "solution").get_data()
    assert values == pytest.approx(np.diff(stats.norm(0.5).cdf(edges)) / np.diff(edges), abs=0.02)


def test_bins_over_whole_numbers_have_no_ripples():
    ax = mce.Problem(mce.Discrete("n", range(1013))).solve().plot()
    assert drawn(ax, "solution").get_data().values == pytest.approx(1 / 1013)


def test_of_many_labels_the_likeliest_are_shown():
    word = mce.Discrete("word", [f"w{i}" for i in range(500)])
    ax = mce.Problem(word, prior=np.arange(500)).solve().plot()
    assert [label.get_text() for label in ax.get_xticklabels()][:2] == ["w499", "w498"]
    assert "30 of 500" in ax.get_xlabel()


def test_a_density_with_its_prior_and_a_claim():
    solution = mce.Problem(mce.Continuous("x"), "E(x) == 3", prior="exp(-x**2/2)").solve()
    main, errors = solution.plot(stats.norm(3))
    grid, prior = drawn(main, "prior").get_data()
    assert grid[0] < -2 and grid[-1] > 6
    assert prior == pytest.approx(stats.norm.pdf(grid))
    assert drawn(errors, "claim").get_ydata() == pytest.approx(0, abs=1e-9)


def test_a_joint_density_on_a_region_and_its_marginal():
    space = mce.Space(mce.Continuous("x", 0, 1), mce.Continuous("y", 0, 1), where="x + y <= 1")
    solution = mce.Problem(space).solve()
    density, _, error = map(cells, solution.plot("3"))
    assert density.mask.mean() == pytest.approx(0.5, abs=0.1)
    assert density.compressed() == pytest.approx(2)
    assert error.compressed() == pytest.approx(1)
    grid, marginal = drawn(solution.plot(of="y"), "solution").get_data()
    assert marginal == pytest.approx(2 - 2 * grid)


@pytest.mark.parametrize(
    ("statement", "vertices"),
    [
        ("E(x) == 6", {(0.5, 0.5, 0), (0.75, 0, 0.25)}),
        ("E(x) <= 6", {(0.5, 0.5, 0), (0.75, 0, 0.25), (1, 0, 0)}),
        (mce.Ratio(0.6, 3), {(0.6, 0.2, 0.2), (0.2, 0.6, 0.2), (0.2, 0.2, 0.6)}),
    ],
    ids=str,
)
def test_the_simplex_has_the_feasible_set_and_both_solutions(statement, vertices):
    problem = mce.Problem(THREE, [statement])
    ax = plots.simplex(problem)
    feasible = masses_at(drawn(ax, "feasible").get_path().vertices)
    assert set(map(tuple, feasible.round(6).tolist())) == vertices
    [point] = masses_at(drawn(ax, "reverse, KL(q‖p)").get_xydata())
    assert point == pytest.approx(problem.with_direction("reverse").solve().p)


def test_the_simplex_traces_a_family():
    means = np.arange(1, 22)
    ax = plots.simplex(mce.Problem(THREE, "E(x) == mu"), {"mu": means})
    path = masses_at(drawn(ax, "forward, KL(p‖q)").get_xydata())
    assert path @ THREE.values == pytest.approx(means)


def test_a_sweep_marks_members_without_a_solution():
    sweep = DICE.sweep({"mu": [1, 3.5, 6, 7]}, on_failure="mark")
    ax = sweep.plot(P(x == [1, 6]))
    assert drawn(ax, "P(x == 6)").get_ydata() == pytest.approx([0, 1 / 6, 1, np.nan], nan_ok=True)
    assert list(drawn(ax, "no solution").get_xdata()) == [7]
    assert sweep.plot().get_ylabel() == "divergence"
    assert sweep.plot("multipliers").get_ylabel() == "multiplier of E(x)"


@pytest.mark.parametrize("count", [6, 400])
def test_the_band_holds_the_exact_bounds_of_the_cdf(count):
    grid = np.linspace(0, 1, count)
    ax = plots.cdf(mce.Problem(mce.Discrete("x", grid), "E(x) == 0.3"))
    band = drawn(ax, "possible").get_paths()[0]
    # Markov's inequality, applied to x and to 1 - x.
    lower, upper = np.maximum(1 - 0.3 / grid[1:], 0), np.minimum(0.7 / (1 - grid[:-1]), 1)
    across = (grid[1:] + grid[:-1]) / 2
    for edge, outwards in ((lower, -1), (upper, 1)):
        assert band.contains_points(np.c_[across, edge - outwards * 1e-6]).all()
        assert not band.contains_points(np.c_[across, edge + outwards * 0.08]).any()


def test_balance_is_in_standard_deviations_under_the_prior():
    rng = np.random.default_rng(0)
    z, group = rng.normal(5, 3, 400), np.repeat(["a", "b"], 200)
    statements = ["E(z) == 7", mce.Marginal("group") == {"a": 0.4, "b": 0.6}, "E(z**2) <= 1000"]
    ax = plots.balance(mce.Problem(mce.Sample({"z": z, "group": group}), statements).solve())
    before = sorted(drawn(ax, "before").get_xdata())
    assert before == pytest.approx([(z.mean() - 7) / z.std(), -0.2, 0, 0.2])
    assert drawn(ax, "after").get_xdata() == pytest.approx(0, abs=1e-9)
    assert ax.get_yticklabels()[0].get_text() == "E(z)"


def test_users_text_is_never_mathematics():
    text = r"_$\nonsense{$"
    kind = mce.Discrete(text, [text, r"\$x$", "c"])
    problem = mce.Problem(kind, [(P(kind == text) == 0.5).named(text)], title=text)
    solution = problem.solve()
    main, _ = solution.plot([0.5, 0.3, 0.2], labels=[text, text])
    assert len(main.get_legend().get_texts()) == 3
    plots.balance(solution)
    plots.simplex(problem)
    DICE.sweep({"mu": [2, 3]}).plot(label=text)


def test_an_unpickled_solution_still_plots():
    solution = pickle.loads(pickle.dumps(DIE.solve()))
    assert heights(solution.plot(), "solution") == pytest.approx(solution.p)
    with pytest.raises(mce.InputError, match="unpickled"):
        plots.balance(solution)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.solution(DIE), "takes a solution"),
        (lambda: DIE.solve().plot(mce.Problem(THREE).solve()), "outcomes"),
        (lambda: DIE.solve().plot([0.5, 0.5]), "shape"),
        (lambda: DIE.solve().plot(labels=["a", "b"]), "labels"),
        (lambda: DIE.solve().plot(of="y"), "variable"),
        (lambda: DIE.solve().plot(window=(3, 1)), "window"),
        (lambda: DIE.solve().plot(ax="left"), "axes"),
        (lambda: plots.simplex(DIE), "three outcomes"),
        (lambda: plots.cdf(mce.Problem(mce.Continuous("x", 0, 1))), "finite space"),
        (lambda: plots.balance(mce.Problem(x).solve()), "linear statement"),
        (lambda: DICE.sweep({"mu": [2, 3]}).plot(over="mu2"), "does not vary"),
        (lambda: DICE.sweep({"mu": [2, 3]}).plot([1, 2, 3]), "each of the 2"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(mce.InputError, match=message):
        draw()


def test_an_overlay_is_matched_by_label():
    turned = mce.Problem(mce.Discrete("x", range(6, 0, -1)), [E(x) == 4.5]).solve()
    _, errors = DIE.solve().plot(turned)
    assert drawn(errors, "solution 2").get_ydata() == pytest.approx(0, abs=1e-9)


def test_a_claim_on_integers_is_drawn_as_it_stands():
    main, _ = mce.Problem(mce.Integer("k", 0), "E(k) == 3").solve().plot("1 / (1 + k)")
    k, claimed = drawn(main, "claim").get_data()
    assert claimed == pytest.approx(1 / (1 + k))


def test_many_continuous_variables_show_their_marginals_or_a_pair():
    space = mce.Space(*[mce.Continuous(name, 0, 1) for name in "xyz"])
    found = mce.Problem(space, [], "x + y*z").solve(method="newton")
    panels = found.plot("4/3*(x + y*z)", prior=False)
    assert [panel.get_xlabel() for panel in panels] == ["x", "y", "z"]
    for line in panels[0].lines:
        x, density = line.get_data()
        assert np.allclose(density, 4 / 3 * (x + 0.25))
    assert found.plot(of=["z", "x"], prior=False).get_xlabel() == "z"


def test_the_simplex_adds_a_problems_own_power():
    three = mce.Problem(mce.Discrete("x", [1, 2, 3]), ["E(x) == 2.3"], direction=mce.Power(2))
    assert "Power(2)" in plots.simplex(three).get_legend_handles_labels()[1]
