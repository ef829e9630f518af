import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalable_kpca import NoveltyDetector

from ..model.test_monitoring import awkward, related
from .test_onnx import run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("source", [awkward, lambda n_rows, seed: related(n_rows, 90, seed)])
def test_the_combined_statistic_with_collinear_constant_or_many_columns(source, dtype):
    detector = NoveltyDetector(None, 0.1, random_state=0).fit(source(80, 0).astype(dtype))
    new = source(20, 1).astype(dtype)
    new[10:, 4] += 1
    _, errors, alarms = run(detector.to_onnx(), new)
    assert_allclose(errors, -detector.score_samples(new), 1e-3 if dtype == np.float32 else 1e-7)
    assert list(alarms) == list(detector.predict(new) < 0) and alarms[10:].all()
