"""What `kpca fit` says of the components: their columns, their loadings and their picture."""

from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from ..analysis.figures import new_figure, save_picture
from ..analysis.scores import SIZE, ScoresDisplay, sampled_scores
from ..data.arrays import Array
from ..data.rows import Rows
from ..data.sample import Sample
from ..data.weights import Weighing
from ..errors import InputError
from ..estimators.kernel_pca import KernelPCA, model_of, runner_for
from ..io.dataset import Dataset
from ..io.scores import Destination
from ..io.tables.writing import write_tables
from ..model.loadings import correlations
from ..parallel import costs
from ..storage.atomic import replacing
from ..storage.locations import locate
from .printing import note

_SAMPLED_ROWS = 5000
_N_COMPONENTS, _N_COLUMNS, _WORTH_NAMING = 5, 3, 0.2


def check_explanations(args: Namespace) -> None:
    if args.color and not args.plot:
        raise InputError("--color colours the picture that --plot FILE draws. Pass both.")
    if args.loadings and Destination.checked(args.loadings).kind not in ("csv", "parquet"):
        raise InputError("--loadings writes a table with names. End it in .csv or .parquet.")


def loadings_of(args: Namespace, estimator: KernelPCA, dataset: Dataset, sample: Sample) -> Array:
    """Of all rows if they are to be written, and otherwise of those that the fit has sampled."""
    runner, scoring = runner_for(estimator), model_of(estimator).projection.scores_alone()
    if not args.loadings:
        rows = Rows.in_memory(
            sample.first(min(_SAMPLED_ROWS, int(costs.POOL_BYTES / dataset.rows.row_bytes) + 200)),
            runner := runner.aside(),
        )
        return correlations(scoring, rows, runner)
    rows = Weighing.of(dataset.weights(runner), runner).applied_to(dataset.on(runner), runner)
    values = correlations(scoring, rows, runner)
    table = pa.table(
        [dataset.names, *values.T.copy()], ["column", *estimator.get_feature_names_out()]
    )
    with replacing(locate(args.loadings)) as draft:
        write_tables(draft, [table], as_csv=args.loadings.lower().endswith(".csv"))
    return values


def leading_columns(loadings: Array, names: list[str]) -> list[dict[str, float]]:
    """For each leading component, the columns that go most with it."""
    found = []
    for column in np.nan_to_num(loadings.T[:_N_COMPONENTS]):
        order = np.argsort(-abs(column), kind="stable")[:_N_COLUMNS]
        named = [
            place
            for rank, place in enumerate(order)
            if abs(column[place]) > (rank > 1) * _WORTH_NAMING
        ]
        found.append({names[place]: round(float(column[place]), 2) for place in named})
    return found


def in_words(columns: list[dict[str, float]], shares: Array) -> dict[str, Any]:
    lines = {}
    for number, (found, share) in enumerate(zip(columns, shares, strict=False), start=1):
        if named := ", ".join(f"{name} {value:+.2f}" for name, value in found.items()):
            lines[f"component {number} ({share:.1%})"] = f"correlates with {named}"
    return lines


def draw_scores(args: Namespace, estimator: KernelPCA, dataset: Dataset) -> None:
    rows = dataset.on(runner := runner_for(estimator))
    shown, scores = sampled_scores(model_of(estimator).scoring, rows, runner)
    color = None
    for name in dataset.roles.color:
        if name in dataset.names:
            note(f"{name} colours the picture and is also a feature. If it is a label, --keep it.")
        found = dataset.labels_at(name, np.sort(shown), runner).take(shown.argsort().argsort())
        color = found.to_pandas().rename(name).mask(lambda labels: labels.isin(["", "NA"]))
    figure = new_figure(SIZE, in_pyplot=False)
    display = ScoresDisplay(scores, estimator.explained_variance_ratio_, color, rows.n_rows)
    display.plot(figure=figure)
    save_picture(figure, locate(args.plot))
