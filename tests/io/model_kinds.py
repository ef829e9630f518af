"""One small fitted model of each kind that a file can hold.

After a change of format, add its files: `python -m tests.io.model_kinds VERSION`.
Never replace those of a released version.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from scalable_kpca import NoveltyDetector, load
from scalable_kpca.cli import main
from scalable_kpca.kernels import RBF, Matern, Tanimoto
from scalable_kpca.solvers import Nystrom, RandomFourier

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
    "encoded": encoded,
    "detector": lambda: NoveltyDetector(rbf(Nystrom(10)), 0.2, random_state=0).fit(X),
}


def behaviour(model):
    """Everything that a model computes, as one vector. It advances a streaming model."""
    new = np.cos(np.arange(5.0 * model.n_features_in_)).reshape(5, -1)
    if getattr(model, "encoding_", None):
        new = FRAME[:5].assign(b=np.nan, é=[1, -1, 1, None, -1])
    elif hasattr(model, "feature_names_in_"):
        new = pd.DataFrame(new, columns=FRAME.columns)
    if isinstance(model, NoveltyDetector):
        return np.append(model.decision_function(new), model.contributions(new))
    parts = [model.transform(new), model.eigenvalues_, model.explained_variance_ratio_]
    if model.report_.solver not in ("nystrom", "fourier"):
        parts.append(model.eigenvectors_)
    if model.kernel != "precomputed":
        parts.append(model.reconstruction_error(new))
    if model.fit_inverse_transform:
        parts += [model.inverse_transform(parts[0]), model.denoise(new)]
    if model._model.stream:
        parts.append(model.partial_fit(new).transform(new))
    return np.concatenate([np.ravel(part) for part in parts])


if __name__ == "__main__":
    (folder := RELEASED / f"v{sys.argv[1]}").mkdir(exist_ok=True)
    for name, fit in KINDS.items():
        if (folder / f"{name}.kpca").exists():
            continue
        (model := fit()).save(folder / f"{name}.kpca")
        np.savetxt(folder / f"{name}.txt", behaviour(model), "%.12g")
