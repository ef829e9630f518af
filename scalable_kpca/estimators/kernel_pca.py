"""The scikit-learn estimator. It translates; the work is done in the layers below."""

import threading
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from os import PathLike
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..accuracy.verdict import ErrorEstimate
from ..aliases import old_document
from ..backends.base import Backend
from ..data.arrays import Array, Matrix
from ..data.inputs import as_pandas, as_rows, is_dask
from ..data.rows import Rows
from ..data.weights import Weighing, as_weights
from ..errors import InputError
from ..export import exported
from ..kernels import Kernel
from ..kernels.names import KERNELS, kernel_entry, make_kernel
from ..model.document import check_version, model_document, model_from
from ..model.encoding import Encoding
from ..model.explaining.assessment import DEFAULT_SAMPLED_ROWS, assess
from ..model.explaining.goodness import goodness
from ..model.explaining.importances import importances
from ..model.explaining.loadings import correlations
from ..model.file import Saved, write_model
from ..model.fitted import Model
from ..model.fitting.finishing.signs import Scoring
from ..model.fitting.fit import Fit, fit_model
from ..model.fitting.settings import Settings, draw_seed
from ..model.streaming.changes import check_settings
from ..model.streaming.updating import update_model
from ..operators.mapping import RowMap, apply_to_block
from ..operators.projection import AffineMap
from ..parallel import costs
from ..parallel.runner import Runner
from ..parallel.threads import blas_threads
from ..solvers.registry import make_solver
from ..storage.locations import locate
from .validation import (
    as_input,
    check_row_order,
    checked_input,
    for_output,
    keeps_dask_index,
    like_dask_input,
    named_rows,
    names_of,
    record_columns,
    result_dtype,
    with_dask_index,
)

# Outside the estimators, which must pickle: a batch from another thread waits its turn.
_UPDATING: WeakKeyDictionary[object, threading.Lock] = WeakKeyDictionary()
_PREPARED: WeakKeyDictionary[object, tuple[Model, Model]] = WeakKeyDictionary()  # for a few rows


def _has_rows(estimator: "KernelPCA") -> bool:
    return not estimator.__sklearn_tags__().input_tags.pairwise


