"""From scikit-learn's way of naming a kernel to a kernel object."""

from typing import Any

from sklearn.base import clone

from ..errors import InputError
from .base import Kernel
from .external import Pairwise, Precomputed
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
}
PAIRWISE_NAMES = ("chi2", "additive_chi2")


def make_kernel(
    kernel: Any, gamma: float, degree: float, coef0: float, options: dict[str, Any] | None
) -> Kernel:
    """Build a kernel with a numeric gamma. As in scikit-learn, it ignores what it does not use."""
    offered = {"gamma": gamma, "degree": degree, "coef0": coef0}
    if isinstance(kernel, Kernel):
        made = clone(kernel)
        if isinstance(getattr(made, "gamma", 0), str | None):
            made.gamma = gamma
    elif callable(kernel):
        made = Pairwise(kernel, options or {})
    elif kernel in PAIRWISE_NAMES:
        made = Pairwise(kernel, {"gamma": gamma} if kernel == "chi2" else {})
    elif isinstance(kernel, str) and kernel in KERNELS:
        made = KERNELS[kernel]()
        made.set_params(**{name: offered[name] for name in made.get_params() if name in offered})
        if isinstance(made, Matern):
            made.set_params(**options or {})
    else:
        raise InputError(
            f"Unknown kernel {kernel!r}. Use one of {', '.join([*KERNELS, *PAIRWISE_NAMES])}, "
            "a callable or a Kernel object."
        )
    made._check()
    return made


def kernel_name(kernel: Kernel) -> str | None:
    """The name of a built-in kernel; None for a callable or a user's class."""
    if isinstance(kernel, Pairwise):
        return kernel.metric if isinstance(kernel.metric, str) else None
    return next((name for name, kind in KERNELS.items() if type(kernel) is kind), None)
