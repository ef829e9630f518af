"""Choosing gamma, seeing the scores, and saying what they mean."""

from pathlib import Path

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from scalable_kpca import InputError, KernelPCA, ScoresDisplay, load, tune
from scalable_kpca.kernels import RBF

from ..commands import assert_refused
from ..reference import Naive, assert_close, gaussian
from ..table import rbf

RINGS, RING = make_circles(300, factor=0.3, noise=0.05, random_state=0)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def factors(n_rows=150, count=2):
    """Four noisy columns for each of `count` factors."""
    rng = np.random.default_rng(0)
    common = rng.normal(size=(n_rows, count)).repeat(4, axis=1)
    return common + 0.3 * rng.normal(size=common.shape)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_stands_above_independent_noise(seed):
    noise = np.random.default_rng(seed).exponential(size=(100, 2 + 3 * seed))
    choice = tune(rbf("auto"), noise)
    assert choice.n_components == 0 and "Nothing stands above noise" in str(choice)
    assert choice.gamma == pytest.approx(rbf("exact", gamma="median").fit(noise).gamma_)


def test_the_chosen_gamma_separates_two_rings():
    estimator = rbf("auto")
    choice = tune(estimator, RINGS)
    scores = choice.estimator.fit_transform(RINGS)
    assert LogisticRegression(C=100).fit(scores, RING).score(scores, RING) > 0.99
    assert estimator.gamma is None and len(choice.plot().axes_) == 2


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, da.from_array])
def test_with_a_linear_kernel_it_counts_the_factors(convert):
    choice = tune(KernelPCA(random_state=0), convert(factors(count=3)))
    assert (choice.gamma, choice.n_components) == (None, 3)


def test_the_evidence_is_that_of_a_naive_analysis():
    X = factors()
    rng = np.random.default_rng(1)
    choice = tune(rbf("auto", kernel=RBF(9.0)), X, [0.05, 0.01])
    copies = [Naive(rng.permuted(X, axis=0), 9, gamma=0.05).values for _ in range(19)]
    above = (Naive(X, 9, gamma=0.05).values - np.quantile(copies, 0.95, axis=0)) / 150
    (_, row) = choice.to_frame().itertuples()
    count = (above < 0).argmax()
    assert row.n_components == count and choice.estimator.kernel.gamma == choice.gamma == 0.05
    assert row.excess == pytest.approx(above[:count].sum(), 0.05)
    with pytest.raises(InputError, match="2 columns"):
        tune(rbf("auto"), X[:, :1])


def test_score_is_that_of_pca_for_the_linear_kernel(X):
    pca = PCA(2).fit(X)
    new = gaussian(50, seed=1)
    expected = -((pca.inverse_transform(pca.transform(new)) - new) ** 2).sum(axis=1).mean()
    assert KernelPCA(2).fit(X).score(da.from_array(new, 20)) == pytest.approx(expected, 1e-10)


def test_score_is_the_share_of_the_kernel_that_the_components_hold(X):
    new = gaussian(50, seed=1)
    truth = Naive(X, 4)
    # The share is of the mean k(x, x), which is 1 for this kernel.
    expected = (truth.transform(new) ** 2).sum(axis=1).mean()
    assert rbf("exact").fit(X).score(new) == pytest.approx(expected, 1e-9)


@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelWarning")
@pytest.mark.parametrize("X", [RINGS, gaussian(300, 2), factors(300)])
def test_a_grid_search_without_labels_chooses_neither_extreme(X):
    gammas = 10.0 ** np.arange(-5, 6)
    best = GridSearchCV(rbf("exact"), {"gamma": gammas}, cv=2).fit(X).best_params_["gamma"]
    assert 0.1 < best / rbf("exact", gamma="median").fit(X).gamma_ < 20


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, sparse.csr_matrix, lambda X: da.from_array(X, 70)]
)
def test_loadings_are_correlations(X, convert):
    X = np.column_stack([X + [1e6, 0, 0] * np.ones(3), np.ones(200)])
    found = rbf("exact").fit(convert(X)).loadings(convert(X))
    expected = np.corrcoef(X[:, :3].T, Naive(X, 4).scores.T)[:3, 3:]
    assert np.array(found[:3]) == pytest.approx(expected, abs=1e-7)
    assert list(found.index) == ["x0", "x1", "x2", "x3"] and found.iloc[3].isna().all()


