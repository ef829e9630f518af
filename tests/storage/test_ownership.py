"""Only what is ours and idle, or was named by the user, is ever deleted or replaced."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from scalable_kpca import InputError, load
from scalable_kpca.cli import writing
from scalable_kpca.errors import NoRoomError
from scalable_kpca.io.text import parsing
from scalable_kpca.io.writing import scores, spool
from scalable_kpca.parallel.checkpoint import Checkpoint
from scalable_kpca.storage import claims
from scalable_kpca.storage.locations import locate

from ..cli.test_integrity import assert_refused, before, full_disk
from ..cli.test_resuming import READERS, stop_after, write_parts
from ..reference import assert_close, gaussian

FIT = "fit data -o model -k 3 --id-column id --landmarks 20"


@pytest.fixture(autouse=True)
def data(kpca):
    write_parts(400, 2)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("host", ["here", "elsewhere"])
def test_another_command_leaves_a_running_job_alone(kpca, monkeypatch, host):
    def dry_run():
        with monkeypatch.context() as other:
            if host == "elsewhere":
                other.setattr("socket.gethostname", lambda: "login")
            for name in ("model", "s.csv"):
                claims.clear_stale(locate("."), name)

    before(monkeypatch, writing, "write_output", dry_run)
    assert kpca(f"{FIT} --scores s.csv").status == 0
    assert load("model").n_samples_ == len(pd.read_csv("s.csv")) == 400


def test_a_second_job_on_one_checkpoint_stops(kpca, monkeypatch):
    kpca(FIT)
    line = "transform model data -o s.csv --id-column id --checkpoint saved"
    outcomes = []

    def second_job():
        with ThreadPoolExecutor(1) as pool, monkeypatch.context() as other:
            # Only the main thread may set a signal's handler.
            other.setattr("signal.signal", lambda *args: None)
            outcomes.append(pool.submit(kpca, line).result())

    before(monkeypatch, writing, "write_output", second_job)
    assert kpca(line).status == 0
    assert_refused(outcomes[0], "saved/rows-")


def test_a_draft_that_vanishes_does_not_cost_the_older_output(kpca, monkeypatch):
    kpca(FIT)
    older = contents()

    def delete_draft():
        next(Path().glob(".model.*.partial")).unlink()

    before(monkeypatch, writing, "write_output", delete_draft)
    assert kpca(f"{FIT} --scores s.csv").status == 1 and contents() == older


@pytest.mark.parametrize("output", ["s/", "s.zarr"])
def test_files_added_to_a_folder_of_scores_stay(kpca, monkeypatch, output):
    kpca(f"{FIT} --scores {output}")
    added = [Path(output, name) for name in ("notes.txt", "c/plot.png", "part-00007.parquet")]
    for path in added:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    before(monkeypatch, writing, "write_output", lambda: Path(output, "late").write_text("mine"))
    assert kpca(f"{FIT} -k 2 --scores {output}").status == 0
    for path in [*added, Path(output, "late")]:
        assert path.read_text() == "mine"
        path.unlink()
    assert READERS[output]().shape == (400, 2)


def edited_scores(kpca):
    kpca(f"{FIT} --scores s.zarr")
    zarr.open_array("s.zarr", mode="r+")[0] = 1


@pytest.mark.parametrize(
    ("prepare", "line"),
    [
        (
            lambda _: zarr.open_group("s.zarr").create_array("raw", data=np.eye(2)),
            "--scores s.zarr",
        ),
        (lambda _: zarr.create_array("s.zarr", data=np.eye(2)), "--scores s.zarr"),
        (edited_scores, "--scores s.zarr"),
        (lambda _: Path("s.zarr").write_text("mine"), "--scores s.zarr"),
        (lambda _: Path("s.npy.rows.csv").write_text("mine"), "--scores s.npy"),
        (lambda _: Path("s.npy.rows.csv.receipt").write_text("mine"), "--scores s.npy"),
        (lambda _: Path("notes.txt").write_text("mine"), "-o notes.txt"),
        (lambda _: os.mkfifo("s.csv"), "--scores s.csv"),
        (lambda _: Path("checkpoint.json").write_text('{"epoch": 3}'), "--checkpoint ."),
    ],
)
def test_what_is_not_ours_is_refused_and_kept(kpca, prepare, line):
    prepare(kpca)
    older = contents()
    assert kpca(f"{FIT} {line}").status == 2 and contents() == older


def test_a_model_or_a_page_replaces_only_a_file_of_its_kind(kpca):
    assert kpca(FIT).status == kpca(FIT).status == 0
    Path("thesis").write_text("mine")
    for line in ("calibrate model data -o", "compare data --solvers exact --report"):
        assert kpca(line, "thesis").status == 2
    with pytest.raises(InputError, match=r"thesis.*\.kpca"):
        load("model").save("thesis")
    assert Path("thesis").read_text() == "mine"
    assert kpca("calibrate model data -o alarms.csv").status == 2


def test_ids_beside_an_array_are_removed_only_if_they_are_ours(kpca):
    kpca(f"{FIT} --scores s.npy")
    assert kpca(f"{FIT} --scores s.npy").status == 0
    assert kpca("transform model data -o s.npy").status == 0 and not list(Path().glob("s.npy.*"))
    kpca(f"{FIT} --scores s.npy")
    Path("s.npy.rows.csv").write_text("annotated")
    assert kpca("transform model data -o s.npy").status == 0
    assert Path("s.npy.rows.csv").read_text() == "annotated"


def test_a_replaced_output_keeps_its_permissions(kpca):
    line = f"{FIT} --scores s/ --loadings l.csv"
    kpca(line)
    modes = {"model": 0o600, "l.csv": 0o664, "s": 0o750, "s/part-00000.parquet": 0o640}
    for name, mode in modes.items():
        os.chmod(name, mode)
    assert kpca(line).status == kpca(line).status == 0
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes


def spoil(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 64
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("output", "module", "step"),
    [("s.parquet", spool, "_scores_to_disk"), ("s/", scores, "_write_part")],
)
def test_saved_scores_that_are_damaged_are_done_again(kpca, monkeypatch, output, module, step):
    monkeypatch.setattr("scalable_kpca.parallel.costs.BATCH_VALUES", 150)
    kpca(f"{FIT} --scores {output}")
    expected = READERS[output]()
    line = f"transform model data -o {output} --id-column id"
    stop_after(monkeypatch, module, step, 1)
    assert kpca(f"{line} --checkpoint saved --threads 1").status == 130
    spoil(next(Path().glob("saved/rows-*/*.arrow")))
    assert kpca(f"{line} --checkpoint saved").status == 0
    assert_close(READERS[output](), expected, 1e-12)


def test_no_damage_to_a_saved_pass_is_misread():
    store = Checkpoint(locate("saved"), {}, 0, False)
    values = [np.arange(900.0), None, np.eye(2)]
    path = store.path("pass", "one", 0)
    store.save(path, values)
    data = path.read_bytes()
    for place in [*range(200), *range(len(data) - 700, len(data))]:
        path.write_bytes(data[:place] + bytes([data[place] ^ 8]) + data[place + 1 :])
        if loaded := store.load(path):
            np.testing.assert_equal(loaded, values)


def test_outputs_of_one_name_in_two_folders_share_a_checkpoint(kpca, monkeypatch):
    kpca(FIT)
    for folder in "ab":
        Path(folder).mkdir()
    np.save("other.npy", gaussian(50))
    stop_after(monkeypatch, spool, "_scores_to_disk", 1)
    line = "transform model data -o a/s.npy --checkpoint saved"
    assert kpca(line).status == 130
    assert kpca("transform model other.npy -o b/s.npy --checkpoint saved").status == 0
    assert "Resumed" in kpca(line).err


def test_a_full_disk_is_not_blamed_on_the_input(kpca, monkeypatch):
    np.savetxt("x.csv", gaussian(), delimiter=",")
    before(monkeypatch, parsing.Parser, "parse", full_disk)
    outcome = kpca("fit x.csv -o model")
    assert outcome.status == 1 and "--format" not in outcome.err
    with pytest.raises(NoRoomError):
        kpca("fit x.csv -o model --traceback")
