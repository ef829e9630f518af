import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from scalable_kpca import KernelPCA, NoveltyDetector
from scalable_kpca.solvers import RandomFourier
from scalable_kpca.solvers.registry import SOLVERS

ESTIMATORS = [
    KernelPCA(),
    KernelPCA(2, kernel="precomputed"),
    *(KernelPCA(2, kernel="rbf", solver=name) for name in SOLVERS if name != "fourier"),
    KernelPCA(2, kernel="rbf", solver=RandomFourier(50)),
    NoveltyDetector(false_alarm_rate=0.1),
]


# The checks use tiny and odd data, on which warnings are in order.
@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelPCAWarning")
@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_check(estimator, check):
    check(estimator)
