"""From scikit-learn's way of naming a kernel to a kernel object, and back."""

from typing import Any

from sklearn.base import clone

from ..errors import InputError
from .base import Kernel
from .external import Pairwise, Precomputed
from .histogram import AdditiveChiSquared, ChiSquared
from .inner_product import Cosine, Linear, Polynomial, Sigmoid
from .radial import RBF, Laplacian, Matern

KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "rbf": RBF,
    "laplacian": Laplacian,
    "matern": Matern,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "sigmoid": Sigmoid,
    "cosine": Cosine,
    "precomputed": Precomputed,
    "chi2": ChiSquared,
    "additive_chi2": AdditiveChiSquared,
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
        if isinstance(made, Matern):
            made.set_params(**options or {})
    else:
        raise InputError(
            f"Unknown kernel {kernel!r}. Use one of {', '.join(KERNELS)}, a callable or a Kernel "
            "object."
        )
    made.check_parameters()
    return made


def kernel_name(kernel: object) -> str | None:
    """The name of a built-in kernel; None for a callable or a user's class."""
    return next((name for name, kind in KERNELS.items() if type(kernel) is kind), None)


def kernel_entry(kernel: Any) -> dict[str, Any]:
    """A kernel in plain values or, if it is the user's code, with that code as "object"."""
    if name := kernel_name(kernel):
        return {"name": name, "options": kernel.get_params()}
    if isinstance(kernel, Pairwise):
        return {"object": kernel.metric, "options": kernel.options}
    return {"object": kernel, "options": None}


def kernel_from(entry: dict[str, Any]) -> Any:
    if "name" in entry:
        kernel = KERNELS[entry["name"]](**entry["options"])
        kernel.check_parameters()
        return kernel
    options = entry["options"]
    return entry["object"] if options is None else Pairwise(entry["object"], options)
