"""Data frames beside X: a target or weights with an index of their own, and the output."""

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from scalable_kpca import InputError, ScoresDisplay, compare, tune

from ..reference import assert_close, gaussian
from ..table import rbf

NAMES = [f"row {number}" for number in range(60)]
USES = {
    "fit": lambda X, values: rbf("exact").fit(X, sample_weight=values),
    "fit_transform": lambda X, values: rbf("exact").fit_transform(X, sample_weight=values),
    "partial_fit": lambda X, values: rbf("exact").fit(X).partial_fit(X, sample_weight=values),
    "loadings": lambda X, values: rbf("exact").fit(X).loadings(X, values),
    "importances": lambda X, values: rbf("exact").fit(X).importances(X, values),
    "score": lambda X, values: rbf("exact").fit(X).score(X, sample_weight=values),
    "estimate_error": lambda X, values: (
        rbf("exact").fit(X, sample_weight=values.to_numpy()).estimate_error(X, sample_weight=values)
    ),
    "tune": lambda X, values: tune(rbf("exact"), X, [0.1], y=values),
    "tune, with a frame": lambda X, values: tune(rbf("exact"), X, [0.1], y=values.to_frame()),
    "compare": lambda X, values: compare(rbf("exact"), X, ["exact"], y=values),
    "color": lambda X, values: plt.close(
        ScoresDisplay.from_estimator(rbf("exact").fit(X), X, color=values).figure_
    ),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("index", [None, NAMES], ids=["numbers", "names"])
def test_the_same_labels_in_another_order_are_refused(use, index):
    X = pd.DataFrame(gaussian(60), index)
    shuffled = np.exp(X[0]).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match=r"\.loc\[X\.index\].*\.to_numpy\(\)"):
        USES[use](X, shuffled)
    USES[use](X, shuffled.loc[X.index])


def test_other_labels_are_matched_by_position():
    X = pd.DataFrame(gaussian(60), NAMES)
    weights = np.exp(X[0].to_numpy())
    expected = USES["fit"](X, weights).eigenvalues_
    assert_close(USES["fit"](X, pd.Series(weights)).eigenvalues_, expected, 0)


@pytest.mark.parametrize("solver", ["exact", "nystrom"])
@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_dask_input_gives_the_frame_that_set_output_asks_for(kind, solver, X):
    estimator = rbf(solver).set_output(transform=kind)
    expected = rbf(solver).fit_transform(X)
    for data in (da.from_array(X, 70), dd.from_pandas(pd.DataFrame(X), npartitions=3)):
        for frame in (estimator.fit_transform(data), estimator.transform(data)):
            assert type(frame).__module__.startswith(kind)
            assert_close(frame.to_numpy(), expected, 1e-8)
