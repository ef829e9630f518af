import dask.array as da
import numpy as np
import pytest

from scalable_kpca.data.inputs import as_rows
from scalable_kpca.data.moments import column_moments
from scalable_kpca.data.sample import Sample
from scalable_kpca.parallel.runner import Runner

from ..reference import assert_close, gaussian

X = gaussian(30_000, 4) + np.arange(30_000)[:, None] / 1000
layouts = pytest.mark.parametrize("data", [X, da.from_array(X, ((7, 0, 20_000, 9993), 3))])


@layouts
def test_column_statistics_over_many_blocks(data):
    runner = Runner(2, "1MB")
    rows = as_rows(data, runner)
    assert len(rows.blocks(runner, rows.read_ns)) > 10
    columns = column_moments(rows, runner)
    assert_close(columns.mean, X.mean(axis=0), 1e-13)
    assert_close(columns.variance, X.var(axis=0), 1e-12)


@layouts
def test_rows_are_found_by_number_after_others_are_dropped(data):
    runner = Runner(2, "1MB")
    dropped = np.array([0, 6, 7, 8, 20_006, 29_999])
    rows = as_rows(data, runner).without(dropped)
    kept = np.delete(X, dropped, axis=0)
    sample = Sample(rows, runner, seed=0)
    assert (sample.first(500) == kept[sample.indices[:500]]).all()
    assert (rows.gather(runner) == kept).all()
