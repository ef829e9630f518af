"""`kpca update` and `kpca export`."""

from argparse import Namespace
from typing import Any

from ...data.moments import column_moments
from ...data.names import counted, listed
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...estimators.loading import load
from ...estimators.novelty import NoveltyDetector
from ...estimators.state import keep_encoding, model_of
from ...model.encoding import Encoding
from ...storage.drafts import check_writable, replacing
from ...storage.locations import locate
from ..invocation import Invocation
from ..printing import outputs_line
from .applying import loaded
from .estimators import inner
from .fit import in_words, summary
from .monitoring import calibrated


def _weight_column(args: Namespace, estimator: KernelPCA) -> str | None:
    if args.weight_column or args.no_weights:
        return args.weight_column
    model = model_of(estimator)
    remembered = Encoding.of(model.encoding).weight_column
    if remembered is None and model.mean_weight != 1:
        raise InputError(
            "The model was fitted with weights, but does not name their column. Name it with "
            "--weight-column, or count each new row once with --no-weights."
        )
    return remembered


def _keep_gammas(estimator: KernelPCA) -> None:
    """Put the numbers that the fit found in the place of the rules that gave them."""
    if isinstance(estimator.kernel, str):
        estimator.set_params(gamma=estimator.gamma_)
        return
    used = model_of(estimator).projection.kernel.base
    for leaf, fitted in zip(estimator.kernel.leaf_kernels(), used.leaf_kernels(), strict=True):
        if hasattr(leaf, "gamma"):
            leaf.gamma = fitted.gamma
    estimator.set_params(gamma=None)


def run_update(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    fitted = loaded(invocation)
    estimator = inner(fitted)
    if not hasattr(estimator, "partial_fit"):
        raise InputError("A model of a precomputed matrix cannot be updated. Fit it again.")
    if model_of(estimator).projection.kernel.base.is_learned:
        raise InputError(
            "The diffusion kernel is learned from all the rows, so its model cannot be updated. "
            "Fit it again, or place the new rows with kpca transform."
        )
    if not args.calibrate and (
        isinstance(fitted, NoveltyDetector) or args.false_alarm_rate or args.statistic
    ):
        raise InputError(
            "An alarm limit holds only for the model that it was set on. Pass --calibrate FILE, "
            "with normal rows that the model has never been fitted on."
        )

    if args.keep_gamma:
        _keep_gammas(estimator)
    dataset = invocation.read(args.data, estimator, weight_column=_weight_column(args, estimator))
    weights = dataset.weights(invocation.runner) or 1

    earlier = model_of(estimator).columns
    # --new-axes is for this update alone, so the model's setting is put back afterwards.
    keep_axes = estimator.keep_axes
    if args.new_axes:
        estimator.set_params(keep_axes=False)
    estimator.partial_fit(dataset.on(invocation.runner), sample_weight=weights)
    estimator.set_params(keep_axes=keep_axes)

    if args.weight_column and estimator.encoding_:
        keep_encoding(estimator, estimator.encoding_ | {"weight_column": dataset.roles.weight[0]})
    if args.calibrate:
        batch = column_moments(dataset.on(invocation.runner), invocation.runner)
        fitted = calibrated(invocation, fitted, args.calibrate, parts=[earlier, batch])
    fitted.save(args.output)
    if not args.json:
        added = f"Added {counted(dataset.rows.n_rows, 'row')}."
        return f"{added} {in_words(args, fitted, table=[])}"
    return summary(fitted) | {"dropped_rows": dataset.n_dropped}


def run_export(invocation: Invocation) -> dict[str, Any] | str:
    path = locate(invocation.args.output)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"-o names the ONNX file. End {path} in .onnx.")
    check_writable(path)

    exported = load(invocation.args.model).to_onnx()
    with replacing(path) as draft:
        draft.write_bytes(exported.SerializeToString())
    inputs = [each.name for each in exported.graph.input]
    outputs = [each.name for each in exported.graph.output]
    if not invocation.args.json:
        graph = f"The ONNX graph takes {listed(inputs)}, and gives {listed(outputs)}."
        return f"{graph}\n{outputs_line(invocation.args)}"
    return {"output": str(path), "inputs": inputs, "outputs": outputs}
