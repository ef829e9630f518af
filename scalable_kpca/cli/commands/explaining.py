"""What `kpca fit` says of the components: their loadings, importances and picture."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...analysis.figures import new_figure, save_picture
from ...analysis.scores import ScoresDisplay, sampled_scores
from ...data.arrays import Array
from ...data.rows import Rows
from ...data.sample import Sample
from ...data.weights import Weighing
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA, model_of, runner_for
from ...io.dataset import Dataset
from ...io.writing.scores import Destination
from ...io.writing.tables import write_tables
from ...kernels import Distance
from ...model.explaining.importances import check_differentiable, importances
from ...model.explaining.loadings import correlations
from ...parallel import costs
from ...storage.drafts import replacing
from ...storage.locations import locate
from ..printing import note

_SAMPLED_ROWS = 5000
_N_COMPONENTS = 5
_N_COLUMNS = 3
_WORTH_NAMING = 0.2


def check_explanations(args: Namespace) -> None:
    if args.color and not args.plot:
        raise InputError("--color colours the picture that --plot FILE draws. Pass both.")
    for flag, name in (("--loadings", args.loadings), ("--importances", args.importances)):
        if name and Destination.checked(name).kind not in ("csv", "parquet"):
            raise InputError(f"{flag} writes a table with names. End it in .csv or .parquet.")
    if args.importances and args.distance:
        check_differentiable(Distance(args.distance))


def _write_measure(measure: Any, name: str, estimator: KernelPCA, dataset: Dataset) -> Array:
    """One with a row for each column and a column for each component, over all the rows."""
    runner = runner_for(estimator)
    scoring = model_of(estimator).scoring.scores_alone()
    rows = Weighing.of(dataset.weights(runner), runner).applied_to(dataset.on(runner), runner)
    values = measure(scoring, rows, runner)
    table = pa.table(
        [dataset.names, *values.T.copy()], ["column", *estimator.get_feature_names_out()]
    )
    with replacing(locate(name)) as draft:
        write_tables(draft, [table], as_csv=name.lower().endswith(".csv"))
    return values


def write_importances(args: Namespace, estimator: KernelPCA, dataset: Dataset) -> pd.DataFrame:
    values = _write_measure(importances, args.importances, estimator, dataset)
    return pd.DataFrame(values, dataset.names)


def loadings_of(args: Namespace, estimator: KernelPCA, dataset: Dataset, sample: Sample) -> Array:
    """Of all rows if they are to be written, and otherwise of those that the fit has sampled."""
    if args.loadings:
        return _write_measure(correlations, args.loadings, estimator, dataset)
    runner = runner_for(estimator).on_driver()
    scoring = model_of(estimator).scoring.scores_alone()
    count = min(_SAMPLED_ROWS, int(costs.POOL_BYTES / dataset.rows.row_bytes) + 200)
    # The fit has added each row's number to a precomputed matrix, as one more column.
    sampled = sample.first(count)[:, : len(dataset.names)]
    return correlations(scoring, Rows.in_memory(sampled, runner), runner)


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


def draw_scores(args: Namespace, estimator: KernelPCA, dataset: Dataset, shares: Any) -> None:
    rows = dataset.on(runner := runner_for(estimator))
    shown, scores = sampled_scores(model_of(estimator).scoring, rows, runner)
    color = None
    for name in dataset.roles.color:
        if name in dataset.names:
            note(f"{name} colours the picture and is also a feature. If it is a label, --keep it.")
        color = dataset.series_at(name, shown, runner)
    display = ScoresDisplay(scores, estimator.explained_variance_ratio_, color, rows.n_rows, shares)
    display.plot(figure=(figure := new_figure(display.figure_size, in_pyplot=False)))
    save_picture(figure, locate(args.plot))
