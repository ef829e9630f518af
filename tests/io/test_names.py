"""Cells, genes, samples and taxa keep their names, and a sample sheet is joined on them."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from scipy.io import mmwrite
from sklearn.decomposition import PCA

from scalable_kpca import InputError, KernelPCA, NoveltyDetector, load

from ..reference import assert_close
from .refusals import error_of

COUNTS = pd.DataFrame(
    np.random.default_rng(0).poisson(np.arange(2, 20, 3), (30, 6)).astype(float),
    [f"cell{number}" for number in range(30)],
    [f"gene{number}" for number in range(6)],
)
KINDS = ["T", "B", "T"] * 10
EXPECTED = abs(PCA(2).fit_transform(COUNTS))
FIT = "-o model -k 2 --kernel linear --scores scores.csv"


def put(group, name, values):
    if np.asarray(values).dtype.kind not in "UO":
        group[name] = np.asarray(values)
    elif isinstance(group, h5py.Group):
        group[name] = np.array(values, h5py.string_dtype())
    else:
        group.create_array(name, shape=len(values), dtype=str)[:] = np.array(values, str)


def put_csr(group, frame):
    for part in ("data", "indices", "indptr"):
        put(group, part, getattr(sparse.csr_matrix(frame), part))


def put_anndata(root, frame, is_sparse=False):
    root.attrs["encoding-type"] = "anndata"
    if is_sparse:
        put_csr(root.create_group("X"), frame)
        root["X"].attrs.update({"encoding-type": "csr_matrix", "shape": frame.shape})
    else:
        put(root, "X", frame)
    for name, index in (("obs", frame.index), ("var", frame.columns)):
        put(root.create_group(name), "_index", [*index])
        root[name].attrs["_index"] = "_index"
    root["obs"].attrs["column-order"] = ["kind"]
    kind = root["obs"].create_group("kind")
    put(kind, "categories", ["B", "T"])
    put(kind, "codes", [1, 0, 1] * 10)


def h5ad(name, frame, is_sparse=False):
    with h5py.File(name, "w") as file:
        put_anndata(file, frame, is_sparse)


def hdf5_of_10x(name, frame):
    with h5py.File(name, "w") as file:
        matrix = file.create_group("matrix")
        put_csr(matrix, frame)
        matrix["shape"] = frame.shape[::-1]
        matrix["barcodes"] = frame.index.to_numpy("S9")
        matrix["features/name"] = frame.columns.to_numpy("S9")
        matrix["features/id"] = frame.columns.to_numpy("S9")


def folder_of_10x(name, frame):
    Path(name).mkdir()
    mmwrite(f"{name}/matrix.mtx", sparse.coo_matrix(frame.T))
    Path(name, "barcodes.tsv").write_text("\n".join(frame.index) + "\n")
    genes = "".join(f"ENSG{gene}\t{gene}\tGene Expression\n" for gene in frame.columns)
    Path(name, "features.tsv.gz").write_bytes(gzip.compress(genes.encode()))


def biom(name, frame):
    with h5py.File(name, "w") as file:
        file.attrs["shape"] = frame.shape[::-1]
        for axis, oriented in (("sample", frame), ("observation", frame.T)):
            put_csr(file.create_group(f"{axis}/matrix"), oriented)
            put(file, f"{axis}/ids", list(oriented.index))


WRITERS = {
    "h5ad": h5ad,
    "sparse h5ad": lambda name, frame: h5ad(name, frame, is_sparse=True),
    "zarr": lambda name, frame: put_anndata(zarr.open_group(name, mode="w"), frame),
    "10x": hdf5_of_10x,
    "10x folder": folder_of_10x,
    "biom": biom,
    "classic": lambda name, frame: frame.T.to_csv(name, sep="\t", index_label="#OTU ID"),
}


def scores_in(name):
    scores = pd.read_csv(name, index_col=0)
    assert [*scores.index] == [*COUNTS.index]
    assert_close(abs(scores.to_numpy()[:, -2:].astype(float)), EXPECTED, 1e-7)
    return scores


@pytest.mark.parametrize("kind", WRITERS)
def test_genes_are_matched_by_name_and_cells_are_the_ids(kpca, kind):
    WRITERS[kind]("first", COUNTS)
    WRITERS[kind]("second", COUNTS.iloc[:, ::-1])
    assert kpca(f"fit first {FIT} --json").json["columns"] == [*COUNTS]
    scores_in("scores.csv")
    kpca("transform model second -o again.csv")
    scores_in("again.csv")


def test_obs_is_kept_drawn_and_predicted(kpca):
    h5ad("cells.h5ad", COUNTS, is_sparse=True)
    assert kpca(f"fit cells.h5ad {FIT} --keep kind --color kind --plot p.png").status == 0
    assert [*scores_in("scores.csv")["kind"]] == KINDS
    assert kpca("compare cells.h5ad -k 2 --solvers exact --target kind").status == 0


SHEET = pd.DataFrame({"kind": KINDS, "day": [f"Day {n}" for n in range(30)]}, COUNTS.index)
SHEET["weight"] = np.arange(30) % 3 + 1


def qiime_sheet(name, sheet):
    header, *rows = sheet.to_csv(sep="\t", index_label="#SampleID").splitlines()
    Path(name).write_text(
        "\n".join([header, "#q2:types\tcategorical\tcategorical\tnumeric", *rows])
    )


SHEETS = {
    "sheet.tsv": qiime_sheet,
    "sheet.csv": lambda name, sheet: sheet.reset_index(names="name").to_csv(name),
    "sheet.xlsx": lambda name, sheet: sheet.to_excel(name),
    "sheet.parquet": lambda name, sheet: sheet.to_parquet(name),
}


@pytest.mark.parametrize("name", SHEETS)
@pytest.mark.parametrize("data", ["classic", "sparse h5ad", "csv"])
def test_a_sheet_in_another_order_is_joined(kpca, name, data):
    if data == "csv":
        COUNTS.to_csv("data")
    else:
        WRITERS[data]("data", COUNTS)
    SHEETS[name](name, SHEET[::-1])
    assert kpca(f"fit data {FIT} --metadata {name} --keep day").status == 0
    assert [*scores_in("scores.csv")["day"]] == [*SHEET["day"]]
    said = kpca(f"fit data {FIT} --metadata {name} --weight-column weight --json").json
    expected = PCA(2).fit(COUNTS.to_numpy().repeat(SHEET["weight"], axis=0))
    assert_close(said["explained_variance_ratio"], expected.explained_variance_ratio_, 1e-9)


def test_ids_that_do_not_match_are_named(kpca):
    COUNTS.to_csv("data.csv")
    SHEET.rename({"cell4": "Cell 4"}).to_csv("sheet.csv")
    fit = f"fit data.csv {FIT} --metadata sheet.csv"
    outcome = kpca(fit)
    warning = next(line for line in outcome.err.splitlines() if "cell4" in line)
    assert outcome.status == 0 and "warning" in warning and "Cell 4" in outcome.err
    assert [*scores_in("scores.csv")["kind"].fillna("")] == [*KINDS[:4], "", *KINDS[5:]]

    SHEET.rename({"cell4": "cell5"}).to_csv("sheet.csv")
    repeated = error_of(kpca(fit))
    assert "sheet.csv" in repeated and "cell5" in repeated and "cell0" not in repeated

    SHEET.rename(str.upper).to_csv("sheet.csv")
    unmatched = error_of(kpca(fit))
    assert "cell0" in unmatched and "CELL0" in unmatched and "--id-column" in unmatched

    # This sheet would be joined, were it not also the output.
    SHEET.to_csv("scores.csv")
    assert "scores.csv" in error_of(kpca(f"fit data.csv {FIT} --metadata scores.csv"))


class Annotated:
    """What the estimators use of anndata.AnnData."""

    var_names = None

    def __init__(self, frame, convert):
        self.X = convert(frame.to_numpy())
        self.var_names = frame.columns


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_matrix])
def test_anndata_in_python(kpca, convert):
    fitted = KernelPCA(2, kernel="linear").fit(Annotated(COUNTS, convert))
    assert [*fitted.feature_names_in_] == [*COUNTS]
    h5ad("cells.h5ad", COUNTS)
    kpca(f"fit cells.h5ad {FIT}")
    reordered = Annotated(COUNTS.iloc[:, ::-1], convert)
    for model in (fitted, load("model")):
        assert_close(abs(model.transform(reordered)), EXPECTED, 1e-7)
        with pytest.raises(InputError, match="gene0"):
            model.transform(Annotated(COUNTS.iloc[:, 1:], convert))
    detector = NoveltyDetector(KernelPCA(2), 0.2).fit(Annotated(COUNTS, convert))
    assert_close(detector.score_samples(reordered), detector.score_samples(COUNTS), 1e-9)


def test_the_objects_of_scikit_bio_and_biom():
    skbio = pytest.importorskip("skbio")
    biom = pytest.importorskip("biom")
    from scalable_kpca.kernels import Distance

    distances = skbio.diversity.beta_diversity("euclidean", COUNTS)
    scores = KernelPCA(2, kernel=Distance("precomputed")).fit_transform(distances)
    assert_close(abs(scores), EXPECTED, 1e-7)
    table = biom.Table(COUNTS.to_numpy().T, [*COUNTS], [*COUNTS.index])
    assert_close(abs(KernelPCA(2, kernel="linear").fit_transform(table)), EXPECTED, 1e-7)


def test_bfloat16_is_a_number():
    narrow = COUNTS.to_numpy().astype(pytest.importorskip("ml_dtypes").bfloat16)
    assert_close(abs(KernelPCA(2, kernel="linear").fit_transform(narrow)), EXPECTED, 1e-5)


def test_numbered_samples_are_not_joined_to_the_sheets_row_numbers(kpca):
    COUNTS.set_axis(range(30)).to_csv("data.csv", index_label="site")
    fit = f"fit data.csv {FIT} --id-column site --metadata sheet.csv --keep day"
    sheet = pd.DataFrame({"SampleID": range(30, 0, -1), "day": range(30, 0, -1)})
    sheet.to_csv("sheet.csv")
    assert "'SampleID'" in kpca(fit).err
    assert [*pd.read_csv("scores.csv")["day"][1:]] == [*range(1, 30)]
    sheet.rename(columns={"SampleID": "tube"}).to_csv("sheet.csv")
    error = error_of(kpca(fit))
    assert "tube, day" in error and "'site'" in error


def test_a_model_reads_each_format_the_right_way_round(kpca):
    for kind in ("classic", "biom"):
        WRITERS[kind](kind, COUNTS)
    for first, second in (("classic", "biom"), ("biom", "classic")):
        kpca(f"fit {first} {FIT}")
        assert kpca(f"transform model {second} -o again.csv").status == 0
        scores_in("again.csv")
    WRITERS["classic"]("numbered", COUNTS.set_axis(range(1, 31)))
    assert kpca(f"fit numbered {FIT} --json").json["n_samples"] == 30


def test_a_model_goes_on_reading_the_layer_that_it_was_fitted_on(kpca):
    h5ad("cells.h5ad", COUNTS**2)
    h5ad("bare.h5ad", COUNTS**2)
    with h5py.File("cells.h5ad", "a") as file:
        file["layers/counts"] = COUNTS.to_numpy()
    kpca(f"fit cells.h5ad {FIT} --key layers/counts")
    kpca("transform model cells.h5ad -o again.csv")
    scores_in("again.csv")
    assert "--key" in error_of(kpca("transform model bare.h5ad -o again.csv"))
    with pytest.raises(InputError, match="layers/counts"):
        load("model").transform(Annotated(COUNTS, np.asarray))
