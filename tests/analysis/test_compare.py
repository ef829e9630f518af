import itertools

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.datasets import make_circles

from scalable_kpca import InputError, compare
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import Naive, eigenvalue_error, gaussian, kernel_matrix, score_error
from ..table import rbf

TITLE = "<script>document.body.remove()</script> & $x$"


@pytest.fixture(scope="module")
def comparison():
    return compare(
        rbf("auto"),
        gaussian(300),
        ["exact", Nystrom(15), Nystrom(80), RandomFourier(50)],
        n_seeds=2,
    )


def test_errors_are_those_of_a_naive_calculation(X):
    new = gaussian(40, seed=1)
    truth = Naive(X, 4)
    fitted = rbf(Nystrom(20)).fit(X)
    result = compare(rbf("auto"), da.from_array(X, 70), [Nystrom(20)], X_test=new)
    (row,) = result.to_frame().itertuples()
    assert row.eigenvalue_error == pytest.approx(
        eigenvalue_error(fitted.eigenvalues_, truth.values)
    )
    angle = subspace_angles(fitted.transform(X), truth.scores).max()
    assert row.subspace_error == pytest.approx(np.sin(angle))
    u, _, vt = np.linalg.svd(fitted.transform(X).T @ truth.scores)
    gap = fitted.transform(new) @ u @ vt - truth.transform(new)
    assert row.held_out_error == pytest.approx(
        np.linalg.norm(gap) / np.linalg.norm(truth.transform(new))
    )
    assert row.seconds > 0 and row.passes == 1 and not row.estimated


def test_a_tie_across_the_last_component_is_no_error():
    grid = np.array(list(itertools.product(range(5), repeat=3)), float)
    frame = compare(
        rbf("auto", 2), grid, ["lanczos", "block_lanczos"], X_test=grid + 0.3
    ).to_frame()
    assert frame[["subspace_error", "held_out_error"]].to_numpy().max() < 1e-7


def test_by_default_every_solver_gets_a_row_even_if_it_cannot_run(X):
    result = compare(rbf("auto", kernel="precomputed"), kernel_matrix(X, X))
    frame = result.to_frame().set_index("solver")
    assert set(frame.index) == {"exact", "lanczos", "block_lanczos", "nystrom", "fourier"}
    assert "solver='fourier'" in frame.note["fourier"] and "not run" in str(result)


def test_an_estimated_reference_is_marked(X):
    exact = compare(rbf("auto"), X, [Nystrom(20)], reference="exact")
    estimated = compare(rbf("auto"), X, [Nystrom(20)], reference="estimate")
    assert estimated.to_frame().estimated.all()
    assert "~" in str(estimated) and "~" not in str(exact)
    ratio = estimated.to_frame().eigenvalue_error[0] / exact.to_frame().eigenvalue_error[0]
    assert 0.5 < ratio < 2


def test_memory_is_measured():
    frame = compare(rbf("auto"), gaussian(2200), ["exact", Nystrom(20)]).to_frame()
    assert frame.peak_memory[0] > 0.8 * 8 * 2000**2 > frame.peak_memory[1]


def test_seeds_and_the_cheapest_setting(comparison):
    assert list(comparison.to_frame().seed) == [0, 0, 1, 0, 1, 0, 1]
    assert comparison.cheapest(1e-9).name == "exact"
    assert comparison.cheapest(-1) is None


@pytest.mark.parametrize(
    ("kind", "n_axes"), [("error", 1), ("spectra", 1), ("embeddings", 4), ("all", 6)]
)
def test_pictures(comparison, kind, n_axes):
    display = comparison.plot(kind)
    display.figure_.canvas.draw()
    assert len(display.axes_) == n_axes and all(ax.has_data() for ax in display.axes_)
    legends = [(ax.get_legend(), ax) for ax in display.axes_ if ax.get_legend()]
    assert not any(legend.get_window_extent().overlaps(ax.bbox) for legend, ax in legends)
    plt.close(display.figure_)


def test_the_page_is_self_contained_and_escaped(comparison, tmp_path):
    comparison.to_html(tmp_path / "page.html", title=TITLE)
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert 'src="data:image/png' in page and "http" not in page.split("base64")[0]
    assert comparison._repr_html_() in page and "Use solver=&#x27;exact&#x27; for this data" in page


