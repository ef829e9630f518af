"""Containers whose stored numbers are not simply the rows."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from scipy import sparse

from scalable_kpca import InputError, NoveltyDetector, compare, load, tune
from scalable_kpca.errors import NotFiniteError
from scalable_kpca.kernels import RBF
from scalable_kpca.solvers import Nystrom

from ..reference import Naive, assert_close, gaussian
from ..table import rbf


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dask"])
def test_duplicate_sparse_entries_add_up(form, X):
    values = np.repeat(X / 2, 2, axis=1).ravel()
    columns = np.tile([0, 0, 1, 1, 2, 2], len(X))
    starts = 6 * np.arange(len(X) + 1)
    halves = sparse.csr_matrix((values, columns, starts))
    if form == "dask":
        data = da.from_array(halves, (70, 3), asarray=False)
    else:
        data = halves.asformat(form)
    fitted = rbf("exact", gamma="scale").fit(data)
    assert_close(fitted.eigenvalues_, Naive(X, 4, gamma=1 / X.var(axis=0).sum()).values, 1e-10)
    assert halves.nnz == 2 * X.size


def test_masked_values_are_missing(X):
    masked = np.ma.masked_array(X.copy())
    fitted = rbf("exact").fit(masked)
    masked[17, 2] = np.ma.masked
    for use in (fitted.fit, fitted.transform, fitted.reconstruction_error):
        with pytest.raises(NotFiniteError, match="row 17, column 2"):
            use(masked)
    with pytest.raises(NotFiniteError, match="row 17, column 2"):
        fitted.fit(da.from_array(masked, 50))
    assert_close(fitted.eigenvalues_, Naive(X, 4).values, 1e-10)


@pytest.mark.parametrize("store", ["hdf5", "zarr"])
@pytest.mark.slow
def test_stored_arrays_are_read_in_blocks(store, tmp_path):
    X = gaussian(100_000, 60)
    fitted = rbf(Nystrom(20), 2, memory_limit="30MB")
    expected = fitted.fit_transform(X)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        if store == "hdf5":
            stored = file.create_dataset("X", data=X)
        else:
            stored = zarr.create_array(
                tmp_path / "X.zarr", shape=X.shape, dtype=float, chunks=(2000, 60)
            )
            stored[:] = X
        tracemalloc.start()
        try:
            scores = fitted.fit_transform(stored)
            assert tracemalloc.get_traced_memory()[1] < 30e6 < X.nbytes
        finally:
            tracemalloc.stop()
    assert_close(scores, expected, 1e-7)


def test_xarray(X):
    labelled = xr.DataArray(X, dims=["time", "sensor"])
    expected = Naive(X, 4).scores
    for data in (labelled, labelled.chunk(time=70, sensor=2)):
        assert_close(rbf("exact").fit_transform(data), expected, 1e-9)
        assert_close(rbf("exact").fit(data).transform(data), expected, 1e-9)
    with pytest.raises(InputError, match=r"\(1, 200, 3\)"):
        rbf("exact").fit(labelled.expand_dims("run"))


def reordered(frame, how):
    parts = dd.from_pandas(frame.assign(key=np.arange(len(frame)) % 37), npartitions=12)
    if how == "shuffle":
        return parts.shuffle("key").drop(columns="key")
    keys = dd.from_pandas(pd.DataFrame({"key": range(37)}), npartitions=12)
    return parts.merge(keys, on="key", broadcast=False).drop(columns="key")


def test_scores_keep_their_index_after_a_shuffle():
    frame = pd.DataFrame(gaussian(600), columns=list("abc"))
    fitted = rbf("exact").set_output(transform="pandas")
    expected = Naive(frame.values, 4).scores
    for use in (fitted.fit_transform, fitted.transform):
        assert_close(use(reordered(frame, "shuffle")).sort_index(), expected, 1e-9)


@pytest.mark.parametrize("how", ["shuffle", "merge"])
def test_a_detector_never_calibrates_on_its_training_rows(how):
    frame = pd.DataFrame(gaussian(600), columns=list("abc"))
    detector = NoveltyDetector(rbf("exact"), 0.1, random_state=0).fit(reordered(frame, how))
    trained = detector.estimator_.X_fit_[:, 0]
    normal = detector._limit.normal_rows[:, 0]
    assert len(normal) > 100 and len(set(trained)) == 450
    assert not np.isin(normal, trained).any()


def masked(values):
    """The values, with the second one masked."""
    mask = np.zeros(np.shape(values), bool)
    mask.flat[1] = True
    return np.ma.masked_array(values, mask)


@pytest.mark.parametrize(
    "use",
    [
        lambda X: rbf("exact").fit(list(masked(X))),
        lambda X: rbf("exact").fit(X, sample_weight=masked(np.ones(len(X)))),
        lambda X: rbf("exact").fit(X).loadings(X, masked(np.ones(len(X)))),
        lambda X: rbf(Nystrom(landmarks=masked(X[:30]))).fit(X),
        lambda X: rbf("exact", kernel=RBF(length_scale=masked([1, 2, 3]))).fit(X),
        lambda X: RBF()(X, masked(X)),
        lambda X: compare(rbf("exact"), X, ["exact"], y=masked(X[:, 0])),
        lambda X: compare(rbf("exact"), X, ["exact"], X_test=masked(X)),
        lambda X: tune(rbf("exact"), masked(X)),
    ],
)
def test_a_masked_value_is_never_used(use, X):
    with pytest.raises(NotFiniteError, match=r"row (1|0, column 1)\b"):
        use(X)


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_features(kind, kpca, X):
    frame = pd.DataFrame(X, columns=["dims", "chunks", "file"]).assign(open=X[:, 0] > 0)
    fitted = rbf("exact").fit(FRAMES[kind](frame))
    assert_close(fitted.eigenvalues_, Naive(frame.to_numpy(float), 4).values, 1e-10)
    assert list(fitted.feature_names_in_) == list(frame)
    with pytest.raises(InputError, match=r"\bday\b"):
        rbf("exact").fit(FRAMES[kind](frame.assign(day=pd.Timestamp("2020-01-01"))))

    frame = frame.assign(site=["north", "south"] * 100, dims=frame.dims.mask(X[:, 1] > 1, -999))
    frame.to_csv("x.csv", index=False)
    kpca("fit x.csv -o model --na-values=-999 --missing mean --categorical site --scores s.npy")
    assert_close(load("model").transform(FRAMES[kind](frame)), np.load("s.npy"), 1e-8)
