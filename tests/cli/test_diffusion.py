import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import make_swiss_roll

from scalable_kpca import InputError, KernelPCA, NoveltyDetector, load
from scalable_kpca.kernels import Diffusion

from ..commands import assert_refused
from ..reference import assert_close

ROLL, _ = make_swiss_roll(600, random_state=0)
FIT = "fit x.npy -o model --kernel diffusion"


@pytest.fixture(autouse=True)
def data(kpca):
    np.save("x.npy", ROLL)


def test_the_commands_give_the_scores_of_the_library(kpca):
    flags = "-k 2 --landmarks 90 --neighbors 6 --scores s.npy --plot p.png --importances i.csv"
    assert "90 landmarks" in kpca(f"{FIT} {flags}").out and Path("p.png").stat().st_size
    info = kpca("info model --json").json
    assert (info["kernel"], info["rank"], info["n_neighbors"]) == ("diffusion", 90, 6)
    assert info["groups"] == [600] and info["gamma"] is None

    kpca("transform model x.npy -o t.npy")
    assert kpca("export model -o model.onnx").out.endswith("Wrote model.onnx.\n")
    (exported,) = onnxruntime.InferenceSession("model.onnx").run(None, {"X": ROLL})
    expected = KernelPCA(2, kernel=Diffusion(90, 6), random_state=0).fit_transform(ROLL)
    for scores in (np.load("s.npy"), np.load("t.npy"), exported):
        assert_close(scores, expected, 1e-8)


def test_tune_suggests_a_fit_with_its_neighbours(kpca):
    flags = "--kernel diffusion --landmarks 60 --purpose picture"
    chosen = kpca(f"tune x.npy {flags} --json").json["n_neighbors"]
    suggested = kpca(f"tune x.npy {flags} --plot t.png").err.partition("Next: kpca ")[2]
    for words in (shlex.split(suggested), f"fit x.npy -o m --tune {flags}".split()):
        fitted = kpca("", *words, "--json").json
        assert (fitted["n_neighbors"], fitted["rank"]) == (chosen, 60)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"{FIT} --gamma 2", "--gamma"),
        (f"{FIT} --solver exact", "--solver"),
        (f"{FIT} --false-alarm-rate 0.1", "--false-alarm-rate"),
        (f"{FIT} --landmarks 10", "--neighbors"),
        (f"{FIT} --neighbors 1", "--neighbors"),
        (f"{FIT} --neighbors 5 --tune", "--neighbors"),
        ("fit x.npy -o model --neighbors 5", "--kernel diffusion"),
        ("tune x.npy --landmarks 50", "--kernel diffusion"),
        ("compare x.npy --kernel diffusion", "diffusion"),
    ],
)
def test_a_flag_without_meaning_is_refused(kpca, line, named):
    assert_refused(kpca(line), named)


def test_no_detector_is_made_that_would_be_blind(kpca):
    kpca(FIT)
    for line in ("calibrate model x.npy -o m", "score model x.npy -o s.csv", "update model x.npy"):
        assert_refused(kpca(line), "diffusion")
    with pytest.raises(InputError, match="diffusion"):
        NoveltyDetector(KernelPCA(2, kernel="diffusion"), calibration_fraction=0).fit(ROLL)


def test_later_components_are_drawn_with_their_eigenvalues(kpca):
    assert kpca(f"{FIT} -k 3 --plot p.svg --plot-components 2,3").status == 0
    third = load("model").explained_variance_[2]
    assert f"component 3 (eigenvalue {third:.4g})" in Path("p.svg").read_text()
    assert_refused(kpca(f"{FIT} -k 3 --plot p.svg --plot-components 2,4"), "--plot-components")
    assert_refused(kpca(f"{FIT} --plot-components 1,2"), "--plot-components")