def _weights_for(X: Any, sample_weight: Any, rows: Rows, runner: Runner) -> Rows | None:
    check_row_order(X, sample_weight, "sample_weight")
    return as_weights(sample_weight, rows.n_rows, runner)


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
        "additive_chi2", "precomputed", a function of two rows, or a kernel object, such as
        `kernels.Distance("braycurtis")`.
    gamma : float, "scale", "median" or None, default=None
        None is 1 / n_features. "scale" is 1 / X.var(axis=0).sum(). "median" is one over the
        median squared distance (Manhattan distance, for "laplacian") among 1,000 sampled rows.
    degree : float, default=3
        Of the "poly" kernel.
    coef0 : float, default=1
        The constant in the "poly" and "sigmoid" kernels.
    kernel_params : dict, optional
        Keyword arguments for a callable kernel, or `{"nu": 2.5}` for "matern".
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
    explained_variance_ : ndarray
        The variance in feature space that each column of the scores explains. After `fit` it is
        `eigenvalues_ / N`. With weights, N is their sum.
    explained_variance_ratio_ : ndarray
        The same, as a share of the total: the trace of the centred Gram matrix, or of its
        positive part, over N.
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

    __module__ = "scalable_kpca"  # so that pickles name only what is public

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
        fit_for_scores(self, X, False, sample_weight)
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
        (_, scores, _), rows = fit_for_scores(self, X, not is_dask(X), sample_weight)
        if scores is None or keeps_dask_index(self, X):
            return self._scores(X)
        return for_output(self, like_dask_input(scores, rows)) if is_dask(X) else scores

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
        with _UPDATING.setdefault(self, threading.Lock()):
            self._update(X, sample_weight)
        return self

    def _update(self, X: Any, sample_weight: Any) -> None:
        model: Model | None = getattr(self, "_model", None)
        runner = runner_for(self)
        if model is None:
            rows = named_rows(X, runner)
        else:
            names = getattr(self, "feature_names_in_", None)
            rows = as_rows(checked_input(self, X), runner)
            rows = replace(rows, column_names=None if names is None else [*names])
            if sample_weight is None and (encoding := Encoding.of(model.encoding)).weight_column:
                sample_weight = encoding.weights_in(as_pandas(X))
        weights = _weights_for(X, sample_weight, rows, runner)
        with blas_threads(runner.local_threads):
            updated = update_model(model, settings_of(self), rows, weights, runner, self.keep_axes)
        if model is None:
            record_columns(self, X)
        self._adopt(updated)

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
        return self._model.inverse_map(result_dtype(scores)).apply(scores, runner_for(self))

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
        _ = model_of(self)
        X = checked_input(self, X)
        return applied(self, lambda model: model.statistics_map(result_dtype(X)), X)[:, 0]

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
        values = correlations(scoring, *self._weighted_rows(X, sample_weight))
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
        values = importances(scoring, *self._weighted_rows(X, sample_weight))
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
        return goodness(model_of(self).projection, *self._weighted_rows(X, sample_weight))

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
            weights = _weights_for(X, sample_weight, rows, runner)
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
    def eigenvectors_(self) -> Array:
        vectors = model_of(self).eigenvectors
        if vectors is None:
            raise AttributeError(
                f"The {self.report_.solver} solver keeps nothing of size N, so there is no "
                "eigenvectors_ or X_fit_. Use transform(X) / sqrt(eigenvalues_) for the former, "
                "or an exact solver such as 'block_lanczos'."
            )
        return vectors if (weight := self._model.mean_weight) == 1 else vectors / weight**0.5

    @property
    def X_fit_(self) -> Matrix:
        features = model_of(self).projection.features
        _ = self.eigenvectors_
        if (rows := features.landmarks) is None:
            return self._model.rows
        return rows if features.kernel.base.has_coordinates else rows[:, :-1]

    @property
    def encoding_(self) -> dict[str, Any] | None:
        return model_of(self).encoding

    @property
    def dual_coef_(self) -> Array:
        return self._inverse(AttributeError).weights

    @property
    def X_transformed_fit_(self) -> Array:
        return self._inverse(AttributeError).features.landmarks @ self._model.mixing

    @property
    def alpha_(self) -> float | None:
        self._inverse(AttributeError)
        return self._model.alpha

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        kernel = KERNELS.get(self.kernel) if isinstance(self.kernel, str) else self.kernel
        tags.input_tags.pairwise = not getattr(kernel, "has_coordinates", True)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.device is not None:  # by name, so that the pickle opens without torch
            state["device"] = str(self.device)
        if "_model" in state:
            state["_model"] = model_document(state["_model"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the pickle takes its default.
        super().__setstate__(vars(KernelPCA()) | state)
        if (model := state.get("_model")) is not None:
            document = model if isinstance(model, dict) else old_document(model, kernel_entry)
            check_version(document, "The pickle")
            self._model = model_from(document)

    def _inverse(self, missing: type[Exception]) -> AffineMap:
        inverse = model_of(self).inverse
        if inverse is None:
            raise missing("There is no inverse map. Fit with fit_inverse_transform=True.")
        return inverse

    def _scores(self, X: Any) -> Any:
        _ = model_of(self)
        data = checked_input(self, X)
        apply = partial(applied, self, lambda model: model.scoring.row_map(result_dtype(data)))
        if keeps_dask_index(self, X):
            return with_dask_index(apply, X)
        return for_output(self, apply(data))

    def _weighted_rows(self, X: Any, sample_weight: Any) -> tuple[Rows, Runner]:
        rows = as_rows(checked_input(self, X), runner := runner_for(self))
        weighing = Weighing.of(_weights_for(X, sample_weight, rows, runner), runner)
        return weighing.applied_to(rows, runner), runner

    def _adopt(self, model: Model) -> None:
        self._model = model
        values = model.mean_weight * model.eigenvalues
        limits = np.finfo(model.dtype)
        size = float(values.sum() + abs(model.mean_weight * model.trace))
        dtype = (
            model.dtype
            if not size or 1e12 * limits.tiny.item() < size < limits.max.item()
            else float
        )
        self.eigenvalues_ = values.astype(dtype)
        variances = model.column_variances
        total = model.trace / model.n_samples
        self.explained_variance_ = variances.astype(dtype)
        self.explained_variance_ratio_ = (variances / (total or np.inf)).astype(dtype)
        self.n_components_ = self._n_features_out = len(model.eigenvalues)
        self.n_samples_ = model.n_samples
        self.gamma_ = model.gamma
        self.report_ = model.report
        self.n_iter_ = model.report.passes


def fit_for_scores(
    estimator: KernelPCA, X: Any, wanted: Scoring, sample_weight: Any = None
) -> tuple[Fit, Rows]:
    settings = settings_of(estimator)
    runner = runner_for(estimator)
    rows = named_rows(X, runner)
    weights = _weights_for(X, sample_weight, rows, runner)
    checkpoint = None if estimator.checkpoint is None else locate(estimator.checkpoint)
    with blas_threads(runner.local_threads):
        fit = fit_model(settings, rows, weights, runner, checkpoint, wanted)
    # Only now, so that a fit that fails leaves an earlier one whole.
    record_columns(estimator, X)
    estimator._adopt(fit.model.detached_from(rows.whole) if estimator.copy_X else fit.model)
    return fit, rows


def keep_encoding(estimator: KernelPCA, encoding: dict[str, Any]) -> None:
    estimator._model = replace(estimator._model, encoding=encoding)


def _refuse_overruled(estimator: KernelPCA) -> None:
    """Kernel parameters that could have no effect, so that a search over them would find none."""
    kernel = estimator.kernel
    defaults = KernelPCA()
    if isinstance(kernel, str):  # as in scikit-learn, one grid may serve several of these
        if estimator.kernel_params and kernel != "matern":
            raise InputError(
                f"kernel_params has no effect on kernel={kernel!r}. Set gamma, degree or coef0."
            )
        return
    is_ours = isinstance(kernel, Kernel)
    for name in ("gamma", "degree", "coef0", *["kernel_params"] * is_ours):
        value = getattr(estimator, name)
        own = getattr(kernel, name, None)
        leaves = kernel.leaf_kernels() if is_ours and name == "gamma" else ()
        is_open = any(getattr(leaf, name, 0) is None for leaf in leaves)
        if not is_open and value not in (getattr(defaults, name), own):
            place = "kernel__gamma" if hasattr(kernel, "get_params") else "kernel_params"
            raise InputError(
                f"{name}={value!r} would be ignored beside kernel={kernel!r}, which has its own "
                f"parameters. Leave it unset, and set them there, as in {place}."
            )


def settings_of(estimator: KernelPCA) -> Settings:
    values = {field.name: getattr(estimator, field.name) for field in fields(Settings)}
    named = {"gamma": None, "degree": estimator.degree, "coef0": estimator.coef0}
    values["kernel"] = make_kernel(estimator.kernel, estimator.kernel_params, **named)
    _refuse_overruled(estimator)
    if (own := getattr(values["kernel"], "gamma", None)) is not None:
        values["gamma"] = own
    values["solver"] = make_solver(estimator.solver, estimator.eigen_solver)
    return Settings(**values)


def check_unchanged(estimator: KernelPCA) -> None:
    """Refuse an estimator whose settings are no longer those of its model."""
    # A loaded model may name a solver of the user's, which is of no matter here.
    model = model_of(estimator)
    settings = settings_of(clone(estimator).set_params(solver="auto"))
    check_settings(model, settings, getattr(estimator, "feature_names_in_", None))
    asked = settings.choices["n_components"]
    if model.origin.choices.get("n_components", asked) != asked:
        raise InputError(
            "n_components has changed since the model was fitted. Set it back, or fit again."
        )


def runner_for(estimator: KernelPCA) -> Runner:
    return Runner(estimator.n_jobs, estimator.memory_limit, estimator.verbose, estimator.device)


def applied(estimator: KernelPCA, map_of: Callable[[Model], RowMap], X: Any) -> Any:
    """A few rows are one block, which needs neither a runner nor a task."""
    projection = (model := model_of(estimator)).projection
    is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and estimator.device is None
    if not (is_plain and len(X) * projection.features.rank <= costs.CACHED_VALUES):
        return map_of(model).apply(X, runner_for(estimator))
    source, prepared = _PREPARED.get(estimator, (None, model))
    if source is not model:
        projection = replace(projection, features=projection.features.prepared())
        _PREPARED[estimator] = model, (prepared := replace(model, projection=projection))
    with np.errstate(over="ignore", invalid="ignore"):  # as in a task, whose sums are checked
        return apply_to_block(X, 0, map_of(prepared), Backend())


def model_of(estimator: KernelPCA) -> Model:
    if not hasattr(estimator, "_model"):
        check_is_fitted(estimator)
    return estimator._model


def saved_of(estimator: KernelPCA) -> Saved:
    names = getattr(estimator, "feature_names_in_", None)
    parameters = estimator.get_params(deep=False)
    return Saved(model_of(estimator), parameters, None if names is None else [*names])


def restored(saved: Saved) -> KernelPCA:
    estimator = KernelPCA(**saved.parameters)
    estimator._adopt(saved.model)
    estimator.n_features_in_ = len(saved.model.columns.mean)
    if saved.column_names is not None:
        estimator.feature_names_in_ = np.array(saved.column_names, dtype=object)
    return estimator
