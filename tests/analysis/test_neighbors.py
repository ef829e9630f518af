"""`tune` with the diffusion kernel, which has a number of neighbours in place of gamma."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.stats import spearmanr
from sklearn.datasets import make_s_curve
from sklearn.manifold import trustworthiness
from sklearn.neighbors import kneighbors_graph

from scalable_kpca import InputError, KernelPCA, tune
from scalable_kpca.kernels import Diffusion

X, POSITION = make_s_curve(300, random_state=0)
WALK = KernelPCA(kernel="diffusion", random_state=0)


@pytest.mark.parametrize("options", [{}, {"purpose": "picture"}, {"y": POSITION}], ids=str)
def test_every_purpose_keeps_the_sheet_unrolled(options):
    choice = tune(WALK, X, **options)
    frame = choice.to_frame().set_index("n_neighbors")
    assert choice.gamma is None and choice.estimator.kernel.n_neighbors == choice.n_neighbors
    assert choice.score == frame.loc[choice.n_neighbors, choice.metric] > 0.9
    assert f"n_neighbors = {choice.n_neighbors}" in str(choice)
    assert choice.plot().axes_[0].get_xlabel() == "n_neighbors"
    assert abs(spearmanr(choice.estimator.fit_transform(X)[:, 0], POSITION).statistic) > 0.98
    assert WALK.kernel == "diffusion"


def test_a_picture_is_judged_by_distances_along_the_data():
    # With every row as a landmark, the order of the sample does not change the walk.
    estimator = KernelPCA(kernel=Diffusion(300), random_state=0)
    choice = tune(estimator, X, purpose="picture", neighbors=[12])
    along = shortest_path(kneighbors_graph(X, 10, mode="distance"), directed=False)
    picture = choice.estimator.fit_transform(X)
    expected = trustworthiness(along, picture, n_neighbors=10, metric="precomputed")
    assert choice.score == pytest.approx(expected, abs=1e-9)


def test_there_are_always_more_landmarks_than_neighbours():
    choice = tune(KernelPCA(kernel=Diffusion(14)), X, purpose="picture")
    assert choice.to_frame()["n_neighbors"].tolist() == [5, 7, 10]
    assert choice.estimator.kernel.n_landmarks == 14
    with pytest.raises(InputError, match="neighbors"):
        tune(WALK, np.repeat(X[:4], 10, axis=0))


def test_values_for_another_kernel_are_refused():
    with pytest.raises(InputError, match="gammas"):
        tune(WALK, X, [0.1, 1])
    with pytest.raises(InputError, match="neighbors"):
        tune(KernelPCA(kernel="rbf"), X, neighbors=[5])
    with pytest.raises(InputError, match="neighbors"):
        tune(WALK, X, neighbors=[2.5])
