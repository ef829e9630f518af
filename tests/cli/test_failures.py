"""The command line, as a real process that is killed, stopped or starved."""

import json
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security

from scalable_kpca import CheckpointError, KernelPCAWarning

from ..processes import KPCA, answer_of, family, is_running, ports_of, started, wait_for
from ..reference import assert_close, gaussian
from ..table import every_solver, rbf


def passes(folder="saved"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("pass-*")}


@pytest.mark.slow
def test_a_killed_fit_resumes_without_repeating_a_finished_pass(kpca):
    np.save("x.npy", gaussian(6000, 8))
    line = "fit x.npy -o model --solver block_lanczos --json --checkpoint"
    expected = kpca(line, "undisturbed").json
    older = Path("model").read_bytes()
    with started([*KPCA, *line.split(), "saved"]) as child:
        wait_for(lambda: len(passes()) >= 4)
        child.kill()
    finished = passes()
    assert len(finished) < len(passes("undisturbed")) and Path("model").read_bytes() == older
    assert kpca(line, "saved").json["eigenvalues"] == expected["eigenvalues"]
    assert finished.items() < passes().items() and len(passes()) == len(passes("undisturbed"))


@every_solver
def test_a_checkpoint_resumes_only_the_fit_that_made_it(solver, X, tmp_path):
    estimator = rbf(solver, checkpoint=tmp_path, random_state=None)
    expected = estimator.fit_transform(X)
    finished = passes(tmp_path)
    assert_close(estimator.fit_transform(X), expected, 0)
    assert passes(tmp_path) == finished
    with pytest.raises(CheckpointError, match=r"\bdata\b"):
        estimator.fit(X[[1, 0, *range(2, len(X))]])
    with pytest.raises(CheckpointError, match=r"\bgamma\b"):
        estimator.set_params(gamma=2).fit(X)


def test_the_checkpoint_of_an_older_release_is_ignored(X, tmp_path):
    (tmp_path / "checkpoint.json").write_text('{"version": 1, "seed": 0, "identity": {}}')
    with pytest.warns(KernelPCAWarning, match=re.escape(str(tmp_path))):
        scores = rbf("exact", checkpoint=tmp_path).fit_transform(X)
    assert_close(scores, rbf("exact").fit_transform(X), 0)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["s.csv", "s.zarr", "s/"])
def test_killed_in_mid_write(kpca, output):
    np.save("x.npy", gaussian(300))
    np.save("many.npy", gaussian(2_000_000))
    kpca("fit x.npy -o model")
    with started([*KPCA, "transform", "model", "many.npy", "-o", output]) as child:
        wait_for(lambda: any(each.stat().st_size for each in Path().glob(".s.*") if each.exists()))
        child.kill()
    assert not Path(output).exists()
    assert kpca(f"transform model x.npy -o {output}").status == 0
    assert not list(Path().glob(".*"))


def test_out_of_space_leaves_the_older_output(kpca):
    np.save("x.npy", gaussian(400))
    kpca("fit x.npy -o model")
    Path("s.npy").write_text("older")
    done = subprocess.run(
        [*KPCA, "transform", "model", "x.npy", "-o", "s.npy"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "s.npy" in done.stderr and "Traceback" not in done.stderr
    assert Path("s.npy").read_text() == "older"
    assert {path.name for path in Path().iterdir()} == {"x.npy", "model", "s.npy"}


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_local_cluster_listens_on_loopback_and_ends_on_a_signal(kpca, number):
    np.save("x.npy", gaussian(200_000))
    with started(KPCA + "fit x.npy -o model -q --solver lanczos --workers 1".split()) as child:
        wait_for(lambda: "Computing on 1 worker" in child.stderr.readline())
        processes = family(child.pid)
        sockets = [each for process in processes for each in process.net_connections()]
        addresses = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert addresses == {"127.0.0.1"}
        # The signal should come in the middle of a pass.
        time.sleep(4)
        child.send_signal(number)
        said = child.communicate(timeout=60)[1].strip().splitlines()
        assert said == ["Using 3 columns: 0, 1, 2.", "Stopped."]
        assert child.returncode == 128 + number
        wait_for(lambda: not any(map(is_running, processes)), 20)


def test_a_running_scheduler_by_file_and_by_address(kpca, X):
    np.savetxt("x.csv", X, delimiter=",")
    expected = kpca("fit x.csv -o model --json").json["eigenvalues"]
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False, "scheduler_file": "s.json"}
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=0, processes=False, scheduler_kwargs=http, **options) as cluster:
        starved = kpca("fit x.csv -o model --scheduler-file s.json --wait 0.5")
        error = starved.err.splitlines()[-1]
        assert starved.status == 1 and "0.5 s" in error and "--wait" in error
        cluster.scale(1)
        address = json.loads(Path("s.json").read_text())["address"]
        found = kpca("fit x.csv -o model --json --scheduler", address).json["eigenvalues"]
    assert_close(found, expected, 1e-10)


@pytest.mark.slow
def test_workers_paused_for_lack_of_memory_are_not_waited_for(kpca):
    np.save("x.npy", gaussian(40_000))
    # Pausing at a hundredth of the limit stands in for a worker that is too small.
    with dask.config.set({"distributed.worker.memory.pause": 0.01}):
        stuck = kpca("fit x.npy -o model --workers 1 --worker-memory 2GB --wait 1")
    error = stuck.err.splitlines()[-1]
    assert stuck.status == 1 and " 1 s" in error and "--worker-memory" in error


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["", "--no-tls"])
def test_a_local_cluster_opens_only_to_this_run_s_key(kpca, flag):
    np.save("x.npy", gaussian(200_000))
    Path("keys here").mkdir()
    line = f"fit x.npy -o model -q --solver lanczos --workers 1 {flag} --scratch".split()
    with started([*KPCA, *line, "keys here"]) as child:
        said = wait_for(lambda: re.search(r"through (\S+)\.", child.stderr.readline()))
        assert said[1].startswith("tcp://" if flag else "tls://")
        answers = {answer_of(port) for port in ports_of(family(child.pid))}
        assert answers == {"dask" if flag else "TLS"}
        keys = list(Path("keys here").rglob("*.pem"))
        assert bool(keys) != bool(flag)
        assert not any(each.stat().st_mode & 0o77 for key in keys for each in (key, key.parent))
        if not flag:
            with pytest.raises(OSError):
                Client(said[1], security=Security.temporary(), timeout=3)
        child.terminate()
        child.communicate(timeout=60)
    assert not list(Path("keys here").iterdir())


@pytest.mark.slow
def test_tls_settings_are_honoured(kpca, X, monkeypatch):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(request.split(), check=True, capture_output=True)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "True")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", str(Path("cert").resolve()))
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        for part in ("cert", "key"):
            name = f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part.upper()}"
            monkeypatch.setenv(name, str(Path(part).resolve()))
    np.save("x.npy", X)
    command = KPCA + "fit x.npy -o m --workers 1".split()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "tls://127.0.0.1" in done.stderr