def test_the_score_error_and_a_linear_model_on_the_scores():
    X, y = make_circles(600, noise=0.05, factor=0.3, random_state=0)
    solvers = ["exact", Nystrom(40)]
    estimator = rbf("auto", 3, gamma=3)
    names = np.array(["inner", "outer"])
    frame = compare(estimator, X, solvers, y=names[y]).to_frame()
    assert (frame.cv_score > 0.98).all()
    assert compare(rbf("auto", 2, kernel="linear"), X, "exact", y=y).to_frame().cv_score[0] < 0.7
    assert compare(estimator, X, "exact", y=X[:, 0]).to_frame().cv_score[0] > 0.5
    X = gaussian(600)
    comparison = compare(rbf("auto"), X, solvers, X_test=X[:9])
    expected = score_error(rbf(solvers[1]).fit_transform(X), Naive(X, 4).scores)
    assert list(comparison.to_frame().score_error) == pytest.approx([0, expected], abs=1e-8)
    assert "score error" in str(comparison) and "cv score" not in str(comparison)
    with pytest.raises(InputError, match=r"\by\b.*600 rows"):
        compare(estimator, X, y=y[:9])


def test_the_metric_is_named_and_can_be_chosen():
    X = gaussian(300)
    grades = np.digitize(X[:, 0], [-1, 0, 1])
    for scoring, heading in ((None, "cv accuracy"), ("r2", "cv R²")):
        result = compare(rbf("auto"), X, "exact", y=grades, scoring=scoring)
        assert heading in str(result) and result.to_frame().cv_score[0] > 0.5
        assert result.to_frame().cv_metric[0] == (scoring or "accuracy")


def test_the_table_has_the_spread_and_the_advice_the_worst_seed():
    result = compare(rbf("auto"), gaussian(300), [Nystrom(10)], n_seeds=3)
    errors = result.to_frame().eigenvalue_error
    text = " ".join(str(result).split())
    rows = {words[-10]: words[-5] for words in map(str.split, str(result).splitlines()[3:6])}
    assert rows == {name: f"{errors.agg(name):.1e}" for name in ("median", "min", "max")}
    assert f"off by {100 * errors.max():.2g}% with the worst of 3 seeds" in text
    assert "3 seeds from 0 to 2" in text and f"numpy {np.__version__}" in text
    assert result.cheapest(errors.median()) is None and "rbf kernel, gamma 0.333" in text


def test_each_variant_has_a_name_columns_and_a_line(X):
    plain = {"landmarks": "uniform", "correct": False}
    given = [Nystrom(landmarks=rows) for rows in (X[:20], X[20:40])]
    solvers = [Nystrom(50, **plain), Nystrom(20), Nystrom(20, **plain), Nystrom(50), *given]
    result = compare(rbf("auto"), X, solvers)
    frame = result.to_frame()
    assert frame.setting[0] == "nystrom 50 (correct=False, landmarks=uniform)"
    assert list(frame.n_landmarks[:4]) == list(frame["size"][:4]) == [50, 20, 20, 50]
    assert list(frame.landmarks[:2]) == ["uniform", "auto"] and frame.setting.is_unique
    lines = {line.get_label(): line.get_ydata() for line in result.plot("error").ax_.lines}
    assert list(lines["nystrom"]) == list(frame.eigenvalue_error[[1, 3]]) and len(lines) == 4
    assert list(lines[frame.variant[0]]) == list(frame.eigenvalue_error[[2, 0]])
    plt.close("all")


def test_the_latex_table_has_the_numbers_and_escapes_the_words(X):
    result = compare(rbf("auto"), X, ["block_lanczos", Nystrom(10)])
    digits, power = f"{result.to_frame().eigenvalue_error[1]:.1e}".split("e")
    assert rf"${digits} \times 10^{{{int(power)}}}$" in result.to_latex()
    result.title = r"50% of $x & \input{y}"
    assert r"50\% of \$x \& \textbackslash{}input\{y\}" in result.to_latex()
    assert r"block\_lanczos &" in result.to_latex()
