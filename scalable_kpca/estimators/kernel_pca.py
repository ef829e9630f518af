"""The scikit-learn estimator. It translates; the work is done in the other layers."""

from os import PathLike
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ..accuracy.verdict import ErrorEstimate
from ..data.arrays import Array, Matrix
from ..data.inputs import as_rows, is_dask
from ..data.rows import Rows
from ..data.weights import Weighing
from ..errors import InputError
from ..export import exported
from ..kernels.names import KERNELS
from ..model.explaining.assessment import DEFAULT_SAMPLED_ROWS, assess
from ..model.explaining.goodness import goodness
from ..model.explaining.importances import importances
from ..model.explaining.loadings import correlations
from ..model.file import write_model
from ..model.fitted import Report
from ..model.fitting.settings import draw_seed
from ..operators.projection import AffineMap
from ..parallel.runner import Runner
from ..parallel.threads import blas_threads
from ..solvers.registry import make_solver
from ..storage.locations import locate
from .applying import apply_model
from .fitting import fit_estimator, update_estimator
from .outputs import for_output, keeps_dask_index, like_dask_input, result_dtype, with_dask_index
from .parameters import runner_for
from .state import (
    check_fitted,
    from_pickled,
    has_model,
    model_of,
    saved_of,
    to_pickled,
    variance_ratios,
    whole_model_of,
)
from .validation import as_input, checked_input, checked_weights, names_of


