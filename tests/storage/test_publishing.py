"""Outputs on a disk and in each kind of store: whole, of one run, and whatever step is killed."""

import itertools
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import zarr

from scalable_kpca import KernelPCA, load
from scalable_kpca.storage import claims, drafts
from scalable_kpca.storage.disk import Disk
from scalable_kpca.storage.locations import locate
from scalable_kpca.storage.urls import Url

from ..cli.test_integrity import assert_refused
from ..cli.test_resuming import write_parts
from ..reference import assert_close, gaussian

N_ROWS = 60
TABLE = pd.DataFrame(gaussian(N_ROWS), columns=["a", "b", "c"])
READERS = {
    "s/": lambda folder: pd.read_parquet(folder / "s").to_numpy()[:, 1:],
    "s.zarr": lambda folder: zarr.open_array(folder / "s.zarr", mode="r")[:],
    "s.npy": lambda folder: np.load(folder / "s.npy"),
    "s.csv": lambda folder: pd.read_csv(folder / "s.csv").to_numpy()[:, 1:],
}
FOLDERS = ("s/", "s.zarr")
# Linux gives no process an id as high as this.
DEAD_PROCESS = 2**22 + 1


@pytest.fixture(autouse=True)
def data(kpca, monkeypatch, tmp_path_factory):
    # Some tests pose as a dead process, whose drafts tests in other processes would clear.
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("temporary")))
    # Small batches make a folder of several parts.
    monkeypatch.setattr("scalable_kpca.parallel.costs.BATCH_VALUES", 45)
    write_parts(N_ROWS, 1)


def fit(place, output, count):
    return f"fit data -o {place}/m --id-column id --scores {place}/{output} -k {count} --threads 1"


def assert_never_old_beside_new(place, output):
    """Returns whether the scores can be read. If so, they must be whole, and the model's own."""
    shutil.rmtree("copy", ignore_errors=True)
    copy = place.copied_to("copy")
    model = load(copy / "m")
    try:
        scores = READERS[output](copy)
    except (FileNotFoundError, ValueError):
        return False
    assert_close(scores, model.transform(TABLE), 1e-8)
    return True


def leftovers(place):
    """The drafts, the locks and the marks of unfinished folders."""
    return [name for name in place.names() if "/." in f"/{name}" or "UNFINISHED" in name]


@pytest.mark.parametrize("output", READERS)
def test_outputs_are_written_and_replaced(kpca, place, output):
    assert kpca(fit(place, output, 5), "--loadings", f"{place}/l.csv").status == 0
    assert kpca(fit(place, output, 3)).status == 0
    assert assert_never_old_beside_new(place, output) and place.read("l.csv")
    assert not leftovers(place)


class Killed(BaseException):
    pass


def kill_at(step, patch):
    """From that change of its publishing on, nothing that the command does has any effect."""
    changes = itertools.count()
    publish = drafts.publish
    lock = threading.Lock()
    state = {"is_publishing": False, "is_dead": False}

    def guarded(change):
        def call(*args, **options):
            with lock:
                if state["is_publishing"] and next(changes) >= step:
                    state["is_dead"] = True
            if state["is_dead"]:
                raise Killed
            return change(*args, **options)

        return call

    def noted(outputs):
        state["is_publishing"] = True
        publish(outputs)

    for kind, name in itertools.product((Disk, Url), ("take", "unlink", "remove")):
        patch.setattr(kind, name, guarded(getattr(kind, name)))
    patch.setattr(drafts, "publish", noted)
    os_of_dead_process = SimpleNamespace(**vars(claims.os))
    os_of_dead_process.getpid = lambda: DEAD_PROCESS
    patch.setattr(claims, "os", os_of_dead_process)


def notes_name(output):
    """Where the user keeps a file: inside the output if that is a folder, and else beside it."""
    return f"{output.rstrip('/')}/_notes" if output in FOLDERS else "notes"


def assert_a_rerun_recovers(kpca, place, output):
    is_whole = assert_never_old_beside_new(place, output)
    assert kpca(fit(place, output, 2)).status == 0
    assert assert_never_old_beside_new(place, output) and load(f"{place}/m").n_components_ == 2
    assert place.read(notes_name(output)) == b"mine"
    assert not leftovers(place)
    return is_whole


def begin(kpca, place, output):
    assert kpca(fit(place, output, 2)).status == 0
    place.write(notes_name(output), b"mine")


