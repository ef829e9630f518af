"""Tuning for a prediction or a picture."""

import shlex

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_circles, make_swiss_roll
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.manifold import trustworthiness
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scalable_kpca import InputError, KernelPCA, KernelWarning, load, tune
from scalable_kpca.analysis.targets import Target

from ..commands import assert_refused
from ..reference import gaussian
from ..table import rbf

RINGS, RING = make_circles(300, factor=0.3, noise=0.05, random_state=0)
ROWS = np.arange(200)


def target(y, scoring=None):
    return Target.of(y, len(y), np.arange(len(y)), scoring)


@pytest.mark.parametrize("n_classes", [None, 2, 4])
def test_one_factor_gives_scikit_learn_s_score_for_every_k(n_classes):
    scores = np.column_stack([gaussian(200, 7) @ gaussian(7, 7), np.zeros(200)])
    y = scores[:, :5].sum(axis=1) + gaussian(200, 1, seed=2)[:, 0]
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    # The penalty is 3% of a fold's 160 training rows.
    model = RidgeClassifier(4.8) if n_classes else Ridge(4.8)
    scaled = StandardScaler().fit_transform(scores)
    expected = [cross_val_score(model, scaled[:, :k], y, cv=KFold(5)).mean() for k in (1, 3, 8)]
    assert target(y).cross_validated(scores, [1, 3, 8]) == pytest.approx(expected, 1e-9)


def test_components_of_single_outliers_do_not_spoil_the_score():
    scores = 1e-3 * gaussian(3000, 21)
    y = 1e3 * scores[:, 0] + gaussian(3000, 1, seed=2)[:, 0]
    scores[np.arange(20) * 150, np.arange(1, 21)] = 1
    alone, with_outliers = target(y).cross_validated(scores, [1, 21])
    assert with_outliers == pytest.approx(alone, abs=0.02)


@pytest.mark.parametrize(
    ("y", "metric"),
    [
        (ROWS % 3, "accuracy"),
        (ROWS % 3 * 1.0, "accuracy"),
        (ROWS > 9, "accuracy"),
        (["a", "b"] * 100, "accuracy"),
        (pd.Series(ROWS % 60, dtype="category"), "accuracy"),
        (ROWS, "r2"),
        (ROWS[:, None] % 3 / 2, "r2"),
        (np.random.default_rng(0).poisson(9, 200), "r2"),
    ],
)
def test_classes_are_told_from_quantities(y, metric):
    assert target(y).metric == metric


@pytest.mark.parametrize(
    ("y", "scoring", "message"),
    [
        (np.where(ROWS, 1, np.nan), None, "missing"),
        (ROWS * 0, None, "5 rows"),
        (ROWS.astype(str), None, "200 classes"),
        (["a", "b"] * 100, "r2", "R².*scoring"),
        (ROWS, "f1", "scoring.*'f1'"),
    ],
)
def test_a_bad_target_is_named(y, scoring, message):
    with pytest.raises(InputError, match=message):
        target(y, scoring)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_sorted_labels_are_predicted_on_new_rows(convert):
    order = np.argsort(RING)
    choice = tune(rbf("auto"), convert(RINGS[order]), y=np.array(["out", "in"])[RING[order]])
    model = make_pipeline(choice.estimator, RidgeClassifier()).fit(RINGS, RING)
    assert model.score(*make_circles(300, factor=0.3, noise=0.05, random_state=1)) > 0.99
    assert choice.n_components < 6 and "cross-validated accuracy is" in str(choice)


def test_the_stated_score_of_a_quantity_holds_on_new_rows():
    X = np.random.default_rng(0).uniform(-2, 2, (1400, 2))
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + 0.1 * gaussian(1400, 1)[:, 0]
    choice = tune(rbf("auto"), X[:400], y=y[:400])
    found = make_pipeline(choice.estimator, Ridge()).fit(X[:400], y[:400]).score(X[400:], y[400:])
    assert choice.metric == "r2" and found > 0.93
    assert choice.score == pytest.approx(found, abs=0.02)
    assert [ax.has_data() for ax in choice.plot().axes_] == [True, True]
    plt.close("all")
    with pytest.warns(KernelWarning, match=r"\b0\.01\b.*gammas"):
        tune(rbf("auto"), X[:400], [1e-5, 1e-4, 1e-2], y=y[:400])


def test_a_kernel_without_gamma_gets_the_fewest_components_that_predict():
    X = gaussian(300, 6) * [9, 7, 5, 0.1, 0.1, 0.1]
    choice = tune(KernelPCA(random_state=0), X, y=X[:, :3].sum(axis=1))
    assert (choice.gamma, choice.n_components) == (None, 3)


