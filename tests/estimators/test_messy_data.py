"""One claim, over solver x kernel x dtype x container x mess: the error is within three times what
was reported, or a warning was given.

Rows are copies of a few hundred, so the dense reference serves any size. For a long run at sizes
above every sampling cap: `python -m tests.estimators.test_messy_data FIRST_SEED LAST_SEED`.
"""

import sys
import warnings
from collections import Counter, defaultdict

import dask.array as da
import numpy as np
import pandas as pd
from scipy import linalg, sparse

from scalable_kpca import KernelPCA, KernelPCAWarning
from scalable_kpca.errors import KernelOverflowError, RoundingError
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import kernel_matrix, weighted_spectrum

MESSES = ["outlier", "cluster", "offset", "units", "fill", "sorted", "constant", "heavy tails"]
CONTAINERS = {
    "array": np.asarray,
    "sparse": sparse.csr_array,
    "frame": pd.DataFrame,
    "dask": lambda X: da.from_array(X, (len(X) // 3 + 1, -1)),
}


def messy(rng, messes, n_rows):
    """The distinct rows, and for each row of the data which of them it is."""
    n_distinct = min(n_rows, 500)
    width = rng.integers(3, 9)
    X = rng.standard_normal((n_distinct, width)) * np.linspace(1.3, 0.7, width)
    if "heavy tails" in messes:
        X /= np.sqrt(rng.chisquare(3, (n_distinct, 1)) / 3)
    if "outlier" in messes:
        X[0] *= 10 ** rng.uniform(1, 3)
    if "cluster" in messes:
        # The cluster is so far from a tight bulk that it carries a component.
        X[1:13] = X[1:13] * 0.1 + 300
        X *= 0.01
    if "units" in messes:
        X *= 10 ** rng.uniform(-3, 3, width)
    if "offset" in messes:
        X[:, 0] += 10 ** rng.uniform(2, 9)
    if "fill" in messes:
        X[13, 1] = rng.choice([-9999, 1e20, 9.97e36])
    if "constant" in messes:
        X[:, -1] = 7.3
    which = np.r_[np.arange(n_distinct), rng.integers(14, n_distinct, n_rows - n_distinct)]
    if "sorted" in messes:
        return X, which[np.argsort(X[which, 0])]
    return X, rng.permutation(which)


def reference(X, counts, kernel, gamma):
    """The spectrum, and the size below which this reference is itself rounding error."""
    if kernel != "linear":
        K = kernel_matrix(X, X, kernel, gamma)
        values = weighted_spectrum(K, counts)
        return values, 1e-14 * (values[0] + counts @ abs(K.diagonal()))
    centred = X.astype(np.longdouble) - np.median(X, axis=0)
    centred = ((centred - counts @ centred / counts.sum()) * np.sqrt(counts)[:, None]).astype(float)
    triangle = linalg.qr(centred, mode="r", pivoting=True)[0][: X.shape[1]]
    singular_values = linalg.svd(triangle.T, compute_uv=False, lapack_driver="gesvd")
    return np.pad(singular_values**2, (0, 9)), 0


def one_of(rng, choices):
    """Unlike `rng.choice`, this leaves the type of each choice as it is."""
    return choices[rng.integers(len(choices))]


def outcome(seed, large=False):
    rng = np.random.default_rng([seed, large])
    kernel = rng.choice(
        ["rbf", "rbf", "laplacian", "matern", "linear", "poly", "sigmoid", "cosine"]
    )
    solvers = ["auto", Nystrom(int(rng.choice([60, 200])))]
    if not large:
        solvers += ["exact", "lanczos", "block_lanczos"]
    if kernel in ("rbf", "laplacian", "matern"):
        solvers.append(RandomFourier(300))
    solver = one_of(rng, solvers)
    container = rng.choice(list(CONTAINERS))
    dtype = rng.choice(["float32", "float64"])
    tol = one_of(rng, [None, None, 1e-2, 1e-4])
    messes = rng.choice(MESSES, rng.integers(1, 4), replace=False).tolist()
    n_rows = int(rng.choice([110_000, 250_000] if large else [300, 900, 1700]))
    X, which = messy(rng, messes, 900 if solver == "exact" else n_rows)
    X = X.astype(dtype)
    gamma = one_of(rng, [1 / X.shape[1], "median"])
    # The limit keeps `auto` from turning to an exact fit of so many rows.
    options = {
        "tol": tol if isinstance(solver, str) else None,
        "memory_limit": "80MB" if large else None,
    }
    fitted = KernelPCA(
        int(rng.integers(1, 7)),
        kernel=str(kernel),
        gamma=gamma,
        solver=solver,
        random_state=seed,
        **options,
    )
    name = f"{seed}: {fitted!r} {len(which)} rows {dtype} {container} {messes}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fitted.fit(CONTAINERS[container](X[which]))
        except (KernelOverflowError, RoundingError):
            return "refused", name
        reported = fitted.report_.estimated_error
    truth, noise = reference(X.astype(float), np.bincount(which), kernel, fitted.gamma_)
    found = fitted.eigenvalues_
    truth = np.maximum(truth[: fitted.n_components_], 0)
    # No claim is made below the output's own rounding, or below ten digits.
    slack = noise + 2 * np.finfo(dtype).eps * truth + 1e-10 * truth
    excess = (abs(found - truth) - slack) / np.maximum(truth, 1e-300)
    # As in scikit-learn, a component of a distance kernel below 1e-12 of the first counts as zero.
    excess[(found == 0) & (truth <= (1e-28 if kernel == "linear" else 1e-12) * truth[0])] = 0
    name += f": off by {excess.max():.1e}, reported {reported:.1e}"
    if excess.max() <= 3 * reported:
        return "right", name
    if any(issubclass(each.category, KernelPCAWarning) for each in caught):
        return "warned", name
    return "wrong", name


def test_the_error_is_what_was_reported_and_few_fits_are_refused_or_warned_of():
    cases = defaultdict(list)
    for verdict, name in map(outcome, range(60)):
        cases[verdict].append(name)
    assert not cases["wrong"]
    assert len(cases["warned"]) <= 1
    # A huge offset makes these two kernels constant to the last digit. No other has an excuse.
    assert len(cases["refused"]) <= 7
    assert all("'cosine'" in name or "'sigmoid'" in name for name in cases["refused"])


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        verdict, name = outcome(seed, large="small" not in sys.argv)
        counts[verdict] += 1
        if verdict == "wrong":
            print(" ".join(name.split()), flush=True)
    print(dict(counts))
