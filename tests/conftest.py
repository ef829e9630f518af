import json
import os
from typing import NamedTuple

import pytest
from hypothesis import settings

from scalable_kpca.cli import main

from .reference import gaussian

settings.register_profile("quick", max_examples=8, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def X():
    return gaussian()


def _device(name):
    if not os.environ.get("KPCA_REQUIRE_TORCH"):
        pytest.importorskip("torch")
    import torch

    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(name)


@pytest.fixture(params=["cpu", "cuda"])
def torch_device(request):
    return _device(request.param)


@pytest.fixture(params=[None, "cpu", "cuda"], ids=["compiled", "torch-cpu", "torch-cuda"])
def device(request):
    return request.param and _device(request.param)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def kpca(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
