"""Each format of input and of output gives the same scores."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from ..reference import Naive, assert_close, gaussian
from .refusals import error_of

FIT = "fit {} -o model -k 3 --gamma 0.2 --scores {}"


def frame(X):
    return pd.DataFrame(X, columns=[*"abc"])


def parts(X, folder):
    Path(folder).mkdir()
    Path(folder, "_SUCCESS").touch()
    for number, part in enumerate(np.array_split(X, 12)):
        frame(part).to_parquet(f"{folder}/part.{number}.parquet")


def hdf5(X, name):
    with h5py.File(name, "w") as file:
        file["group/X"] = X
        file["labels"] = X[:, 0]


WRITERS = {
    "x.npy": lambda X, name: np.save(name, X),
    "fortran.npy": lambda X, name: np.save(name, np.asfortranarray(X, ">f8")),
    "x.npz": lambda X, name: np.savez_compressed(name, X=X, y=X[:, 0]),
    "sparse.npz": lambda X, name: sparse.save_npz(name, sparse.csc_matrix(X)),
    "x.parquet": lambda X, name: frame(X).assign(t="x").to_parquet(name, row_group_size=33),
    "folder": parts,
    "parts/*.parquet": lambda X, name: parts(X, "parts"),
    "x.zarr": lambda X, name: zarr.create_array(name, data=X, chunks=(64, 2)),
    "x.H5": hdf5,
    "x.svm": lambda X, name: dump_svmlight_file(X, np.zeros(len(X)), name, zero_based=False),
}
READERS = {
    "s.npy": np.load,
    "s.csv": pd.read_csv,
    "s.parquet": pd.read_parquet,
    "s.zarr": lambda name: zarr.open_array(name)[:],
}


@pytest.mark.parametrize("name", WRITERS)
def test_inputs(kpca, name, X):
    WRITERS[name](X, name)
    assert kpca(FIT.format(name, "s.npy")).status == 0
    assert kpca(f"transform model {name} -o t.npy").status == 0
    for output in ("s.npy", "t.npy"):
        assert_close(np.load(output), Naive(X, 3, gamma=0.2).scores, 1e-9)


@pytest.mark.parametrize("name", READERS)
def test_outputs_replace_older_ones(kpca, name, X):
    for data in (gaussian(300), X):
        np.save("x.npy", data)
        assert kpca(FIT.format("x.npy", name)).status == 0
    assert_close(READERS[name](name), Naive(X, 3, gamma=0.2).scores, 1e-9)
    assert {path.name for path in Path().iterdir()} == {"x.npy", "model", name}


@pytest.mark.parametrize("source", ["x.csv", "x.parquet"])
@pytest.mark.parametrize("output", ["s.parquet", "s.npy"])
def test_ids_follow_their_rows_across_blocks(kpca, source, output):
    table = frame(gaussian(20_000)).assign(key=lambda t: "k" + t.index.astype(str))
    table.loc[[0, 5000, 5001, 19_999], "b"] = np.nan
    table.to_csv("x.csv", index=False)
    table.to_parquet("x.parquet", row_group_size=3000)
    flags = "--kernel linear --id-column key --missing drop --memory-limit 4MB"
    assert kpca(f"{FIT.format(source, output)} {flags} --landmarks 20").status == 0

    if output == "s.npy":
        labels = pd.read_csv("s.npy.rows.csv")
        scores = np.load(output)
    else:
        labels = pd.read_parquet(output)
        scores = labels.filter(like="kernelpca")
    kept = table.dropna()
    assert list(labels.key) == list(kept.key) and list(labels.input_row) == list(kept.index)
    centred = kept[[*"abc"]] - kept[[*"abc"]].mean()
    assert_close((scores**2).sum(axis=1), (centred**2).sum(axis=1), 1e-9)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.parquet", "x.H5"])
def test_a_file_cut_short_is_refused(kpca, name, X):
    WRITERS[name](X, name)
    Path(name).write_bytes(Path(name).read_bytes()[:2000])
    assert name in error_of(kpca(FIT.format(name, "s.npy")))


def test_several_arrays_need_a_key(kpca, X):
    np.savez("x.npz", train=X, test=X[:9])
    assert "--key" in error_of(kpca("fit x.npz -o model"))
    assert kpca("fit x.npz -o model --key test --json").json["n_samples"] == 9
