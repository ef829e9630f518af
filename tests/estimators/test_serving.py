"""A fitted model in use: a row at a time, from many threads, and kept up to date."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from scalable_kpca import InputError, NoveltyDetector, load

from ..reference import Naive, assert_close, eigenvalue_error, gaussian
from ..table import every_solver, rbf


@every_solver
def test_single_rows_from_many_threads_equal_one_batch(solver, X):
    detector = NoveltyDetector(rbf(solver), 0.2, random_state=0).fit(X)
    new = gaussian(600, seed=1)
    with ThreadPoolExecutor(8) as pool:
        for method in (detector.estimator_.transform, detector.score_samples):
            assert_close(np.concatenate([*pool.map(method, new[:, None])]), method(new), 1e-7)


@pytest.mark.parametrize(
    ("row", "message"),
    [([[0, np.nan, 0]], "NaN.*row 0.*column 1"), ([[0.0, 0]], "2 features.*3 features")],
)
def test_a_single_row_is_checked_too(row, message, X):
    with pytest.raises(ValueError, match=message):
        rbf("exact").fit(X).transform(np.array(row))


@pytest.mark.parametrize(
    ("flags", "header"),
    [
        ("", True),
        ("--exclude b --categorical site --missing median --na-values gone", True),
        ("--exclude column_2", False),
    ],
)
def test_a_command_s_model_takes_a_frame_of_the_same_file(flags, header, kpca, X):
    table = pd.DataFrame(X, columns=["a", "b", " c "]).assign(site=["n", "s"] * 100, note="x y")
    if "missing" in flags:
        table = table.astype({"a": object})
        table.loc[3, "a"] = "gone"
        table.loc[5, "a"] = None
        table.loc[7, "site"] = None
    table.to_csv("x.csv", header=header, index=header)
    assert kpca(f"fit x.csv -o model -k 3 --scores s.npy {flags}").status == 0
    frame = pd.read_csv("x.csv", header=0 if header else None)
    assert_close(load("model").transform(frame), np.load("s.npy"), 1e-9)
    if header:
        with pytest.raises(InputError, match=r"column a\b"):
            load("model").transform(frame.drop(columns="a"))


def test_a_fitted_model_gets_a_limit_and_needs_a_new_one_after_an_update(X):
    fitted = rbf("auto").fit(X)
    normal = gaussian(999, seed=1)
    detector = NoveltyDetector(fitted, 0.05).calibrate(normal)
    assert detector.estimator_.n_samples_ == 200 and (detector.predict(normal) < 0).sum() == 49
    fitted.partial_fit(gaussian(seed=2))
    with pytest.raises(NotFittedError, match="calibrate"):
        detector.predict(normal)
    assert (detector.calibrate(normal).predict(normal) < 0).sum() == 49
    assert detector.estimator_.n_samples_ == 400


@pytest.fixture
def days(kpca):
    X = gaussian(900) + np.linspace(0, 1, 900)[:, None]
    for day, rows in enumerate(np.split(X, 3)):
        pd.DataFrame(rows, columns=[*"abc"]).assign(kind="x").to_csv(f"{day}.csv")
    return X


def test_the_command_updates_a_model_in_place(kpca, days):
    kpca("fit 0.csv -o model -k 3 --gamma 0.2")
    assert kpca("update model 1.csv").status == 0
    found = kpca("update model 2.csv -o later --json").json
    assert (load("model").n_samples_, found["n_samples"]) == (600, 900)
    assert eigenvalue_error(np.array(found["eigenvalues"]), Naive(days, 3, gamma=0.2).values) < 1e-5
    assert kpca("transform later 0.csv -o s.csv").status == 0


def test_an_update_that_fails_leaves_the_model(kpca, days):
    kpca("fit 0.csv -o model -k 3")
    before = Path("model").read_bytes()
    pd.DataFrame(9 * days, columns=[*"abc"]).to_csv("wide.csv")
    refused = kpca("update model wide.csv")
    assert refused.status == 2 and "--keep-gamma" in refused.err
    assert Path("model").read_bytes() == before
    assert kpca("update model wide.csv --keep-gamma --json").json["n_samples"] == 1200


def test_a_detector_is_updated_only_with_a_new_limit(kpca, days):
    old = kpca(
        "fit 0.csv -o model -k 3 --gamma 0.2 --false-alarm-rate 0.05 --statistic t2 --json"
    ).json
    refused = kpca("update model 1.csv")
    assert refused.status == 2 and "--calibrate" in refused.err
    new = kpca("update model 1.csv --calibrate 2.csv --json").json
    assert new["n_samples"] == old["n_samples"] + 300
    assert load("model").threshold_ == new["alarm_threshold"] != old["alarm_threshold"]


@pytest.mark.parametrize("first", ["fit", "calibrate"])
def test_a_detector_follows_a_new_estimator(first, X):
    detector = getattr(NoveltyDetector(rbf("exact", 2).fit(X), 0.1), first)(X)
    frame = pd.DataFrame(gaussian(n_columns=4) + 10, columns=[*"abcd"])
    new = rbf("exact").fit(frame)
    detector.set_params(estimator=new)
    with pytest.raises(NotFittedError, match="calibrate"):
        detector.predict(X)
    expected = NoveltyDetector(new, 0.1).calibrate(frame).decision_function(frame)
    assert_close(detector.calibrate(frame).decision_function(frame), expected, 0)


@pytest.mark.parametrize("first", ["fit", "calibrate"])
@pytest.mark.parametrize(
    "change",
    [{"estimator": rbf("exact", 3)}, {"estimator__gamma": 2}, {"estimator__n_components": 3}],
    ids=str,
)
def test_it_refuses_one_that_would_first_have_to_be_fitted(first, change, X):
    detector = getattr(NoveltyDetector(rbf("exact", 2).fit(X), 0.1), first)(X)
    detector.set_params(estimator__n_jobs=1).calibrate(X)
    detector.set_params(**change)
    with pytest.raises(InputError, match=r"\b(estimator|kernel|n_components)\b"):
        detector.calibrate(X)


def test_it_follows_one_that_is_fitted_in_place_and_ignores_an_equal_copy(X):
    detector = NoveltyDetector(rbf("exact", 2), 0.1).fit(X)
    expected = detector.decision_function(X)
    detector.set_params(estimator=rbf("exact", 2, n_jobs=1))
    assert_close(detector.decision_function(X), expected, 0)
    detector.estimator.set_params(n_components=3).fit(X + 10)
    assert detector.calibrate(X + 10).estimator_.n_components_ == 3


@pytest.mark.parametrize("method", ["fit", "calibrate"])
def test_a_frozen_estimator_is_used_as_it_is(method, X, tmp_path):
    fitted = rbf("exact", 2).fit(X)
    normal = gaussian(seed=1)
    getattr(NoveltyDetector(FrozenEstimator(fitted), 0.1), method)(normal).save(tmp_path / "model")
    expected = NoveltyDetector(fitted, 0.1).calibrate(normal).decision_function(X)
    assert_close(load(tmp_path / "model").decision_function(X), expected, 0)
