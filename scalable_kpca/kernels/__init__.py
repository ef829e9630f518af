"""Kernels. Pass one by name, or as an object: `KernelPCA(kernel=Matern(nu=2.5))`."""

from .base import Kernel
from .inner_product import Cosine, Linear, Polynomial, Sigmoid
from .radial import RBF, Laplacian, Matern

__all__ = ["RBF", "Cosine", "Kernel", "Laplacian", "Linear", "Matern", "Polynomial", "Sigmoid"]