@pytest.mark.parametrize("output", ["s/", "s.zarr", "s.npy"])
@pytest.mark.slow
def test_a_rerun_recovers_from_a_kill_at_any_step(kpca, place, output, monkeypatch):
    if place.url.startswith("s3") and output != "s/":
        pytest.skip("the steps are those of the other stores, and the server is slow")
    begin(kpca, place, output)
    were_whole = []
    for step in itertools.count():
        with monkeypatch.context() as patch:
            kill_at(step, patch)
            try:
                assert kpca(fit(place, output, 3)).status == 0
                break
            except Killed:
                pass
        were_whole.append(assert_a_rerun_recovers(kpca, place, output))
    assert were_whole[0] and were_whole[-1] and not all(were_whole)


KILLING = """
import itertools, os, sys
from scalable_kpca.cli import main
from scalable_kpca.storage import drafts

def publish(outputs, real=drafts.publish, changes=itertools.count()):
    def kill(event, args):
        if event in ("os.rename", "os.remove") and next(changes) == int(sys.argv[1]):
            os.kill(os.getpid(), 9)
    sys.addaudithook(kill)
    real(outputs)

drafts.publish = publish
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("place", ["disk"], indirect=True)
def test_a_rerun_recovers_when_the_process_really_dies(kpca, place):
    begin(kpca, place, "s/")
    for step in itertools.count():
        command = [sys.executable, "-c", KILLING, str(step), *fit(place, "s/", 3).split()]
        status = subprocess.run(command, capture_output=True).returncode
        if status == 0:
            break
        assert status == -9
        assert_a_rerun_recovers(kpca, place, "s/")
    assert step > 5


def test_an_unfinished_folder_is_no_input(kpca, place):
    assert kpca(fit(place, "s/", 2)).status == 0
    place.write("s/UNFINISHED.parquet", b"{}")
    for name in ("s/", "s/part-*"):
        # The mark is no valid part either, so only this word tells the two errors apart.
        assert_refused(kpca(f"fit {place}/{name} -o other"), f"{place}/s", "unfinished")


def test_only_what_is_ours_is_replaced(kpca, place):
    line = f"fit {place.upload('data')} -o m --id-column id --scores"
    place.write("theirs/thesis.tex", b"a")
    place.write("s.npy.rows.csv", b"a")
    assert_refused(kpca(f"{line} {place}/theirs/"), f"{place}/theirs")
    assert_refused(kpca(f"{line} {place}/s.npy"), f"{place}/s.npy.rows.csv")
    assert_refused(kpca(f"{line} {place}//data/0.parquet"), f"{place}//data/0.parquet")
    assert kpca(f"{line} {place}/s/").status == 0
    place.write("s/part-00000.parquet", b"edited")
    assert_refused(kpca(f"{line} {place}/s/"), f"{place}/s/part-00000.parquet")


def test_a_save_that_is_stopped_leaves_the_old_model(place, monkeypatch):
    def stopped(*args, **options):
        raise KeyboardInterrupt

    KernelPCA(2).fit(TABLE).save(f"{place}/m[1].kpca")
    monkeypatch.setattr(np.lib.format, "write_array", stopped)
    with pytest.raises(KeyboardInterrupt):
        KernelPCA(3).fit(TABLE).save(f"{place}/m[1].kpca")
    assert load(f"{place}/m[1].kpca").n_components_ == 2 and place.names() == {"m[1].kpca"}


def test_two_jobs_never_hold_one_output_at_once(place):
    inside = []

    def hold(number):
        with claims.holding(locate(f"{place}/m"), waits=True):
            inside.append(number)
            time.sleep(0.02)
            return inside.pop(0) == number and not inside

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(hold, range(4)))


@pytest.mark.slow
def test_what_another_machine_left_is_cleared_in_time(kpca, place, monkeypatch):
    def left_behind(kind, age):
        then = time.time() - age
        with monkeypatch.context() as other:
            other.setattr("socket.gethostname", lambda: "node")
            other.setattr("time.time", lambda: then)
            name = claims.hidden_sibling(Path("m"), kind).name
        place.write(name, b"")
        return name

    recent = left_behind("partial", 3600)
    left_behind("partial", 8 * 24 * 3600)
    left_behind("lock", 600)
    # This lock is still live for a second, so the first fit has to wait for it.
    left_behind("lock", 299)
    place.write(".m.abc.partial", b"")
    assert kpca(f"fit data -o {place}/m --id-column id").status == 0
    assert kpca(f"fit data -o {place}/m --id-column id").status == 0
    assert place.names() == {"m", recent, ".m.abc.partial"}
