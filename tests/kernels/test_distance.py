import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from scalable_kpca import InputError, KernelPCA, load
from scalable_kpca.kernels import Distance
from scalable_kpca.solvers import Nystrom

from ..io.model_kinds import RELEASED
from ..reference import assert_close, weighted_spectrum

OF_VALUES = ["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine"]
OF_VALUES += ["euclidean", "hamming", "jensenshannon", "seuclidean", "sqeuclidean"]
OF_PRESENCES = ["dice", "jaccard", "rogerstanimoto", "sokalsneath", "yule"]


def counts(n_rows=150, seed=0):
    """Species along two gradients."""
    rng = np.random.default_rng(seed)
    optima = np.random.default_rng(9).normal(size=(30, 2))
    sites = rng.normal(size=(n_rows, 2)) * [1, 0.6]
    return rng.poisson(0.3 + 8 * np.exp(-cdist(sites, optima, "sqeuclidean"))).astype(float)


def gower(D, count=3):
    """The coordinates, their shares of the positive eigenvalues, and how to place new rows."""
    centring = np.eye(len(D)) - 1 / len(D)
    values, vectors = np.linalg.eigh(centring @ (-(D**2) / 2) @ centring)
    top = values[::-1][:count]
    axes = vectors[:, ::-1][:, :count]
    axes = axes * np.sign(axes[abs(axes).argmax(axis=0), range(count)])

    def place(new):
        return ((D**2).mean(axis=0) - new**2) / 2 @ axes / np.sqrt(top)

    return axes * np.sqrt(top), top / values[values > 0].sum(), place


def pcoa(metric, solver="auto", **options):
    return KernelPCA(3, kernel=Distance(metric, **options), solver=solver, random_state=0)


@pytest.mark.parametrize("metric", OF_VALUES + OF_PRESENCES)
def test_each_metric_gives_gower_s_coordinates(metric):
    X = counts()
    expected, shares, _ = gower(squareform(pdist(X > 0 if metric in OF_PRESENCES else X, metric)))
    model = pcoa(metric)
    assert_close(model.fit_transform(X), expected, 1e-7)
    assert model.explained_variance_ratio_ == pytest.approx(shares, 1e-7)
    assert_close(model.transform(X[:1]), expected[:1], 1e-6)


@pytest.mark.parametrize("metric", ["braycurtis", "jaccard"])
@pytest.mark.parametrize("convert", [sparse.csr_matrix, da.from_array, np.float32, np.int32])
@pytest.mark.parametrize("solver", ["exact", "lanczos", "block_lanczos", Nystrom(150)], ids=str)
def test_every_solver_and_container_places_new_rows_alike(metric, convert, solver):
    X = counts()
    new = counts(20, seed=1)
    seen = (lambda X: X > 0) if metric == "jaccard" else np.asarray
    _, _, place = gower(squareform(pdist(seen(X), metric)))
    found = pcoa(metric, solver).fit(convert(X)).transform(convert(new))
    assert_close(np.asarray(found), place(cdist(seen(new), seen(X), metric)), 2e-4)


@pytest.mark.filterwarnings("ignore:EIGH")
@pytest.mark.parametrize("metric", ["braycurtis", "jaccard"])
def test_it_agrees_with_scikit_bio(metric):
    skbio = pytest.importorskip("skbio")
    X = counts()
    distances = squareform(pdist(X > 0 if metric == "jaccard" else X, metric))
    theirs = skbio.stats.ordination.pcoa(skbio.DistanceMatrix(distances), warn_neg_eigval=False)
    ours = pcoa(metric)
    assert_close(abs(ours.fit_transform(X)), abs(theirs.samples.to_numpy()[:, :3]), 1e-7)
    assert ours.eigenvalues_ == pytest.approx(theirs.eigvals[:3].to_numpy())
    assert ours.explained_variance_ratio_ == pytest.approx(
        theirs.proportion_explained[:3].to_numpy()
    )


def test_euclidean_distances_give_pca(X):
    assert_close(abs(pcoa("euclidean").fit_transform(X + 1e5)), abs(PCA(3).fit_transform(X)), 1e-7)


