"""What an update cannot follow: another kernel, or rows that call for another scaling or gamma."""

from copy import copy
from typing import Any

import numpy as np
from dask.tokenize import tokenize
from scipy import sparse
from sklearn.base import BaseEstimator

from ...data.arrays import Matrix
from ...data.moments import Moments
from ...errors import InputError, SettingError
from ...kernels import Kernel
from ..fitted import Model, total_spread
from ..fitting.settings import Settings

_N_TRIED = 5  # rows, on which two functions are compared
_UNLIKE = 0.35  # the mean relative change of variance at which a scale is no longer the data's
_MOST_GROWTH = 3  # of one column's variance; beyond it, that column takes over the components


def are_equal(first: Any, second: Any) -> bool:
    """Of two parameters, which may be numbers, lists, arrays, functions or copies of objects."""
    if first is second:
        return True
    if isinstance(first, BaseEstimator):
        return type(first) is type(second) and all(
            are_equal(value, getattr(second, name))
            for name, value in first.get_params(deep=False).items()
        )
    if callable(first) or sparse.issparse(first) or isinstance(first, dict):
        return tokenize(first) == tokenize(second)
    return bool(np.array_equal(first, second))


def _gives_same_values(leaf: Kernel, name: str, function: Any, rows: Matrix) -> bool:
    """A function may be an object with a cache, so it is judged by what it gives."""
    other = copy(leaf)
    setattr(other, name, function)
    return bool(np.allclose(other(rows, rows), leaf(rows, rows), 1e-9, 0))


def _is_same_kernel(wanted: Kernel, used: Kernel, rows: Matrix) -> bool:
    """Apart from gamma, and from whatever else the fit has taken from the data."""
    if type(wanted) is not used.requested_class:
        return False
    for name, value in wanted.get_params(deep=False).items():
        earlier = getattr(used, name)
        if name == "gamma" or (value is None and name in wanted.adapted):
            is_same = True
        elif isinstance(value, Kernel):
            is_same = _is_same_kernel(value, earlier, rows)
        elif callable(value) and value is not earlier and rows is not None:
            is_same = _gives_same_values(used, name, value, rows)
        else:
            is_same = are_equal(value, earlier)
        if not is_same:
            return False
    return True


def _has_same_gammas(model: Model, settings: Settings) -> bool:
    """A number must be the one that was used, and a rule the one that gave it."""
    leaves = [
        leaf for leaf in model.projection.kernel.base.leaf_kernels() if hasattr(leaf, "gamma")
    ]
    earlier_rules = model.origin.choices.get("gamma_rules", settings.gamma_rules)
    for rule, earlier, leaf in zip(settings.gamma_rules, earlier_rules, leaves, strict=True):
        if rule is None:
            rule = 1 / leaf.view_width(len(model.columns.mean))
        if rule != (earlier if isinstance(rule, str) else leaf.gamma):
            return False
    return True


def check_settings(model: Model, settings: Settings, names: Any) -> None:
    """`names` are those of the model's columns, or None."""
    used = model.projection.kernel
    wanted = settings.kernel.bound_to(names, len(model.columns.mean))
    points = model.projection.features.landmarks
    rows = None if points is None else used.scaling.raw(points[:_N_TRIED])
    is_same_kernel = _is_same_kernel(wanted, used.base, rows) and _has_same_gammas(model, settings)
    if not is_same_kernel or settings.standardize != (used.scaling.scale is not None):
        raise InputError(
            "The kernel or standardize has changed since the model was fitted. Set it back, or "
            "fit again."
        )


def check_scales(model: Model, settings: Settings, columns: Moments) -> None:
    """The scaling and gamma stay as they were first taken, so all the rows must still bear them."""
    kernel = model.projection.kernel
    varies = columns.variance > 0
    if not varies.any():
        return
    if kernel.scaling.scale is not None:
        ratios = np.where(varies, columns.variance / kernel.scaling.scale**2, 1)
        changes = np.maximum(ratios, 1 / ratios) - 1
        changes[varies & (model.columns.scatter == 0)] = np.inf  # which was given no scale
        if changes[varies].mean() > _UNLIKE:
            raise _unlike_column(int(changes.argmax()))
        if ratios.max() > _MOST_GROWTH:
            raise _unlike_column(int(ratios.argmax()))

    has_rule = any(isinstance(rule, str) for rule in settings.gamma_rules)
    ratio = total_spread(columns, kernel) / (model.origin.spread or np.inf)
    if has_rule and not 1 / (1 + _UNLIKE) <= ratio <= 1 + _UNLIKE:
        is_own = getattr(settings.kernel, "gamma", None) is not None
        raise SettingError(
            f"The rows now have {ratio:.2g} times the variance of the first ones, from which gamma "
            "was taken. Fit again on all the rows, or keep it on purpose with "
            f"{'kernel__gamma' if is_own else 'gamma'}={model.gamma!r}. The model is unchanged."
        )


def _unlike_column(column: int) -> SettingError:
    return SettingError(
        f"The variance of column {column} (counting from 0) has changed greatly since the first "
        "rows, from which standardize=True took its scale. Fit again on all the rows, start from "
        "a random sample, or scale the columns yourself. The model is unchanged."
    )
