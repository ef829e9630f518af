"""Exported models, run in onnxruntime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scalable_kpca import InputError, NoveltyDetector, load, register_skl2onnx
from scalable_kpca.kernels import (
    RBF,
    Diffusion,
    Distance,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    RadialKernel,
    Tanimoto,
)
from scalable_kpca.kernels.names import KERNELS
from scalable_kpca.solvers import Nystrom

from ..io.model_kinds import Sines
from ..reference import Naive, aligned, assert_close, gaussian, kernel_matrix
from ..table import every_solver, rbf

NEW = gaussian(50, seed=1)


class EveryOperation(RadialKernel):
    def profile(self, t):
        waves = np.cos(t / 9) * np.exp(-abs(t)) + np.minimum(np.sin(t / 9), 0.01) / 100
        return waves + (1 + t) ** -0.7 - (np.log1p(t) - np.log(1 + t)) + np.tanh(1 / (1 + t))


def run(model, X):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, X if isinstance(X, dict) else {"X": X})


@every_solver
@pytest.mark.parametrize("options", [{}, {"standardize": True, "whiten": True}])
def test_every_solver(solver, options, X):
    fitted = rbf(solver, **options).fit(X + 5)
    assert_close(run(fitted.to_onnx(), NEW + 5)[0], fitted.transform(NEW + 5), 1e-9)


def test_more_points_than_one_group_against_the_textbook():
    X = gaussian(1100)
    assert_close(run(rbf("auto").fit(X).to_onnx(), NEW)[0], Naive(X, 4).transform(NEW), 1e-8)


@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelWarning")
@pytest.mark.parametrize(
    "kernel",
    [
        *(name for name in KERNELS if name not in ("precomputed", "diffusion")),
        Matern(nu=0.5),
        Matern(nu=2.5),
        Polynomial(degree=1.5),
        EveryOperation(),
        2 * RBF(columns=[0, 2], length_scale=[1, 3]) * Laplacian() + Linear([1]) + Tanimoto() + 1,
    ],
    ids=str,
)
def test_every_kernel_with_its_errors_and_alarms(kernel, X):
    X = abs(X)
    new = np.vstack([abs(NEW), np.zeros(3), X[:5], [0, 0, 40]])
    detector = NoveltyDetector(rbf("exact", 2, kernel=kernel), 0.1, random_state=0).fit(X)
    scores, errors, alarms = run(detector.to_onnx(), new)
    assert_close(scores, detector.estimator_.transform(new), 1e-9)
    assert_allclose(errors, -detector.score_samples(new), rtol=1e-8, atol=1e-10)
    assert (alarms == (detector.predict(new) < 0)).all() and alarms[-1]


@pytest.mark.parametrize("statistic", ["reconstruction", "t2"])
def test_a_detector_on_corrected_axes(statistic, X):
    estimator = rbf(Nystrom(12), 6, whiten=True)
    detector = NoveltyDetector(estimator, 0.1, statistic=statistic, random_state=0).fit(X)
    _, errors, alarms = run(detector.to_onnx(), np.vstack([NEW, [np.nan, 0, 0]]))
    assert_allclose(errors[:-1], -detector.score_samples(NEW), rtol=1e-8)
    assert alarms[-1] and not alarms.all()


@pytest.mark.parametrize("solver", ["exact", "nystrom", "fourier"])
def test_float32_rows_far_from_the_origin(solver, X):
    X, new = (np.float32(each + 1000) for each in (X, NEW))
    fitted = rbf(solver).fit(X)
    (scores,) = run(fitted.to_onnx(), new)
    assert scores.dtype == np.float32
    assert_close(scores, fitted.transform(new), 1e-3)
    if solver == "exact":
        assert_close(scores, Naive(X, 4).transform(new), 1e-5)


def test_sparse_linear_and_precomputed_models_and_no_rows(X):
    for fitted, new in (
        (rbf("nystrom").fit(sparse.csr_matrix(X)), NEW),
        (rbf("nystrom", 2, kernel="linear").fit(X + 3), NEW),
        (rbf("nystrom", kernel="precomputed").fit(kernel_matrix(X, X)), kernel_matrix(NEW, X)),
    ):
        assert_close(run(fitted.to_onnx(), new)[0], fitted.transform(new), 1e-8)
        assert run(fitted.to_onnx(), new[:0])[0].shape == (0, fitted.n_components_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["diffusion", Diffusion(40, 6, columns=[2, 0])], ids=str)
def test_the_diffusion_kernel(kernel, form, X):
    fitted = rbf("auto", kernel=kernel, standardize=True, whiten=True).fit(form(X + 5))
    new = np.vstack([NEW + 5, [0, 0, 1e6]])
    assert_close(run(fitted.to_onnx(), new)[0], fitted.transform(new), 1e-9)
    assert run(fitted.to_onnx(), new[:0])[0].shape == (0, 4)


def test_what_cannot_be_exported_is_named(X, monkeypatch):
    with pytest.raises(InputError, match=r"\bdot\b.*ONNX"):
        rbf("exact", 2, kernel=np.dot).fit(X[:20]).to_onnx()
    with pytest.raises(InputError, match="feature map"):
        rbf(Sines(), 2).partial_fit(X).to_onnx()
    monkeypatch.setattr("scalable_kpca.export.models.MOST_BYTES", 1000)
    with pytest.raises(InputError, match=r"200 points .* solver='nystrom'"):
        rbf("exact").fit(X).to_onnx()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pipeline(dtype, X):
    register_skl2onnx()
    steps = StandardScaler(), rbf("nystrom"), rbf("exact", 3), Ridge()
    pipeline = make_pipeline(*steps).fit(X, np.sin(X[:, 0]))
    (found,) = run(skl2onnx.to_onnx(pipeline, NEW[:1].astype(dtype)), NEW.astype(dtype))
    assert_allclose(found.ravel(), pipeline.predict(NEW), atol=1e-5)


def test_a_detector_on_a_frame_through_skl2onnx(X):
    register_skl2onnx()
    frame, new = (pd.DataFrame(each, columns=[*"abc"]) for each in (X, NEW))
    detector = NoveltyDetector(rbf("exact"), 0.2, random_state=0).fit(frame)
    model = skl2onnx.to_onnx(detector, frame[:1])
    labels, scores = run(model, {name: new[[name]].to_numpy() for name in new})
    assert (labels.ravel() == detector.predict(new)).all()
    assert_allclose(scores.ravel(), detector.decision_function(new), atol=1e-10)


def test_the_command(kpca, X):
    frame = pd.DataFrame(X, columns=[*"abc"])
    frame.to_csv("x.csv", index=False)
    kpca("fit x.csv -o model --false-alarm-rate 0.1")
    refused = kpca("export model -o x.csv")
    assert refused.status == 2 and ".onnx" in refused.err
    assert Path("x.csv").read_text().startswith("a,b,c")
    assert kpca("export model -o m.onnx --json").json["outputs"] == ["scores", "errors", "alarms"]
    model = onnx.load("m.onnx")
    assert json.loads(model.metadata_props[0].value) == [*"abc"]
    assert_close(run(model, X)[0], load("model").estimator_.transform(frame), 1e-9)


@pytest.mark.parametrize("solver", ["exact", "nystrom"])
def test_precomputed_distances(solver, X):
    fitted = rbf(solver, 3, kernel=Distance("precomputed")).fit(cdist(X, X))
    expected = Naive(X, 3, kernel="linear").transform(NEW)
    assert_close(aligned(run(fitted.to_onnx(), cdist(NEW, X))[0], expected), expected, 1e-8)


@pytest.mark.parametrize("kernel", [RBF(1), Matern(1), RBF(1, columns=[0, 1]) * RBF(0.1)], ids=str)
@pytest.mark.parametrize("offset", [1e3, 1e7])
def test_two_clusters_far_apart_keep_their_digits(kernel, offset, X):
    X[100:] += offset
    fitted = rbf("exact", 3, kernel=kernel).fit(X)
    new = np.vstack([NEW, NEW + offset])
    assert_close(run(fitted.to_onnx(), new)[0], fitted.transform(new), 1e-7)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("missing", ["mean", "drop"])
def test_a_remembered_marker_is_never_scored_as_a_number(missing, kpca, X):
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(kind=np.where(X[:, 0] > 0, "x", "y"))
    frame.loc[::20, "b"] = -999
    frame.to_csv("x.csv", index=False)
    kpca(f"fit x.csv -o model -k 2 --categorical kind --na-values=-999,0 --missing {missing}")
    model = load("model")
    rows = pd.get_dummies(frame, prefix_sep="=", dtype=float)[:5]
    (scores,) = run(model.to_onnx(), rows.to_numpy())
    assert_close(scores[1:], model.transform(frame[1:5]), 1e-9)
    for given in (rows, rows.to_numpy()):
        if missing == "mean":
            assert_close(scores, model.transform(frame[:5]), 1e-9)
            assert_close(scores, model.transform(given), 1e-9)
        else:
            assert np.isnan(scores[0]).all()
            with pytest.raises(InputError, match="NaN"):
                model.transform(given)


class SeesSquares(RBF):
    def view_of(self, X):
        return X * X


def test_a_graph_that_differs_from_the_model_is_not_written(X):
    fitted = rbf("exact", kernel=SeesSquares(0.1)).fit(X)
    with pytest.raises(InputError, match=r"scores.*SeesSquares"):
        fitted.to_onnx()
    register_skl2onnx()
    with pytest.raises(InputError, match=r"scores.*SeesSquares"):
        skl2onnx.to_onnx(fitted, X[:1])
    with pytest.raises(InputError, match="braycurtis"):
        rbf("exact", kernel=Distance("braycurtis")).fit(abs(X)).to_onnx()
