"""`kpca transform`."""

from typing import Any

from ...data.names import counted
from ...estimators.kernel_pca import KernelPCA
from ...estimators.loading import load
from ...estimators.novelty import NoveltyDetector
from ...io.dataset import Dataset
from ...storage.redaction import without_secrets
from ..invocation import Invocation
from ..printing import outputs_line
from .estimators import inner


def written(invocation: Invocation, dataset: Dataset) -> dict[str, Any]:
    return {
        "output": without_secrets(invocation.args.output),
        "n_samples": dataset.rows.n_rows,
        "dropped_rows": dataset.n_dropped,
    }


def loaded(invocation: Invocation) -> KernelPCA | NoveltyDetector:
    """The command's model, set to run as the flags say."""
    fitted = load(invocation.args.model)
    inner(fitted).set_params(**invocation.options)
    return fitted


def run_transform(invocation: Invocation) -> dict[str, Any] | str:
    assert invocation.writer
    estimator = inner(loaded(invocation))
    dataset = invocation.read(invocation.args.data, estimator)
    invocation.writer.write_scores(estimator, dataset)
    if not invocation.args.json:
        rows = counted(dataset.rows.n_rows, "row")
        components = counted(estimator.n_components_, "component")
        return f"Placed {rows} on {components}.\n{outputs_line(invocation.args)}"
    return written(invocation, dataset) | {"n_components": estimator.n_components_}