def test_a_picture_has_the_gamma_of_the_highest_trustworthiness():
    X = make_swiss_roll(300, random_state=0)[0]
    gammas = [1e-3, 1e-2, 0.05, 1]
    choice = tune(rbf("auto"), X, gammas, purpose="picture")
    pictures = (rbf("exact", 2, gamma=gamma).fit_transform(X) for gamma in gammas[:3])
    expected = [trustworthiness(X, each, n_neighbors=10) for each in pictures]
    assert list(choice.to_frame().trustworthiness[:3]) == pytest.approx(expected, 1e-6)
    assert (choice.gamma, choice.n_components) == (gammas[np.argmax(expected)], 2)


def test_fit_tune_does_what_the_two_commands_do(kpca):
    table = pd.DataFrame(RINGS, columns=["a", "b"]).assign(ring=RING)
    table.to_csv("x.csv", index=False)
    expected = tune(rbf("auto"), RINGS, y=RING)
    said = kpca("fit x.csv -o one --tune --target ring --json").json
    assert said["columns"] == ["a", "b"] and said["whiten"] and not said["distance"]
    assert (said["gamma"], said["n_components"]) == pytest.approx(
        (expected.gamma, expected.n_components)
    )
    hint = kpca("tune x.csv --target ring --plot t.png").err.partition("Next: kpca ")[2]
    kpca("", *shlex.split(hint))
    one, two = (load(name).transform(table[["a", "b"]]) for name in ("one", "model.kpca"))
    assert one == pytest.approx(two, abs=0.05)
    assert kpca("fit x.csv -o one --tune --purpose picture --json").json["n_components"] == 2
    assert (
        kpca("compare x.csv --target ring --solvers exact --json").json["cv_metric"] == "accuracy"
    )
    assert_refused(kpca("fit x.csv -o one --target ring"), "--target", "--tune")
    assert_refused(kpca("fit x.csv -o one --tune -k 3"), "--tune", "-k")


@pytest.mark.parametrize(
    ("gap", "flags", "named"),
    [
        ("", "", ["2 of 150", "line 5"]),
        ("?", "", ["--missing drop"]),
        ("-999", "--na-values=-999", ["--na-values=-999"]),
        ("<LOD", "--na-values <LOD", ["'<LOD'", "line 5"]),
    ],
)
def test_a_target_is_read_by_the_rules_of_a_feature(kpca, gap, flags, named):
    X = gaussian(150, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=(5 + X[:, 0]).round(3).astype(str))
    table.loc[[3, 40], "y"] = gap
    table.to_csv("x.csv", index=False)
    line = "tune x.csv --target y --kernel linear --json"
    assert_refused(kpca(line), *named)
    said = kpca(f"{line} --missing drop {flags}").json
    assert said["metric"] == "r2" and said["score"] > 0.999


def test_a_target_in_the_place_of_the_gammas_is_refused():
    with pytest.raises(InputError, match="y=y"):
        tune(rbf("auto"), RINGS, RING + 1)


def with_repeats(n_repeated):
    X = np.random.default_rng(0).normal(size=(300, 3))
    X[-n_repeated:] = X[:n_repeated]
    return X


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize(
    "X",
    [
        with_repeats(5),
        with_repeats(150),
        np.random.default_rng(0).integers(-2, 3, (300, 3)),
        np.random.default_rng(0).choice([-1, 1], (300, 2)),
    ],
    ids=["five repeats", "all twice", "likert", "two bits"],
)
def test_a_table_with_repeated_rows_is_tuned(X, kernel):
    y = X[:, 0] * X[:, 1] > 0
    choice = tune(KernelPCA(kernel=kernel, random_state=0), X, [0.1, 0.5], y=y)
    assert choice.score > 0.8
    assert make_pipeline(choice.estimator, RidgeClassifier()).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize(
    ("options", "expected"), [({}, 1e-2), ({"tol": 1e-4}, None), ({"solver": "nystrom"}, None)]
)
def test_many_components_are_fitted_for_their_variance(options, expected):
    X = np.random.default_rng(0).uniform(-3, 3, (400, 2))
    choice = tune(KernelPCA(kernel="rbf", random_state=0, **options), X, [1], y=np.sin(X.prod(1)))
    assert choice.n_components >= 30 and choice.estimator.variance_tol == expected


def test_the_cap_on_components_is_named():
    X = np.random.default_rng(0).uniform(-3, 3, (2400, 3))
    with pytest.warns(KernelWarning, match="512 components"):
        choice = tune(KernelPCA(kernel="rbf", random_state=0), X, [1], y=np.sin(3 * X).prod(1))
    assert choice.n_components == 512 and "the most" in str(choice)
