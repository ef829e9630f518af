"""An exact fit of a million rows."""

import numpy as np

from scalable_kpca import KernelPCA

from . import datasets
from .publish import publish
from .trial import measure


def run(folder, options):
    X = datasets.mixture(3000 if options.quick else 1_000_000, 9, np.float32)
    np.save(path := folder / "X.npy", X)
    exact = KernelPCA(10, kernel="rbf", solver="block_lanczos", tol=1e-5, memory_limit="1800MB")
    result = measure(exact, path, [0], warm_rows=min(len(X), 12_000))
    other = KernelPCA(10, kernel="rbf", tol=1e-6, random_state=1).fit(X.astype(float))
    if (gap := result.error(other.eigenvalues_)) > 1e-5:
        raise SystemExit(f"Wrong answer: the exact fit is off by {gap:.1e}.")
    text = (
        f"It took {result.seconds:.0f} s and {result.peak / 1e6:,.0f} MB. "
        f"Its eigenvalues are within {gap:.0e} of a float64 "
        f"`{other.report_.solver}` fit at `tol=1e-6`, which took {other.report_.seconds:.2g} s."
    )
    publish("performance.md", "million", text, quick=options.quick)
    return "the exact eigenvalues, against a tight approximate fit"