def test_each_dot_has_its_row_s_scores_and_colour(X):
    labels = pd.Series(np.where(X[:, 0] > 0, "$right$", "left"), name="side").mask(X[:, 1] > 2)
    display = ScoresDisplay.from_estimator(rbf("exact").fit(X), X, color=labels)
    truth = Naive(X, 2)
    dots = np.array(display.scatter_.get_offsets())
    rows = np.linalg.norm(dots[:, None] - truth.scores, axis=2).argmin(axis=1)
    assert_close(dots, truth.scores[rows], 1e-8)
    pairs = set(
        zip(labels.fillna("")[rows], map(tuple, display.scatter_.get_facecolors()), strict=True)
    )
    assert len(pairs) == len({colour for _, colour in pairs}) == 3
    assert f"({truth.values[0] / truth.spectrum.sum():.0%} of" in display.ax_.get_xlabel()
    display.figure_.canvas.draw()
    assert not display.ax_.get_legend().get_window_extent().overlaps(display.ax_.bbox)


def test_many_rows_one_component_and_a_number():
    X = pd.DataFrame(gaussian(60_000), columns=[*"abc"])
    display = ScoresDisplay.from_estimator(KernelPCA(1).fit(X), X, color="a")
    assert "50,000 rows, drawn from 60,000" in display.ax_.get_title()
    dots = display.scatter_
    assert abs(np.corrcoef(dots.get_offsets()[:, 0], dots.get_array())[0, 1]) > 0.99
    with pytest.raises(InputError, match="60,000 rows"):
        ScoresDisplay.from_estimator(KernelPCA(1).fit(X), X, color=[1, 2])


def test_the_commands(kpca):
    table = pd.DataFrame(factors(), columns=[*"abcdefgh"]).assign(kind="u")
    table.to_csv("x.csv", index=False)
    chosen = kpca("tune x.csv --kernel linear --plot t.svg --json").json
    assert chosen["n_components"] == 2 and "<svg" in Path("t.svg").read_text()
    hint = kpca("tune x.csv --standardize --plot=t.svg --gammas 0.1 --exclude a").err
    assert "kpca fit x.csv --standardize --exclude a -o model.kpca -k" in hint
    said = kpca("fit x.csv -o model -k 2 --loadings l.csv --plot p.png --color kind")
    expected = load("model").loadings(table.drop(columns="kind"))
    assert_close(pd.read_csv("l.csv", index_col="column"), expected, 1e-10)
    top = expected.kernelpca0.abs().idxmax()
    assert f"{top} {expected.kernelpca0[top]:+.2f}" in said.out
    assert said.out.splitlines()[:-1] == kpca("fit x.csv -o model -k 2").out.splitlines()[:-1]
    assert plt.imread("p.png").std() > 0


def test_monitoring(kpca):
    table = pd.DataFrame(gaussian(400, 4), columns=["flow", "heat", "load", "pace"])
    table[:200].to_csv("train.csv", index=False)
    table[200:].to_csv("normal.csv", index=False)
    new = (0.2 * table[:3]).assign(heat=[0, 9, 0], pace=[0, 20, 0])
    new.assign(unit=[*"xyz"]).to_csv("new.csv", index=False)
    kpca("fit train.csv -o model")
    line = "score model new.csv -o s.csv --id-column unit --top 2 --plot chart.png --json"
    assert_refused(kpca(line), "kpca calibrate")
    limit = kpca(f"{line} --calibrate normal.csv").json["alarm_threshold"]
    assert kpca("calibrate model normal.csv -o model --json").json["alarm_threshold"] == limit
    assert kpca(line).json["alarms"] == 1 and load("model").threshold_ == limit
    alarm = pd.read_csv("s.csv").loc[1]
    assert (alarm.unit, alarm.top_column, alarm.top_column_2) == ("y", "pace", "heat")
    shares = load("model").contributions(new, as_frame=True).loc[1]
    assert list(shares.nlargest(2).index) == ["pace", "heat"]


def test_a_plot_names_its_columns_and_says_what_its_panels_leave_out():
    X = gaussian(80, 12)
    fitted = KernelPCA(40, kernel="rbf").fit(X)
    display = ScoresDisplay.from_estimator(fitted, X, components=(2, 3), importances=True)
    (note,) = display.ax_.texts
    assert all(name in note.get_text() for name in fitted.get_feature_names_out()[2:4])
    assert f"{len(display.spectrum_ax_.patches)} of 40" in display.spectrum_ax_.get_title()
    n_named = len(display.importances_ax_.get_yticks())
    assert f"{n_named} of 12" in display.importances_ax_.get_title()
