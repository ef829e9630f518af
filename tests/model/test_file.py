import io
import json
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from scalable_kpca import ModelFileError, load, solvers

from ..io.model_kinds import FRAME, KINDS, ONLY_PICKLED, RELEASED, behaviour, pickled_behaviour
from ..reference import aligned
from ..table import rbf


@pytest.fixture
def path(tmp_path):
    KINDS["exact"]().save(tmp_path / "model")
    return tmp_path / "model"


def replace_member(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for each, data in members.items():
            archive.writestr(each, change(data) if each == name else data)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_identical_after_loading(kind, tmp_path):
    fitted = KINDS[kind]()
    fitted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded) == repr(fitted)
    assert_array_equal(behaviour(loaded), behaviour(fitted))


@pytest.mark.parametrize(
    "file",
    sorted([*RELEASED.glob("*/*.kpca"), *RELEASED.rglob("*.pickle")]),
    ids=lambda file: str(file.relative_to(RELEASED)),
)
def test_files_and_pickles_of_every_release_open_whole(file):
    model = load(file) if file.suffix == ".kpca" else pickle.loads(file.read_bytes())
    if hasattr(model, "fit"):
        # Cloning needs every parameter, even those that are newer than the file.
        clone(model)
    found = pickled_behaviour(file.stem, model)
    tolerance = 1e-6 if "float32" in file.name or "inverse" in file.name else 1e-9
    expected = np.loadtxt(file.with_suffix(".txt"))
    if file.stem == "unfitted":
        # It holds only parameters, so it must fit as a new estimator with those does today.
        expected = pickled_behaviour(file.stem, ONLY_PICKLED[file.stem]())
    if file.stem.startswith("detector") and len(expected) == 20:
        # These files were written with unscaled contributions.
        rows = np.cos(np.arange(15.0)).reshape(5, 3)
        rows = pd.DataFrame(rows, columns=FRAME.columns) if "default" in file.stem else rows
        blame = expected[5:].reshape(5, 3).clip(0)
        expected = expected[:5]
        assert_allclose(model.contributions(rows) * blame.sum(axis=1)[:, None], blame, atol=1e-7)
    if "stream" in file.stem or file.stem == "own_solver":
        # An update could flip a sign in the releases that wrote these.
        updated, then = (
            each[-5 * model.n_components_ :].reshape(5, -1) for each in (found, expected)
        )
        updated[:] = aligned(updated, then)
    assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_is_whole_and_names_only_what_is_public(kind):
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    fitted = KINDS[kind]()
    assert_array_equal(
        behaviour(Reader(io.BytesIO(pickle.dumps(fitted))).load()), behaviour(fitted)
    )
    ours = {(module, name) for module, name in named if module.startswith("scalable_kpca")}
    assert ("scalable_kpca", "KernelPCA") in ours
    for module, name in ours:
        assert module in ("scalable_kpca", "scalable_kpca.solvers", "scalable_kpca.kernels")
        assert name in sys.modules[module].__all__


def test_the_current_version_has_a_file_of_each_kind(path):
    version = json.loads(zipfile.ZipFile(path).read("model.json"))["version"]
    folder = RELEASED / f"v{version}"
    assert {file.stem for file in folder.glob("*.kpca")} == set(KINDS)
    pickles = folder.glob("pickles/*.pickle")
    assert {file.stem for file in pickles} == {*KINDS, *ONLY_PICKLED}


def test_damage_anywhere_is_refused_or_harmless(path):
    data = path.read_bytes()
    expected = behaviour(load(path))
    refused = 0
    for place in range(0, len(data), 53):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 85]) + data[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_array_equal(behaviour(load(path)), expected)
            except ModelFileError:
                refused += 1
    assert refused > len(data) / 53


@pytest.mark.parametrize(
    ("member", "change", "named"),
    [
        ("model.json", lambda text: text.replace(b'"version": ', b'"version": 9'), r"\b9\d\b"),
        ("model.json", lambda text: b"[]", "kpca fit"),
        ("eigenvalues.npy", lambda _: npy(np.array([print])), "eigenvalues.npy"),
        ("eigenvalues.npy", lambda _: npy(np.ones(7)), r"\b7\)"),
        ("eigenvalues.npy", lambda _: npy(np.zeros(3_000_000)), r"\b24(\.\d+)? ?MB"),
    ],
)
def test_refusals(path, member, change, named):
    replace_member(path, member, change)
    with pytest.raises(ModelFileError, match=named) as caught:
        load(path)
    assert path.name in str(caught.value)


def test_a_pickle_is_foreign(path):
    path.write_bytes(pickle.dumps(load(path)))
    with pytest.raises(ModelFileError, match=f"{path.name}.*kpca fit"):
        load(path)


def test_a_callable_kernel_says_why_it_cannot_be_saved_and_loses_nothing(path, X):
    before = path.read_bytes()
    with pytest.raises(ModelFileError, match="callable"):
        rbf("exact", 2, kernel=np.dot).fit(X[:9]).save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "place",
    ["auto.Auto", "exact.Exact", "lanczos.Lanczos", "block_lanczos.BlockLanczos"],
)
def test_a_solver_is_found_where_the_first_release_pickled_it(place):
    module, name = place.split(".")
    found = pickle.loads(f"cscalable_kpca.solvers.{module}\n{name}\n.".encode())
    assert found is getattr(solvers, name)
