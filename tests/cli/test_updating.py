"""`kpca update`: what the model remembers, and jobs that meet at one file."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

from scalable_kpca import InputError, KernelPCA, load
from scalable_kpca.kernels import RBF, Laplacian

from ..io.model_kinds import FRAME, RELEASED
from ..reference import assert_close, gaussian, kernel_matrix, weighted_spectrum
from .test_integrity import assert_refused

X = abs(gaussian(300))
WEIGHTS = np.where(X[:, 0] > 1, 50.0, 1.0)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(w=WEIGHTS)


@pytest.fixture
def files(kpca):
    for number in range(3):
        TABLE[100 * number : 100 * (number + 1)].to_csv(f"{number}.csv", index=False)


def assert_spectrum(model, weights):
    rows = X[: len(weights)]
    truth = weighted_spectrum(kernel_matrix(rows, rows, gamma=0.3), weights)
    assert_close(model.eigenvalues_, truth[:2], 1e-9)


def test_the_weight_column_is_remembered(kpca, files):
    kpca("fit 0.csv -o model -k 2 --gamma 0.3 --weight-column w")
    assert_spectrum(load("model").partial_fit(TABLE[100:]), WEIGHTS)
    assert kpca("update model 1.csv").status == kpca("update model 2.csv").status == 0
    assert_spectrum(load("model"), WEIGHTS)


def test_a_weight_column_that_an_update_first_names_is_remembered(kpca, files):
    kpca("fit 0.csv -o model -k 2 --gamma 0.3 --exclude w")
    kpca("update model 1.csv --weight-column w")
    kpca("update model 2.csv")
    assert_spectrum(load("model"), np.r_[np.ones(100), WEIGHTS[100:]])


def test_rows_without_the_weights_count_once_only_on_request(kpca, files):
    kpca("fit 0.csv -o model -k 2 --gamma 0.3 --weight-column w")
    TABLE[100:200].drop(columns="w").to_csv("plain.csv", index=False)
    with pytest.raises(InputError, match="sample_weight"):
        load("model").partial_fit(TABLE.drop(columns="w"))
    assert kpca("transform model plain.csv -o scores.npy").status == 0
    assert_refused(kpca("update model plain.csv"), "--no-weights")
    assert kpca("update model plain.csv --no-weights").status == 0
    assert_spectrum(load("model"), np.r_[WEIGHTS[:100], np.ones(100)])


def test_a_distance_does_not_take_the_weights_for_a_column_that_it_lacks(kpca, files):
    kpca("fit 0.csv -o model -k 2 --distance braycurtis --weight-column w")
    assert kpca("update model 1.csv --calibrate 2.csv").status == 0
    assert kpca("transform model 2.csv -o scores.npy").status == 0


def test_weights_of_a_release_that_kept_no_name_are_asked_for(kpca):
    shutil.copy(RELEASED / "v0.3.0" / "weight_column.kpca", "model")
    FRAME.assign(w=3).to_csv("more.csv", index=False)
    assert_refused(kpca("update model more.csv"), "--weight-column")
    assert kpca("update model more.csv --weight-column w").status == 0


def test_new_axes_are_for_one_update(kpca, files):
    kpca("fit 0.csv -o model -k 2 --gamma 0.3 --exclude w")
    kpca("update model 1.csv -o kept")
    kpca("update model 1.csv --new-axes")
    kept, new = (load(name).transform(TABLE[:200]) for name in ("kept", "model"))
    assert abs(new[:, 0] @ new[:, 1]) < 1e-9 < 1e-2 < abs(kept[:, 0] @ kept[:, 1])
    assert load("model").keep_axes == "auto"


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": RBF(gamma="median")},
        {"kernel": RBF(), "gamma": "scale"},
        {"kernel": RBF("median", columns=["a"]) + Laplacian(), "gamma": "scale"},
    ],
    ids=str,
)
def test_the_gammas_of_a_kernel_object_can_be_kept(options, kpca):
    features = TABLE[["a", "b", "c"]]
    KernelPCA(2, **options).fit(features).save("model")
    (3 * features).to_csv("wider.csv", index=False)
    assert_refused(kpca("update model wider.csv"), "--keep-gamma")
    assert kpca("update model wider.csv --keep-gamma --json").json["n_samples"] == 600


@pytest.fixture(params=["model.kpca", "memory://models/model.kpca"])
def model(request, kpca, files):
    assert kpca(f"fit 0.csv -o {request.param} -k 2 --gamma 0.3 --exclude w").status == 0
    yield request.param
    fsspec.filesystem("memory").store.clear()


@pytest.mark.parametrize("line", ["update {0} 2.csv", "calibrate {0} 2.csv -o {0}"])
def test_a_job_stops_if_another_has_updated_its_model_meanwhile(line, model, kpca, monkeypatch):
    def load_and_be_overtaken(path):
        found = load(path)
        with ThreadPoolExecutor(1) as other_job:
            other_job.submit(load(path).partial_fit(TABLE[100:200]).save, path).result()
        return found

    with monkeypatch.context() as patch:
        patch.setattr("scalable_kpca.cli.commands.applying.load", load_and_be_overtaken)
        late = kpca(line.format(model))
    assert_refused(late, model)
    assert_spectrum(load(model), np.ones(200))
    assert kpca(f"update {model} 2.csv").status == 0
    assert_spectrum(load(model), np.ones(300))
    assert not list(Path().glob(".*")) and len(fsspec.filesystem("memory").store) <= 1


def test_an_update_and_a_transform_say_how_many_rows_they_took(kpca, files):
    kpca("fit 0.csv -o model -k 2 --gamma 0.3 --exclude w")
    assert kpca("update model 1.csv").out.startswith("Added 100 rows. Found 2 components of 200")
    said = kpca("transform model 2.csv -o s.csv").out
    assert said == "Placed 100 rows on 2 components.\nWrote s.csv.\n"
