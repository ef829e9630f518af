"""One small fitted model of each kind that a file or a pickle can hold.

After a change of format, add its files: `python -m tests.io.model_kinds VERSION`. Those in the
folder of a release, such as v0.3.0, were written by exactly that release. Never replace any.
"""

import contextlib
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

from scalable_kpca import KernelPCA, NoveltyDetector, compare, load, tune
from scalable_kpca.cli import main
from scalable_kpca.kernels import RBF, Diffusion, Distance, Matern, RadialKernel, Tanimoto
from scalable_kpca.solvers import Approximation, LowRankSolver, Nystrom, RandomFourier

from ..reference import gaussian, kernel_matrix
from ..table import rbf

RELEASED = Path(__file__).parent / "released_models"
X = gaussian(30)
FRAME = pd.DataFrame(X, columns=["a", "b", "é"])


def encoded():
    """With the levels and fill values that the command keeps."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        FRAME.assign(b=FRAME.b.mask(FRAME.a > 1), é=np.sign(FRAME.é)).to_csv("x.csv", index=False)
        main("fit x.csv -o model -k 3 --categorical é --missing median".split())
        return load("model")


def by_commands(*lines):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table = FRAME.assign(w=np.arange(1, 31))
        table[::2].to_csv("first.csv", index=False)
        table[1::2].to_csv("second.csv", index=False)
        for line in lines:
            assert main(line.split()) == 0
        return load("model")


def updated(estimator, rows=X):
    return estimator.fit(rows[::2]).partial_fit(rows[1::2])


KINDS = {
    "exact": lambda: rbf("exact", standardize=True).fit(FRAME),
    "lanczos_sparse": lambda: rbf("lanczos", kernel="poly").fit(sparse.csr_matrix(X)),
    "block_lanczos_float32": lambda: rbf("block_lanczos", kernel=Matern(nu=2.5)).fit(
        X.astype("f4")
    ),
    "nystrom_inverse": lambda: rbf(Nystrom(10), fit_inverse_transform=True).fit(X),
    "nystrom_corrected": lambda: rbf(Nystrom(8), 6).fit(X),
    "nystrom_stream": lambda: rbf(Nystrom(landmarks=X[:10])).partial_fit(X),
    "fourier_stream": lambda: rbf(RandomFourier(10), kernel="laplacian").partial_fit(X),
    "precomputed": lambda: rbf("exact", kernel="precomputed").fit(kernel_matrix(X, X)),
    "pca": lambda: rbf("exact", 3, kernel="linear").fit(X * [1, 1e-3, 1e-7]),
    "linear_stream": lambda: rbf("nystrom", 2, kernel="linear").partial_fit(X),
    "sparse_with_offset": lambda: rbf("exact").fit(sparse.csr_matrix(X + np.array([0, 0, 9]))),
    "weighted_sum": lambda: rbf(
        "exact", kernel=RBF(columns=["a"], length_scale=[2]) + 0.5 * Tanimoto(slice(1, None))
    ).fit(FRAME, sample_weight=np.arange(30)),
    "whitened": lambda: rbf(Nystrom(10), whiten=True, fit_inverse_transform=True).fit(X),
    "with_spare": lambda: rbf(Nystrom(12), 2).fit(X),
    "stream_after_fit": lambda: rbf(Nystrom(12), 2, gamma="scale").fit(X[::2]).partial_fit(X[1::2]),
    "encoded": encoded,
    "detector": lambda: NoveltyDetector(rbf(Nystrom(10)), 0.2, random_state=0).fit(X),
    "detector_updated": lambda: NoveltyDetector(updated(rbf("auto")), 0.2).calibrate(X + 0.1),
    "detector_combined": lambda: NoveltyDetector(rbf("exact"), 0.2, random_state=0).fit(FRAME),
    "detector_t2_whitened": lambda: NoveltyDetector(
        rbf("exact", whiten=True), 0.2, statistic="t2", random_state=0
    ).fit(FRAME),
    "distance": lambda: rbf("auto", 3, kernel=Distance("cityblock")).fit(X),
    "distance_mahalanobis": lambda: rbf("auto", 2, kernel=Distance("mahalanobis")).fit(X),
    "distance_russellrao": lambda: rbf("auto", 2, kernel=Distance("russellrao")).fit(X > 0),
    "distance_precomputed": lambda: rbf("auto", 3, kernel=Distance("precomputed")).fit(cdist(X, X)),
    "diffusion": lambda: rbf("auto", 2, kernel=Diffusion(15, 5), standardize=True).fit(X),
    "updated_exact": lambda: updated(rbf("auto", whiten=True)),
    "updated_distance": lambda: updated(rbf("auto", 2, kernel=Distance("cityblock"))),
    "updated_fourier": lambda: updated(rbf(RandomFourier(10))),
    "updated_fraction": lambda: updated(rbf("auto", 0.9)),
    "updated_pca": lambda: updated(rbf("auto", 2, kernel="linear")),
    "weight_column": lambda: by_commands("fit first.csv -o model -k 3 --weight-column w"),
    "updated_by_command": lambda: by_commands(
        "fit first.csv -o model -k 3 --gamma 0.3 --exclude w", "update model second.csv"
    ),
}


class Cauchy(RadialKernel):
    def profile(self, t):
        return 1 / (1 + t)


class Sines(LowRankSolver):
    def rank(self, problem):
        return problem.n_features

    def approximate(self, problem):
        return Approximation.from_map(problem, np.sin)


# What only a pickle can hold. Released pickles name the two classes above, so those must stay.
ONLY_PICKLED = {
    "default": lambda: KernelPCA().fit(X),
    "unfitted": lambda: rbf(Nystrom(10), kernel=RBF(0.5), standardize=True),
    "callable": lambda: rbf("exact", 2, kernel=np.dot).fit(X),
    "own_kernel": lambda: rbf("exact", kernel=Cauchy(0.5)).fit(X),
    "own_solver": lambda: rbf(Sines(), 2).partial_fit(X),
    "fourier": lambda: rbf(RandomFourier(10)).fit(X),
    "precomputed_nystrom": lambda: rbf(Nystrom(10), kernel="precomputed").fit(kernel_matrix(X, X)),
    "detector_default": lambda: NoveltyDetector(None, 0.2, random_state=0).fit(FRAME),
    "detector_t2": lambda: NoveltyDetector(rbf("exact"), 0.2, statistic="t2").fit(X),
    "detector_without_limit": lambda: NoveltyDetector(rbf("exact"), calibration_fraction=0).fit(X),
    "tuning_for_a_target": lambda: tune(rbf("exact"), X, [0.1, 0.3], y=X[:, 0]),
    "error_estimate": lambda: rbf(Nystrom(10)).fit(X).estimate_error(X),
    "comparison": lambda: compare(rbf("exact"), X, ["exact", Nystrom(10)]),
    "tuning": lambda: tune(rbf("exact"), np.c_[X[:, 0], X[:, 0] ** 2]),
}


def pickled_behaviour(name, thing):
    if name in ("comparison", "tuning", "tuning_for_a_target"):
        # Of the columns that every release has.
        frame = thing.to_frame().loc[:, : "cv_score" if name == "comparison" else None]
        return np.nan_to_num(frame.select_dtypes("number").to_numpy(float)).ravel()
    if name == "error_estimate":
        return np.append(thing.eigenvalue_error, thing.score_error)
    if name == "detector_without_limit":
        return thing.score_samples(X)
    if name == "chi2":
        return thing.transform(abs(X)).ravel()
    return behaviour(thing.fit(X) if name == "unfitted" else thing)


def behaviour(model):
    """Everything that a model computes, as one vector. It advances a streaming model."""
    new = np.cos(np.arange(5.0 * model.n_features_in_)).reshape(5, -1)
    if "é=1" in getattr(model, "feature_names_in_", ()):
        new = FRAME[:5].assign(b=np.nan, é=[1, -1, 1, None, -1])
    elif hasattr(model, "feature_names_in_"):
        new = pd.DataFrame(new, columns=FRAME.columns)
    if isinstance(model, NoveltyDetector):
        return model.decision_function(new)
    parts = [model.transform(new), model.eigenvalues_, model.explained_variance_ratio_]
    if model.report_.solver == "diffusion":
        return np.concatenate([np.ravel(part) for part in parts])
    if model.report_.solver not in ("nystrom", "fourier", "Sines"):
        parts.append(model.eigenvectors_)
    if hasattr(model, "partial_fit"):  # which a precomputed matrix lacks
        parts.append(model.reconstruction_error(new))
    if model.fit_inverse_transform:
        parts += [model.inverse_transform(parts[0]), model.denoise(new)]
    if model._model.stream:
        parts.append(model.set_params(keep_axes=False).partial_fit(new).transform(new))
    return np.concatenate([np.ravel(part) for part in parts])


def add_samples(folder):
    (folder / "pickles").mkdir(parents=True, exist_ok=True)
    files = [folder / f"{name}.kpca" for name in KINDS]
    files += [folder / "pickles" / f"{name}.pickle" for name in KINDS | ONLY_PICKLED]
    for file in files:
        if file.exists():
            continue
        made = (KINDS | ONLY_PICKLED)[file.stem]()
        made.save(file) if file.suffix == ".kpca" else file.write_bytes(pickle.dumps(made))
        np.savetxt(file.with_suffix(".txt"), pickled_behaviour(file.stem, made), "%.12g")


if __name__ == "__main__":
    from . import model_kinds  # so that pickles name this module, and not __main__

    model_kinds.add_samples(RELEASED / f"v{sys.argv[1]}")