def test_mahalanobis_distances_use_the_covariance_of_all_rows():
    X = np.unique(counts(3000)[:, :3], axis=0)  # A distance of 0 has no relative error.
    assert len(X) > 400
    assert_close(pdist(pcoa("mahalanobis").fit_transform(X)), pdist(X, "mahalanobis"), 1e-7)


def test_an_approximation_states_its_error():
    X = counts(1500)
    fitted = pcoa("braycurtis", Nystrom(100)).fit(X)
    exact = pcoa("braycurtis").fit(X)
    error = abs(fitted.eigenvalues_ / exact.eigenvalues_ - 1).max()
    assert error < 3 * fitted.report_.estimated_error < 0.1


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_an_update_of_few_rows_stays_near_the_whole_fit(first):
    X = counts(600)
    updated = getattr(pcoa("braycurtis"), first)(X[:300]).partial_fit(X[300:])
    assert updated.eigenvalues_ == pytest.approx(pcoa("braycurtis").fit(X).eigenvalues_, 0.02)


def test_empty_samples_are_alike_and_far_from_all_others():
    X = np.vstack([counts(40), np.zeros((2, 30))])
    for metric, seen in (("braycurtis", X), ("jaccard", X > 0)):
        expected = gower(np.nan_to_num(squareform(pdist(seen, metric))))[0]
        assert_close(pcoa(metric).fit_transform(X), expected, 1e-7)


def test_options_functions_and_negative_values(X):
    for kernel, D in (
        (pcoa("minkowski", p=3), pdist(X, "minkowski", p=3)),
        (pcoa("canberra"), pdist(X, "canberra")),
        (pcoa("cityblock", w=[1, 2], columns=[0, 2]), pdist(X[:, ::2], "cityblock", w=[1, 2])),
        (pcoa(lambda x, y: abs(x - y).sum()), pdist(X, "cityblock")),
    ):
        assert_close(kernel.fit_transform(X), gower(squareform(D))[0], 1e-6)


@pytest.mark.parametrize("metric", ["braycurtis", "mahalanobis", "precomputed"])
def test_a_saved_model_places_rows_on_the_same_axes(metric, tmp_path):
    X = counts()
    new = counts(9, seed=1)
    if metric == "precomputed":
        new = cdist(new, X, "braycurtis")
        X = cdist(X, X, "braycurtis")
        _, _, place = gower(X)
        assert_close(pcoa(metric).fit(X).transform(new), place(new), 1e-7)
    model = pcoa(metric).fit(X)
    model.save(tmp_path / "model")
    for restored in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_close(restored.transform(new), model.transform(new), 1e-12)
        assert_close(restored.fit_transform(X), model.transform(X), 1e-7)


def test_cross_validation_cuts_a_distance_matrix_both_ways():
    X = counts()
    ways = ("precomputed", cdist(X, X, "braycurtis")), ("braycurtis", X)
    first, second = (
        cross_val_predict(make_pipeline(pcoa(metric), KNeighborsRegressor()), given, X[:, 0], cv=2)
        for metric, given in ways
    )
    assert first == pytest.approx(second)


@pytest.mark.parametrize(
    ("model", "X", "named"),
    [
        (pcoa("bray"), counts(), "metric.*'braycurtis'.*'bray'"),
        (pcoa("jaccard", p=2), counts(), r"\bp\b.*'minkowski'"),
        (pcoa("jaccard").set_params(standardize=True), counts(), "standardize=True"),
        (pcoa("cosine"), np.vstack([np.zeros(30), counts()[1:]]), "cosine"),
        (pcoa("precomputed"), counts(), "150 x 30"),
        (pcoa("precomputed"), counts() @ counts().T, "kernel='precomputed'"),
        (pcoa("precomputed"), np.triu(cdist(counts(), counts())), "symmetric"),
    ],
)
def test_bad_input_is_named(model, X, named):
    with pytest.raises(InputError, match=named):
        model.fit(X)


