"""What `kpca fit` says of the components: their loadings, importances and picture."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...analysis.figures import new_figure, save_picture
from ...analysis.scores import display_of, sampled_scores
from ...data.arrays import Array
from ...data.names import counted
from ...data.rows import Rows
from ...data.sample import Sample
from ...data.weights import Weighing
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...estimators.parameters import runner_for
from ...estimators.state import model_of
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
from .findings import STRONG_CORRELATION

# Loadings that are only printed come from a sample of rows. Wide rows make it smaller.
_MOST_SAMPLED_ROWS = 5000
_LEAST_SAMPLED_ROWS = 200

_MOST_DESCRIBED_COMPONENTS = 10
_MOST_NAMED_COLUMNS = 3
# So many columns are named if they correlate at all. A further one needs a strong correlation.
_N_ALWAYS_NAMED = 2


def check_explanations(args: Namespace) -> None:
    if args.color and not args.plot:
        raise InputError("--color colours the picture that --plot FILE draws. Pass both.")
    if args.plot_components and not (args.plot and len(args.plot_components) == 2):
        raise InputError("--plot-components names the two components that --plot FILE draws.")
    for flag, name in (("--loadings", args.loadings), ("--importances", args.importances)):
        if name and Destination.checked(name).kind not in ("csv", "parquet"):
            raise InputError(f"{flag} writes a table with names. End it in .csv or .parquet.")
    if args.importances and args.distance:
        check_differentiable(Distance(args.distance))


def _write_measure(measure: Any, name: str, estimator: KernelPCA, dataset: Dataset) -> Array:
    """Write and return a measure of all the data, with a value for each column and component."""
    runner = runner_for(estimator)
    scoring = model_of(estimator).scoring.scores_alone()
    weighing = Weighing.of(dataset.weights(runner), runner)
    rows = weighing.applied_to(dataset.on(runner), runner)
    values = measure(scoring, rows, runner)

    header = ["column", *estimator.get_feature_names_out()]
    table = pa.table([dataset.names, *values.T.copy()], header)
    with replacing(locate(name)) as draft:
        write_tables(draft, [table], as_csv=name.lower().endswith(".csv"))
    return values


def write_importances(args: Namespace, estimator: KernelPCA, dataset: Dataset) -> pd.DataFrame:
    values = _write_measure(importances, args.importances, estimator, dataset)
    return pd.DataFrame(values, dataset.names)


def loadings_of(args: Namespace, estimator: KernelPCA, dataset: Dataset, sample: Sample) -> Array:
    """The loadings: from all rows if they are to be written, and else from the fit's sample."""
    if args.loadings:
        return _write_measure(correlations, args.loadings, estimator, dataset)
    runner = runner_for(estimator).on_driver()
    scoring = model_of(estimator).scoring.scores_alone()
    n_affordable = int(costs.POOL_BYTES / dataset.rows.row_bytes)
    count = min(_MOST_SAMPLED_ROWS, _LEAST_SAMPLED_ROWS + n_affordable)
    # The fit has added each row's number to a precomputed matrix, as one more column.
    sampled = sample.first(count)[:, : len(dataset.names)]
    return correlations(scoring, Rows.in_memory(sampled, runner), runner)


def leading_columns(loadings: Array, names: list[str]) -> list[dict[str, float]]:
    """For each leading component, the columns that go most with it."""
    found = []
    for component in np.nan_to_num(loadings.T[:_MOST_DESCRIBED_COMPONENTS]):
        strongest = np.argsort(-abs(component), kind="stable")[:_MOST_NAMED_COLUMNS]
        named = {}
        for rank, place in enumerate(strongest):
            least = 0 if rank < _N_ALWAYS_NAMED else STRONG_CORRELATION
            if abs(component[place]) > least:
                named[names[place]] = round(float(component[place]), 2)
        found.append(named)
    return found


def draw_scores(args: Namespace, estimator: KernelPCA, dataset: Dataset, shares: Any) -> None:
    runner = runner_for(estimator)
    rows = dataset.on(runner)
    shown, scores = sampled_scores(model_of(estimator).scoring, rows, runner)
    color = None
    for name in dataset.roles.color:
        if name in dataset.names:
            note(f"{name} colours the picture and is also a feature. If it is a label, --keep it.")
        color = dataset.series_at(name, shown, runner)

    components = None
    if args.plot_components:
        first, second = args.plot_components
        if max(first, second) > estimator.n_components_:
            raise InputError(
                f"The model has {counted(estimator.n_components_, 'component')}, so "
                f"--plot-components cannot be {first},{second}. Lower it, or raise -k."
            )
        components = first - 1, second - 1

    display = display_of(estimator, scores, color, rows.n_rows, shares)
    figure = new_figure(display.figure_size, in_pyplot=False)
    display.plot(figure=figure, components=components)
    save_picture(figure, locate(args.plot))
