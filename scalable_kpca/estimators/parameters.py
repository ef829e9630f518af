"""Turning the parameters of a `KernelPCA` into the `Settings` and the `Runner` of a fit."""

from dataclasses import fields

from sklearn.base import BaseEstimator

from ..errors import InputError
from ..kernels import Kernel
from ..kernels.names import make_kernel
from ..model.fitting.settings import Settings
from ..parallel.runner import Runner
from ..solvers.registry import make_solver

# These are the defaults of `KernelPCA`. A parameter with such a value counts as not set.
_KERNEL_DEFAULTS = {"gamma": None, "degree": 3, "coef0": 1, "kernel_params": None}


def settings_of(estimator: BaseEstimator) -> Settings:
    values = {field.name: getattr(estimator, field.name) for field in fields(Settings)}
    values["kernel"] = make_kernel(
        estimator.kernel,
        estimator.kernel_params,
        gamma=None,
        degree=estimator.degree,
        coef0=estimator.coef0,
    )
    _refuse_ignored_parameters(estimator)

    gamma_of_kernel = getattr(values["kernel"], "gamma", None)
    if gamma_of_kernel is not None:
        values["gamma"] = gamma_of_kernel
    values["solver"] = make_solver(estimator.solver, estimator.eigen_solver)
    return Settings(**values)


def runner_for(estimator: BaseEstimator) -> Runner:
    return Runner(estimator.n_jobs, estimator.memory_limit, estimator.verbose, estimator.device)


def _refuse_ignored_parameters(estimator: BaseEstimator) -> None:
    """Refuse kernel parameters that have no effect, since a search over them would find nothing."""
    kernel = estimator.kernel
    if isinstance(kernel, str):
        # As in scikit-learn, an unused gamma, degree or coef0 passes, so one grid fits all names.
        if estimator.kernel_params and kernel not in ("matern", "diffusion"):
            raise InputError(
                f"kernel_params has no effect on kernel={kernel!r}. Set gamma, degree or coef0."
            )
        return

    for name, default in _KERNEL_DEFAULTS.items():
        value = getattr(estimator, name)
        if _takes_from_estimator(kernel, name) or value in (default, getattr(kernel, name, None)):
            continue
        place = "kernel__gamma" if hasattr(kernel, "get_params") else "kernel_params"
        raise InputError(
            f"{name}={value!r} would be ignored beside kernel={kernel!r}, which has its own "
            f"parameters. Leave it unset, and set them there, as in {place}."
        )


def _takes_from_estimator(kernel: object, name: str) -> bool:
    """Whether a kernel object or a function uses the estimator's parameter of this name."""
    if not isinstance(kernel, Kernel):
        return name == "kernel_params"
    if name != "gamma":
        return False
    return any(hasattr(leaf, "gamma") and leaf.gamma is None for leaf in kernel.leaf_kernels())
