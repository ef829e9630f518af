"""From scikit-learn's way of naming a kernel to a kernel object, and back."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ..errors import InputError
from .base import Constant, Kernel, Product, Sum
from .diffusion import Diffusion
from .distance import CdistDistance, Distance, PrecomputedDistance
from .external import Pairwise, Precomputed
from .histogram import AdditiveChiSquared, ChiSquared
from .inner_product import Cosine, Linear, Polynomial, Sigmoid
from .radial import RBF, Laplacian, Matern
from .tanimoto import Tanimoto

KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "rbf": RBF,
    "laplacian": Laplacian,
    "matern": Matern,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "sigmoid": Sigmoid,
    "cosine": Cosine,
    "tanimoto": Tanimoto,
    "diffusion": Diffusion,
    "precomputed": Precomputed,
    "chi2": ChiSquared,
    "additive_chi2": AdditiveChiSquared,
}
_SAVED = KERNELS | {
    "sum": Sum,
    "product": Product,
    "constant": Constant,
    "distance": Distance,
    "cdist_distance": CdistDistance,
    "precomputed_distance": PrecomputedDistance,
}


def make_kernel(kernel: Any, options: dict[str, Any] | None = None, **offered: Any) -> Kernel:
    """A new kernel object. One given by name takes what it can use of `offered`."""
    if isinstance(kernel, Kernel):
        made = clone(kernel)
    elif callable(kernel):
        made = Pairwise(kernel, options or {})
    elif isinstance(kernel, str) and kernel in KERNELS:
        made = KERNELS[kernel]()
        made.set_params(**{name: offered[name] for name in made.get_params() if name in offered})
        if isinstance(made, Matern | Diffusion):
            made.set_params(**(options or {}))
    else:
        raise InputError(
            f"Unknown kernel {kernel!r}. Use one of {', '.join(KERNELS)}, a callable or a Kernel "
            "object. For a metric of scipy, use kernels.Distance."
        )
    made.check_parameters()
    if isinstance(made, Distance) and not made.has_coordinates:
        return PrecomputedDistance()
    return made


def kernel_name(kernel: object) -> str | None:
    """The name of a built-in kernel; None for a callable or a user's class."""
    if callable(getattr(kernel, "metric", None)):
        return None
    return next((name for name, kind in _SAVED.items() if type(kernel) is kind), None)


def _option_entry(value: Any) -> Any:
    if isinstance(value, Kernel):
        return kernel_entry(value)
    if isinstance(value, slice):
        bounds = value.start, value.stop, value.step
        return {"slice": [None if bound is None else int(bound) for bound in bounds]}
    if np.ndim(value):
        return [_option_entry(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _option_from(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return slice(*entry["slice"]) if "slice" in entry else kernel_from(entry)


def kernel_entry(kernel: Any) -> dict[str, Any]:
    """A kernel in plain values or, if it is the user's code, with that code as "object"."""
    if name := kernel_name(kernel):
        parameters = kernel.get_params(deep=False)
        options = {key: _option_entry(value) for key, value in parameters.items()}
        return {"name": name, "options": options}
    if isinstance(kernel, Pairwise):
        return {"object": kernel.metric, "options": kernel.options}
    return {"object": kernel, "options": None}


def kernel_from(entry: dict[str, Any]) -> Any:
    """The kernel that `kernel_entry` has described."""
    if "name" in entry:
        kind = _SAVED[entry["name"]]
        parameters = {key: _option_from(value) for key, value in entry["options"].items()}
        kernel = kind(**parameters)
        kernel.check_parameters()
        return kernel
    options = entry["options"]
    return entry["object"] if options is None else Pairwise(entry["object"], options)
