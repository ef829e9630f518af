"""Noticing that a detector's `estimator` was replaced, refitted or given other parameters."""

from typing import Any, NamedTuple, Self

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from ..data.arrays import Array
from ..errors import InputError
from ..model.file import RUN_OPTIONS
from ..model.streaming.changes import are_equal, check_settings
from .kernel_pca import KernelPCA
from .parameters import settings_of
from .state import model_of


class Snapshot(NamedTuple):
    """A detector's `estimator` parameter, as it was when the detector got its `estimator_`.

    Each method is given the present value of that parameter.

    Attributes
    ----------
    estimator
        The object itself, which may be None or a `FrozenEstimator`.
    unfitted_copy
        A clone, which keeps the parameters that the object had.
    eigenvalues
        The eigenvalues that the object had, or None if it was not fitted.
    """

    estimator: Any
    unfitted_copy: Any
    eigenvalues: Array | None

    @classmethod
    def of(cls, estimator: Any) -> Self:
        inner = unfrozen(estimator)
        unfitted_copy = None if inner is None else clone(inner)
        return cls(estimator, unfitted_copy, getattr(inner, "eigenvalues_", None))

    def has_new_model(self, estimator: Any) -> bool:
        """Whether the estimator has since been fitted, or replaced by one that is fitted."""
        eigenvalues = getattr(unfrozen(estimator), "eigenvalues_", None)
        return eigenvalues is not None and not are_equal(eigenvalues, self.eigenvalues)

    def has_same_settings(self, estimator: Any) -> bool:
        """Whether the parameters are as they were, apart from the seed and how a fit runs."""
        now = unfrozen(estimator)
        then = self.unfitted_copy
        if not (isinstance(now, KernelPCA) and isinstance(then, KernelPCA)):
            return now is then
        return all(
            are_equal(value, getattr(then, name))
            for name, value in now.get_params(deep=False).items()
            if name not in (*RUN_OPTIONS, "random_state")
        )

    def is_replaced_by(self, estimator: Any) -> bool:
        """Whether the estimator is another object, and not merely an equal copy."""
        if estimator is self.estimator:
            return False
        return not self.has_same_settings(estimator) or self.has_new_model(estimator)


def unfrozen(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def check_unchanged(estimator: KernelPCA) -> None:
    """Refuse a fitted estimator whose parameters are no longer those of its model."""
    model = model_of(estimator)
    # A loaded model may name a solver of the user's that is unknown here, and does not matter.
    settings = settings_of(clone(estimator).set_params(solver="auto"))
    check_settings(model, settings, getattr(estimator, "feature_names_in_", None))
    asked = settings.choices["n_components"]
    if model.origin.choices.get("n_components", asked) != asked:
        raise InputError(
            "n_components has changed since the model was fitted. Set it back, or fit again."
        )
