"""Kernels written as a user would write them, against the built-in Matérn."""

import time

import numpy as np
from scipy.spatial.distance import cdist

from scalable_kpca import KernelPCA
from scalable_kpca.kernels import Kernel, Matern, RadialKernel

from . import datasets
from .publish import publish, table


class OwnMatern(RadialKernel):
    positive_definite = True

    def profile(self, t):
        r = np.sqrt(6 * t)
        return (1 + r) * np.exp(-r)


class RationalQuadratic(RadialKernel):
    positive_definite = True

    def profile(self, t):
        return (1 + t / 2) ** -2


class CalledMatern(Kernel):
    positive_definite = True

    def __call__(self, X, Y):
        r = np.sqrt(6 / X.shape[1]) * cdist(X, Y)
        return (1 + r) * np.exp(-r)


def run(folder, options):
    X = datasets.mixture(1600 if options.quick else 20_000, 9, np.float64)
    kernels = {
        "built-in Matérn": Matern(),
        "Matérn, from a profile": OwnMatern(),
        "rational quadratic, from a profile": RationalQuadratic(),
        "Matérn, from `__call__`": CalledMatern(),
    }
    times, values = {name: [] for name in kernels}, {}
    for _ in range(2 if options.quick else 6):
        for name, kernel in kernels.items():
            started = time.perf_counter()
            values[name] = KernelPCA(10, kernel=kernel, tol=0, random_state=0).fit(X).eigenvalues_
            times[name].append(time.perf_counter() - started)
    for name in kernels:
        if "Matérn" in name and not np.allclose(values[name], values["built-in Matérn"], 1e-9):
            raise SystemExit(f"Wrong answer: {name}.")
    seconds = {name: np.median(each[1:]) for name, each in times.items()}  # the first compiles
    rows = [
        [name, f"{each:.2g} s", f"{each / seconds['built-in Matérn']:.2f}x"]
        for name, each in seconds.items()
    ]
    text = table(["kernel", "time, median of five", "of the built-in's"], rows)
    publish("extending.md", "extending", text, quick=options.quick)
    return "a user's Matérn kernels, against the built-in one"
