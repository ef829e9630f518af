"""The results of `compare` and `tune` that release 0.3.0 pickled, under module names now gone."""

import pickle
import subprocess
import sys

import pytest

from scalable_kpca import Comparison, ComparisonDisplay, Tuning
from scalable_kpca.analysis.comparing.runs import Run
from scalable_kpca.analysis.tuning.display import TuningDisplay
from scalable_kpca.analysis.tuning.parallel_analysis import Structure
from scalable_kpca.analysis.tuning.trials import Trials

from ..io.model_kinds import RELEASED

OLD_MODULES = {
    Comparison: "result",
    Run: "runs",
    ComparisonDisplay: "display",
    Tuning: "tuning",
    Structure: "parallel_analysis",
    Trials: "trials",
    TuningDisplay: "evidence",
}


@pytest.mark.parametrize("kind", OLD_MODULES, ids=lambda kind: kind.__name__)
def test_a_class_is_found_where_it_was_pickled(kind):
    reference = f"cscalable_kpca.analysis.{OLD_MODULES[kind]}\n{kind.__name__}\n."
    assert pickle.loads(reference.encode()) is kind


def test_they_open_and_print_in_a_process_that_has_imported_nothing_of_ours():
    names = ("comparison", "tuning", "tuning_for_a_target")
    files = [RELEASED / "v0.3.0" / "pickles" / f"{name}.pickle" for name in names]
    script = "import pickle, sys\nfor name in sys.argv[1:]: print(pickle.load(open(name, 'rb')))"
    done = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for word in ("nystrom 10", "excess", "r2"):
        assert word in done.stdout