def test_the_command_line(kpca):
    X = counts(60)
    D = cdist(X, X, "braycurtis")
    expected, shares, _ = gower(D)
    names = [f"site{n}" for n in range(60)]
    pd.DataFrame(X.astype(int), names).add_prefix("otu").T.to_csv("otus.tsv", sep="\t")
    pd.DataFrame(D, names, names).to_csv("distances.tsv", sep="\t")
    for given in (
        "otus.tsv --transpose --distance braycurtis",
        "distances.tsv --distance precomputed",
    ):
        said = kpca(f"fit {given} -k 3 -o model --scores s.npy --json").json
        assert said["explained_variance_ratio"] == pytest.approx(shares)
        assert_close(np.load("s.npy"), expected, 1e-7)

    refusal = kpca("fit otus.tsv -o m --distance jaccard --importances i.csv")
    assert refusal.status == 2 and "loadings" in refusal.err
    kpca("fit distances.tsv --distance precomputed -o model")
    refusal = kpca("update model distances.tsv")
    assert refusal.status == 2 and "precomputed" in refusal.err


@pytest.mark.parametrize("flag", ["", "--transpose"])
def test_numbered_species_and_new_ones(kpca, flag):
    def write(name, X):
        table = pd.DataFrame(X.astype(int), columns=4000 + 7 * np.arange(X.shape[1]))
        table = table.add_prefix("site", axis=0)
        if flag:
            table.T.assign(taxonomy="k__Bacteria").to_csv(name, sep="\t", index_label="#OTU ID")
        else:
            table.to_csv(name, sep="\t", index_label="site")

    X = counts(60)
    write("old.tsv", X)
    write("new.tsv", np.column_stack([X, X[:, 0]]))
    expected = gower(cdist(X, X, "braycurtis"))[0]
    kpca(f"fit old.tsv {flag} --distance braycurtis -k 3 -o model --scores s.npy")
    assert_close(np.load("s.npy"), expected, 1e-7)
    refusal = kpca("transform model new.tsv -o n.npy")
    assert refusal.status == 2 and "4210" in refusal.err and "--exclude" in refusal.err
    kpca("transform model new.tsv -o n.npy --exclude 4210")
    assert_close(np.load("n.npy"), expected, 1e-7)


def test_every_metric_is_zero_from_a_row_to_itself():
    X = np.random.default_rng(0).random((100, 30)) < 0.3
    for metric in ("russellrao", "dice", "yule", "sokalsneath", "rogerstanimoto", "hamming"):
        expected = -0.5 * squareform(pdist(X, metric)) ** 2
        assert np.allclose(Distance(metric)(X, X), expected)
    spectrum = weighted_spectrum(-0.5 * squareform(pdist(X, "russellrao")) ** 2, np.ones(100))
    fitted = KernelPCA(2, kernel=Distance("russellrao")).fit(X)
    assert_close(fitted.explained_variance_ratio_, spectrum[:2] / spectrum.clip(0).sum(), 1e-9)


def test_a_model_of_an_earlier_release_keeps_the_distance_that_it_was_fitted_with(tmp_path):
    old = load(RELEASED / "v0.3.0" / "distance_russellrao.kpca")
    old.save(tmp_path / "model")
    for model in (
        old,
        load(tmp_path / "model").set_params(keep_axes=False).partial_fit(old.X_fit_),
    ):
        scores = model.eigenvectors_ * np.sqrt(model.eigenvalues_)
        assert_close(model.transform(model.X_fit_), scores, 1e-9)


@pytest.mark.parametrize("solver", ["exact", "lanczos", Nystrom(20)], ids=str)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_bray_curtis_refuses_one_negative_value(solver, convert):
    spoiled = counts().astype(float)
    spoiled[97, 3] = -0.5
    with pytest.raises(InputError, match=r"braycurtis.*-0\.5"):
        pcoa("braycurtis", solver).fit(convert(spoiled))
    with pytest.raises(InputError, match=r"braycurtis.*-0\.5"):
        pcoa("braycurtis", solver).fit(convert(counts())).transform(convert(spoiled))
