"""Large fits with no setting but those shown, against `Nystroem(1000)` followed by `PCA`."""

from typing import NamedTuple

import numpy as np
from sklearn.kernel_approximation import Nystroem

from scalable_kpca import KernelPCA
from scalable_kpca.kernels import RBF
from scalable_kpca.solvers import Nystrom

from . import datasets
from .peers import their_approximate
from .publish import machine, publish, table
from .trial import measure
from .variance import variance_missed

PAGE = "performance.md"
_DEFAULT_TOL = 1e-3
_LOOSE_TOLS = 1e-1, 1e-2


class Case(NamedTuple):
    """A fit. Without recorded eigenvalues, an exact fit is made for them."""

    work: str
    data: str
    options: dict
    recorded: np.ndarray | None = None
    with_ladder: bool = False


CASES = [
    Case("Fashion-MNIST", "fashion", {}, datasets.FASHION_EIGENVALUES, with_ladder=True),
    Case("GPT-2", "gpt2", {}, datasets.GPT2_EIGENVALUES[:10], with_ladder=True),
    Case('GPT-2, `kernel="cosine"`', "gpt2", {"kernel": "cosine"}),
    Case(
        'GPT-2, `kernel="poly"`, degree 2',
        "gpt2",
        {"kernel": "poly", "degree": 2},
        datasets.GPT2_QUADRATIC_EIGENVALUES,
    ),
    Case("GPT-2, 50 components", "gpt2", {"n_components": 50}, datasets.GPT2_EIGENVALUES),
    Case("flights, `n_components=0.9`", "flights", {"n_components": 0.9}),
    Case(
        "20,000 x 16, 200 components, `variance_tol=1e-2`",
        "clusters",
        {"n_components": 200, "variance_tol": 1e-2},
    ),
]


def _rows(name, quick):
    if quick:
        return datasets.mixture(1600, 16)
    if name == "fashion":
        return datasets.fashion().astype(np.float32)
    if name == "gpt2":
        return datasets.token_embeddings("GPT-2")
    return datasets.flights() if name == "flights" else datasets.mixture(20_000, 16)


def _ours(case, **changes):
    return KernelPCA(**{"n_components": 10, "kernel": "rbf"} | case.options | changes)


def _truth(case, X, count, quick):
    if case.options.get("kernel") == "cosine":
        units = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
        return np.linalg.eigvalsh(np.cov(units.T, bias=True) * len(X))[::-1][:count]
    if case.recorded is not None and not quick:
        return case.recorded
    # An exact fit of this many components of all the flights would take ten minutes.
    solver = Nystrom(3000) if case.data == "flights" and not quick else "block_lanczos"
    exact = _ours(case, n_components=count, solver=solver, tol=1e-4, variance_tol=None)
    return exact.set_params(random_state=99).fit(X).eigenvalues_


def _largest_error(result, truth):
    """The worst of the seeds, over the components that both have."""
    return max(
        abs(values[: len(truth)] / truth[: len(values)] - 1).max() for values in result.eigenvalues
    )


def _ladder_row(case, path, truth, seeds, default, peer):
    """The time at looser tolerances, and at the error that the peer reaches."""
    cells = [case.work]
    for tol in _LOOSE_TOLS:
        loose = measure(_ours(case, tol=tol), path, seeds, warm_rows=None)
        if (error := _largest_error(loose, truth)) > tol:
            raise SystemExit(f"Wrong answer: {case.work} has an error of {error} at tol={tol}.")
        cells.append(f"{loose.seconds:.2g} s, error {error:.0e}")
    cells.append(f"{default.seconds:.2g} s, error {_largest_error(default, truth):.0e}")
    their_error = peer.error(truth)
    matching = measure(_ours(case, tol=their_error), path, seeds, warm_rows=None)
    cells.append(
        f"{matching.seconds:.2g} s, error {_largest_error(matching, truth):.0e}; "
        f"the peer takes {peer.seconds:.2g} s for {their_error:.0e}"
    )
    return cells


def run(folder, options):
    quick = options.quick
    rows = []
    ladder_rows = []
    for case in CASES:
        X = _rows(case.data, quick)
        np.save(path := folder / "rows.npy", X)
        seeds = range(1 if quick or case.options.get("n_components") == 50 else 3)
        mine = measure(_ours(case), path, seeds, warm_rows=min(len(X), 20_000))
        kernel = {key: case.options[key] for key in ("kernel", "degree") if key in case.options}
        features = Nystroem(n_components=300 if quick else 1000, **kernel)
        pipeline = their_approximate(features, case.options.get("n_components", 10))
        their_seeds = seeds[:1] if case.data == "flights" else seeds
        peer = measure(pipeline["covariance_eigh"], path, their_seeds)

        truth = _truth(case, X, len(mine.eigenvalues[0]), quick)
        errors = [_largest_error(each, truth) for each in (mine, peer)]
        remark = ""
        if "variance_tol" in case.options:
            errors = [variance_missed(X, RBF(), each.scores, truth) for each in (mine, peer)]
            remark = " of the variance"
        if errors[0] > case.options.get("variance_tol", _DEFAULT_TOL):
            raise SystemExit(f"Wrong answer: {case.work}, with an error of {errors[0]}.")
        speed_up = f"{peer.seconds / mine.seconds:.2g}x"
        # The untimed fit of fewer rows is exact, so the peak memory would be its own.
        times = [f"{each.seconds:.3g} s" for each in (mine, peer)]
        rows.append([case.work, *times, speed_up, f"{errors[0]:.0e} / {errors[1]:.0e}{remark}"])
        if not quick:
            print(*rows[-1], sep=" | ", flush=True)
        if case.with_ladder:
            ladder_rows.append(_ladder_row(case, path, truth, seeds, mine, peer))

    header = ["work", "scalable_kpca", "scikit-learn", "speed-up", "error: ours / theirs"]
    publish(PAGE, "large", f"{table(header, rows)}\n\n{machine()}", quick=quick)
    header = ["data", "`tol=1e-1`", "`tol=1e-2`", "default", "`tol` at the peer's own error"]
    publish(PAGE, "loose", table(header, ladder_rows), quick=quick)
    return "the eigenvalues of every fit, against an exact fit's"
