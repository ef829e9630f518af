"""What `kpca fit` and `kpca update` print: what was found, and how exact that is."""

from ...analysis.comparing.comparison import kernel_in_words
from ...data.names import counted, listed
from ...estimators.kernel_pca import KernelPCA
from ...estimators.state import model_of
from ..printing import aligned

# A column that correlates less than this with a component says little of what that means.
STRONG_CORRELATION = 0.2


def _is_walk(estimator: KernelPCA) -> bool:
    """Shares of the variance mean little for the diffusion kernel, since all are nearly equal."""
    return model_of(estimator).projection.kernel.base.is_learned


def headline(estimator: KernelPCA) -> str:
    base = model_of(estimator).projection.kernel.base
    kernel = kernel_in_words(base)
    data = counted(estimator.n_samples_, "row")
    if base.has_coordinates:
        data += f" and {counted(estimator.n_features_in_, 'column')}"
    found = f"Found {counted(estimator.n_components_, 'component')} of {data}"
    if _is_walk(estimator):
        return f"{found} ({kernel}, {counted(estimator.report_.rank, 'landmark')})."
    share = estimator.explained_variance_ratio_.sum()
    return f"{found}, with {share:.1%} of the variance ({kernel})."


def _correlations(columns: dict[str, float]) -> str:
    strong = [
        f"{listed([name])} {value:+.2f}"
        for name, value in columns.items()
        if abs(value) > STRONG_CORRELATION
    ]
    return ", ".join(strong) or "no single column"


def _columns_header(estimator: KernelPCA) -> str:
    """The columns of a precomputed matrix are its rows again."""
    kernel = model_of(estimator).projection.kernel.base
    if kernel.has_coordinates:
        return "correlates with"
    return f"correlates with the {'distance' if kernel.distance_name else 'likeness'} to"


def component_table(estimator: KernelPCA, leading_columns: list[dict[str, float]]) -> list[str]:
    """A line for each component that has `leading_columns`, and one for all the others."""
    shares = estimator.explained_variance_ratio_
    names = estimator.get_feature_names_out()
    is_walk = _is_walk(estimator)
    size_header = "eigenvalue" if is_walk else "share"
    table = [["component", "in files", size_header, _columns_header(estimator)]]
    for place, columns in enumerate(leading_columns):
        size = f"{estimator.explained_variance_[place]:.5f}" if is_walk else f"{shares[place]:.1%}"
        table.append([str(place + 1), names[place], size, _correlations(columns)])
    others = shares[len(leading_columns) :]
    if len(others):
        table.append([f"{len(others):,} more", "", "" if is_walk else f"{others.sum():.1%}", ""])
    return aligned(table, right=("component", size_header))


def accuracy_line(estimator: KernelPCA) -> str:
    report = estimator.report_
    errors = {"the eigenvalues": report.estimated_error, "the scores": report.score_error}
    if estimator.variance_tol is not None:
        errors = {"the variance": report.variance_error} | errors
    known = [f"{error:.1g} in {name}" for name, error in errors.items() if error is not None]
    if not known:
        return f"The error of the {report.solver} solver is unknown here, and may be large."
    missed = "" if report.converged else ", which is more than was asked for"
    return f"Estimated relative error of the {report.solver} solver: {', '.join(known)}{missed}."