def _has_rows(estimator: "KernelPCA") -> bool:
    """Whether its input is rows of features, and not a precomputed matrix."""
    return not estimator.__sklearn_tags__().input_tags.pairwise


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Kernel principal component analysis, exact or approximate, in bounded memory.

    Finds the leading eigenpairs (λ, v) of the centred Gram matrix K̃. The training scores are
    v √λ, and a new row x scores k̃(x, X) v / √λ. Input may be a numpy array or memmap, a scipy
    sparse matrix, a data frame, a torch tensor, an HDF5, zarr or xarray array, or a dask array or
    dataframe.

    Parameters
    ----------
    n_components : int, float or None, default=None
        A count; a fraction of the feature-space variance, between 0 and 1; or None for all
        components that are not zero.
    kernel : str, callable or Kernel, default="linear"
        "linear", "rbf", "laplacian", "matern", "poly", "sigmoid", "cosine", "tanimoto", "chi2",
        "additive_chi2", "diffusion", "precomputed", a function of two rows, or a kernel object,
        such as `kernels.Distance("braycurtis")`.
    gamma : float, "scale", "median" or None, default=None
        None is 1 / n_features. "scale" is 1 / X.var(axis=0).sum(). "median" is one over the
        median squared distance (Manhattan distance, for "laplacian") among 1,000 sampled rows.
    degree : float, default=3
        Of the "poly" kernel.
    coef0 : float, default=1
        The constant in the "poly" and "sigmoid" kernels.
    kernel_params : dict, optional
        Keyword arguments for a callable kernel, `{"nu": 2.5}` for "matern", or
        `{"n_neighbors": 20}` for "diffusion".
    alpha : float, optional
        The ridge of the learned inverse. By default it is chosen by cross-validation.
    fit_inverse_transform : bool, default=False
        Learn a map from scores back to rows.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        scikit-learn's names for "exact", "lanczos" and "block_lanczos". Use this or `solver`.
    tol : float, optional
        The largest relative eigenvalue error wanted; 0 is working precision. A miss gives an
        `AccuracyWarning`. By default "auto" is exact up to 30,000 rows and aims at 1e-3 beyond,
        and both Lanczos solvers reach working precision.
    max_iter : int, optional
        The most passes of "block_lanczos", or restarts of "lanczos". By default 300.
    iterated_power : int or "auto", default="auto"
        Accepted for scikit-learn's sake and unused: iteration stops on `tol`.
    remove_zero_eig : bool, default=False
        Drop null components, which otherwise score zero.
    random_state : int, RandomState or Generator, optional
        With a number, the result is the same for any chunking and any number of workers.
    copy_X : bool, default=True
        Whether an exact model keeps its own copy of the training rows.
    n_jobs : int, optional
        Threads, when no dask client is active. By default every core that may be used.
    solver : str or Solver, default="auto"
        "auto", "exact", "lanczos", "block_lanczos", "nystrom", "fourier", or a solver object.
    standardize : bool, default=False
        Scale each column to mean 0 and variance 1, and keep that scaling in the model.
    memory_limit : int or str, optional
        Working memory for each process, beyond input and output, such as "500MB". By default
        half of what the process may use beside the libraries.
    checkpoint : path, optional
        A folder for the result of each pass. The same fit, run again, resumes from it.
    verbose : bool, optional
        Whether to show progress, with the time left. By default it is shown on a terminal and in
        a notebook, for work that takes more than ten seconds.
    device : str or torch.device, optional
        Where passes and `transform` run, through torch: "cuda", "cuda:1", "mps" or any other
        device. By default, compiled code on the CPU. A saved model does not depend on it.
    score_tol : float, optional
        The largest relative error wanted in any component's training scores, ‖ẑ - z‖ / ‖z‖ up to
        sign. Components that `report_.ties` lists are judged against their common span. With `tol`,
        both hold.
    variance_tol : float, optional
        The largest share of the exact components' variance that the fitted ones may miss. It is the
        quick choice for many components that serve as features. Alone, it is the only demand, at
        any number of rows. With `tol` or `score_tol`, all hold.
    whiten : bool, default=False
        Scale each component's training scores to unit variance. A null component stays zero.
    keep_axes : bool or "auto", default="auto"
        Whether `partial_fit` turns the updated components back onto the columns that the model
        had, so that what was built on the scores goes on working. "auto" does so for a model that
        began with `fit`, and not for a stream that began with `partial_fit`.

    Attributes
    ----------
    eigenvalues_ : ndarray
        Of the centred Gram matrix, descending, not divided by N. After an update that keeps its
        axes, the columns of the scores are a rotation of their components.
    eigenvectors_, X_fit_ : ndarray
        Unit eigenvectors and the training rows. Exact solvers only.
    landmarks_ : ndarray or sparse matrix
        The landmarks of a Nyström fit or of the diffusion kernel, in the units of X.
    explained_variance_ : ndarray
        The variance in feature space that each column of the scores explains. After `fit` it is
        `eigenvalues_ / N`. With weights, N is their sum.
    explained_variance_ratio_ : ndarray
        The same, as a share of the total: the trace of the centred Gram matrix, or of its
        positive part, over N. After an exact fit with an indefinite kernel, that part is found
        when this or `report_` is first read, which takes longer than the fit did.
    n_components_, n_samples_, n_features_in_, n_iter_ : int
        The numbers of components, training rows, columns and kernel passes.
    feature_names_in_ : ndarray
        Column names, if the input had them.
    gamma_ : float
        The value of gamma that was used.
    report_ : Report
        What ran, and what it reached.
    encoding_ : dict or None
        Of a model from `kpca fit`: its levels and fill values, which a data frame is given too.
    alpha_, dual_coef_, X_transformed_fit_
        The learned inverse: its ridge, its weights, and the scores that it is built on.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> kpca = KernelPCA(5, kernel="rbf", gamma="median", solver="nystrom", random_state=0)
    >>> kpca.fit_transform(load_digits().data).shape
    (1797, 5)
    """

    # Pickles then name only what is public.
    __module__ = "scalable_kpca"

    def __init__(
        self,
        n_components: float | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float | None = None,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        solver: Any = "auto",
        standardize: bool = False,
        memory_limit: int | str | None = None,
        checkpoint: str | PathLike[str] | None = None,
        verbose: bool | None = None,
        device: Any = None,
        score_tol: float | None = None,
        variance_tol: float | None = None,
        whiten: bool = False,
        keep_axes: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.solver = solver
        self.standardize = standardize
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.device = device
        self.score_tol = score_tol
        self.variance_tol = variance_tol
        self.whiten = whiten
        self.keep_axes = keep_axes

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `solver__option` also works when the solver is given by name.

        Returns
        -------
        self

        Examples
        --------
        >>> KernelPCA(solver="nystrom").set_params(solver__n_landmarks=50).solver
        Nystrom(n_landmarks=50)
        """
        solver = params.get("solver", self.solver)
        if isinstance(solver, str) and any(name.startswith("solver__") for name in params):
            params["solver"] = make_solver(solver)
        return super().set_params(**params)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components of `X`.

        Parameters
        ----------
        sample_weight : array-like, optional
            A whole number counts as so many copies of its row, and 0 leaves it out.

        Returns
        -------
        self

        Examples
        --------
        >>> KernelPCA(1).fit([[0], [3]], sample_weight=[2, 1]).eigenvalues_.round(6)
        array([6.])
        """
        fit_estimator(self, X, sample_weight, with_scores=False)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give the scores of `X`.

        Returns
        -------
        ndarray of shape (n_rows, n_components), or a dask array for a dask collection

        Examples
        --------
        >>> KernelPCA(2, kernel="rbf").fit_transform(X).shape
        (178, 2)
        """
        fit, rows = fit_estimator(self, X, sample_weight, with_scores=not is_dask(X))
        if fit.scores is None or keeps_dask_index(self, X):
            return self._scores(X)
        if is_dask(X):
            return for_output(self, like_dask_input(fit.scores, rows))
        return fit.scores

    @available_if(_has_rows)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows to a new, a fitted or a loaded model, without the earlier rows.

        The first fit or batch fixes the scaling and gamma. A finished fit keeps its columns, as
        `keep_axes` says. An exact model stays exact up to 30,000 rows, and then hands over to
        "nystrom", whose landmarks follow the rows.

        Returns
        -------
        self

        Examples
        --------
        >>> stream = KernelPCA(2, kernel="rbf", standardize=True)
        >>> stream.partial_fit(X[::2]).partial_fit(X[1::2]).n_samples_
        178
        """
        update_estimator(self, X, sample_weight)
        return self

    def transform(self, X: Any) -> Any:
        """The scores of `X`: a lazy dask array if `X` is a dask collection.

        Returns
        -------
        ndarray or dask array of shape (n_rows, n_components)

        Examples
        --------
        >>> kpca.transform(X[:5]).shape
        (5, 3)
        """
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Any:
        """Rows whose scores are about `X`, by the map that `fit_inverse_transform` learns.

        Returns
        -------
        ndarray or dask array of shape (n_rows, n_features)

        Examples
        --------
        >>> kpca.inverse_transform(kpca.transform(X[:5])).shape
        (5, 13)
        """
        self._inverse(NotFittedError)
        scores = as_input(X)
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"X has {scores.shape[1]} columns, but the model has {self.n_components_} "
                "components. Pass scores, as transform gives them."
            )
        return model_of(self).inverse_map(result_dtype(scores)).apply(scores, runner_for(self))

    def denoise(self, X: Any) -> Any:
        """Project `X` on the components and return the nearest rows in input space.

        Exact for the linear kernel and a fixed-point iteration for RBF. Other kernels use the
        learned map, so they need `fit_inverse_transform=True`.

        Returns
        -------
        ndarray or dask array of the shape of `X`

        Examples
        --------
        >>> KernelPCA(1).fit([[-2, 0], [2, 0]]).denoise([[1, 3]]).round(6)
        array([[1., 0.]])
        """
        model = model_of(self)
        X = checked_input(self, X)
        return model.denoising_map(result_dtype(X)).apply(X, runner_for(self))

    def reconstruction_error(self, X: Any) -> Any:
        """The squared feature-space distance from each row to the principal subspace.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)
            It shrinks with gamma, so it cannot choose one: use `tune` or `score`.

        Examples
        --------
        >>> KernelPCA(1).fit([[-2, 0], [2, 0]]).reconstruction_error([[1, 3]]).round(6)
        array([9.])
        """
        check_fitted(self)
        X = checked_input(self, X)
        statistics = apply_model(self, lambda model: model.statistics_map(result_dtype(X)), X)
        # The two statistics are the reconstruction error and T².
        return statistics[:, 0]

    def loadings(self, X: Any, sample_weight: Any = None) -> Any:
        """The correlation of each column of `X` with each component's scores, in one pass.

        A component that bends with a column can have no correlation with it: see `importances`.

        Returns
        -------
        pandas.DataFrame
            A row for each column. NaN where a column or a component is constant.

        Examples
        --------
        >>> kpca.loadings(X)["kernelpca0"].abs().idxmax()
        'flavanoids'
        """
        import pandas as pd

        scoring = model_of(self).scoring.scores_alone()
        rows, runner = self._weighted_rows(X, sample_weight)
        values = correlations(scoring, rows, runner)
        return pd.DataFrame(values, names_of(self), self.get_feature_names_out())

    @available_if(_has_rows)  # type: ignore[untyped-decorator]
    def importances(self, X: Any, sample_weight: Any = None) -> Any:
        """How much each component depends on each column, whether linearly or not, in one pass.

        It is the mean squared derivative of the scores along the column, in the units that the
        kernel sees, as a share of that component's total.

        Returns
        -------
        pandas.DataFrame
            A row for each column of `X`. Each component sums to 1, or is NaN if it is null.

        Examples
        --------
        >>> kpca.importances(X)["kernelpca2"].idxmax()
        'ash'
        """
        import pandas as pd

        scoring = model_of(self).scoring.scores_alone()
        rows, runner = self._weighted_rows(X, sample_weight)
        values = importances(scoring, rows, runner)
        return pd.DataFrame(values, names_of(self), self.get_feature_names_out())

    @available_if(_has_rows)  # type: ignore[untyped-decorator]
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """How well the components describe `X`, so that `GridSearchCV` can choose gamma.

        It is the scores' mean square, as a share of the mean k(x, x). That is near 0 if gamma is
        so small that all rows look alike, and if it is so large that none do. For a kernel without
        a gamma, it is minus the mean `reconstruction_error`. More components always score higher.

        Returns
        -------
        float

        Examples
        --------
        >>> [round(KernelPCA(1, kernel="rbf", gamma=gamma).fit(X[::2]).score(X[1::2]), 2)
        ...  for gamma in (1e-9, 1e-5, 1e-2)]
        [0.0, 0.28, 0.0]
        """
        projection = model_of(self).projection
        rows, runner = self._weighted_rows(X, sample_weight)
        return goodness(projection, rows, runner)

    def estimate_error(
        self, X: Any, *, n_rows: int = DEFAULT_SAMPLED_ROWS, sample_weight: Any = None
    ) -> ErrorEstimate:
        """How far each component is from the exact one, given the training data and weights.

        It costs about `n_rows` rows of the Gram matrix, and its uncertainty falls as that grows.
        For an exact fit it takes one pass over the whole matrix, and has no uncertainty.

        Returns
        -------
        ErrorEstimate

        Examples
        --------
        >>> print(kpca.estimate_error(X).eigenvalue_error < 1e-9)
        [ True  True  True]
        """
        model = model_of(self)
        runner = runner_for(self)
        rows = as_rows(checked_input(self, X), runner)
        with blas_threads(runner.local_threads):
            weights = checked_weights(X, sample_weight, rows, runner)
            return assess(model, rows, weights, runner, draw_seed(self.random_state), n_rows)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file or a URL, without pickle. `scalable_kpca.load` reads it.

        Returns
        -------
        None

        Examples
        --------
        >>> kpca.save("wine.kpca")
        """
        write_model(locate(path), saved_of(self))

    def to_onnx(self) -> Any:
        """The model as an ONNX graph from rows to scores. It needs the `onnx` extra.

        Returns
        -------
        onnx.ModelProto

        Examples
        --------
        >>> [output.name for output in kpca.to_onnx().graph.output]
        ['scores']
        """
        return exported(model_of(self), names_of(self))

    @property
    def explained_variance_ratio_(self) -> Array:
        return variance_ratios(self)

    @property
    def report_(self) -> Report:
        return whole_model_of(self).report

    @property
    def eigenvectors_(self) -> Array:
        model = model_of(self)
        if model.eigenvectors is None:
            raise self._not_kept()
        if model.mean_weight == 1:
            return model.eigenvectors
        return model.eigenvectors / model.mean_weight**0.5

    @property
    def X_fit_(self) -> Matrix:
        model = model_of(self)
        if model.eigenvectors is None:
            raise self._not_kept()
        features = model.projection.features
        if features.landmarks is None:
            return model.rows
        if features.kernel.base.has_coordinates:
            return features.landmarks
        # The rows of a precomputed matrix carry their numbers in a last column.
        return features.landmarks[:, :-1]

    @property
    def landmarks_(self) -> Matrix:
        model = model_of(self)
        features = model.projection.features
        is_table = features.kernel.base.has_coordinates
        if features.landmarks is None or model.has_eigenvectors or not is_table:
            raise AttributeError(f"This fit by the {model.report.solver} solver has no landmarks_.")
        return features.landmarks

    @property
    def encoding_(self) -> dict[str, Any] | None:
        return model_of(self).encoding

    @property
    def dual_coef_(self) -> Array:
        return self._inverse(AttributeError).weights

    @property
    def X_transformed_fit_(self) -> Array:
        return self._inverse(AttributeError).features.landmarks @ model_of(self).mixing

    @property
    def alpha_(self) -> float | None:
        self._inverse(AttributeError)
        return model_of(self).alpha

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        kernel = KERNELS.get(self.kernel) if isinstance(self.kernel, str) else self.kernel
        tags.input_tags.pairwise = not getattr(kernel, "has_coordinates", True)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return has_model(self)

    def __getstate__(self) -> dict[str, Any]:
        if has_model(self):
            whole_model_of(self)
        return to_pickled(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the pickle takes its default.
        defaults = vars(KernelPCA())
        super().__setstate__(defaults | from_pickled(state))

    def _not_kept(self) -> AttributeError:
        is_walk = model_of(self).projection.kernel.base.is_learned
        other = "" if is_walk else ", or an exact solver such as 'block_lanczos'"
        return AttributeError(
            f"The {self.report_.solver} solver keeps nothing of size N, so there is no "
            f"eigenvectors_ or X_fit_. Use transform(X) / sqrt(eigenvalues_) for the former{other}."
        )

    def _inverse(self, error_type: type[Exception]) -> AffineMap:
        """The learned inverse map. If there is none, it raises an error of this type."""
        inverse = model_of(self).inverse
        if inverse is None:
            raise error_type("There is no inverse map. Fit with fit_inverse_transform=True.")
        return inverse

    def _scores(self, X: Any) -> Any:
        """`transform`, without the wrapper that `set_output` puts around it."""
        check_fitted(self)
        data = checked_input(self, X)
        dtype = result_dtype(data)

        def scores_of(rows: Any) -> Any:
            return apply_model(self, lambda model: model.scoring.row_map(dtype), rows)

        if keeps_dask_index(self, X):
            return with_dask_index(scores_of, X)
        return for_output(self, scores_of(data))

    def _weighted_rows(self, X: Any, sample_weight: Any) -> tuple[Rows, Runner]:
        data = checked_input(self, X)
        runner = runner_for(self)
        rows = as_rows(data, runner)
        weighing = Weighing.of(checked_weights(X, sample_weight, rows, runner), runner)
        return weighing.applied_to(rows, runner), runner
