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

# Two functions are the same if they agree so closely on so many rows.
_SAME_VALUES = 1e-9
_N_TRIED_ROWS = 5
# Once the variances have changed by this share on average, a scale is no longer the data's.
_MOST_CHANGE = 0.35
# A column whose variance has grown by more than this factor takes over the components.
_MOST_GROWTH = 3


def are_equal(first: Any, second: Any) -> bool:
    """Compare two parameters: numbers, lists, arrays, functions or copies of objects."""
    if first is second:
        return True
    if isinstance(first, BaseEstimator):
        if type(first) is not type(second):
            return False
        return all(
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
    return bool(np.allclose(other(rows, rows), leaf(rows, rows), rtol=_SAME_VALUES, atol=0))


def _is_same_kernel(wanted: Kernel, used: Kernel, rows: Matrix) -> bool:
    """Compare two kernels, apart from gamma and whatever else the fit took from the data."""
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
        used = earlier if isinstance(rule, str) else leaf.gamma
        if rule != used:
            return False
    return True


def check_settings(model: Model, settings: Settings, names: Any) -> None:
    """Refuse another kernel or scaling. `names` are those of the model's columns, or None."""
    used = model.projection.kernel
    wanted = settings.kernel.bound_to(names, len(model.columns.mean))
    points = model.projection.features.landmarks
    rows = None if points is None else used.scaling.raw(points[:_N_TRIED_ROWS])
    is_same_kernel = _is_same_kernel(wanted, used.base, rows) and _has_same_gammas(model, settings)
    was_standardized = used.scaling.scale is not None
    if not is_same_kernel or settings.standardize != was_standardized:
        raise InputError(
            "The kernel or standardize has changed since the model was fitted. Set it back, or "
            "fit again."
        )


def check_scales(model: Model, settings: Settings, columns: Moments, names: Any) -> None:
    """The scaling and gamma stay as they were first taken, so all the rows must still bear them."""
    if not (columns.variance > 0).any():
        return
    _check_column_scales(model, columns, names)
    _check_gamma_rules(model, settings, columns)


def _check_column_scales(model: Model, columns: Moments, names: Any) -> None:
    scale = model.projection.kernel.scaling.scale
    if scale is None:
        return
    varies = columns.variance > 0
    ratios = np.where(varies, columns.variance / scale**2, 1)
    changes = np.maximum(ratios, 1 / ratios) - 1
    # A column that was constant has been given no scale at all.
    changes[varies & (model.columns.scatter == 0)] = np.inf
    if changes[varies].mean() > _MOST_CHANGE:
        raise _unlike_column(int(changes.argmax()), names)
    if ratios.max() > _MOST_GROWTH:
        raise _unlike_column(int(ratios.argmax()), names)


def _check_gamma_rules(model: Model, settings: Settings, columns: Moments) -> None:
    if not any(isinstance(rule, str) for rule in settings.gamma_rules):
        return
    ratio = total_spread(columns, model.projection.kernel) / (model.origin.spread or np.inf)
    if 1 / (1 + _MOST_CHANGE) <= ratio <= 1 + _MOST_CHANGE:
        return
    is_set_in_kernel = getattr(settings.kernel, "gamma", None) is not None
    parameter = "kernel__gamma" if is_set_in_kernel else "gamma"
    raise SettingError(
        f"The rows now have {ratio:.2g} times the variance of the first ones, from which gamma "
        "was taken. Fit again on all the rows, or keep it on purpose with "
        f"{parameter}={model.gamma!r}. The model is unchanged."
    )


def _unlike_column(column: int, names: Any) -> SettingError:
    name = f"{column} (counting from 0)" if names is None else repr(str(names[column]))
    return SettingError(
        f"The variance of column {name} has changed greatly since the first "
        "rows, from which standardize=True took its scale. Fit again on all the rows, start from "
        "a random sample, or scale the columns yourself. The model is unchanged."
    )
