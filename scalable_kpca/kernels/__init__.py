"""What k(x, y) is. Pass a kernel by name, or as an object: `KernelPCA(kernel=Matern(nu=2.5))`."""

from .base import Constant, Kernel, Product, Sum
from .diffusion import Diffusion
from .distance import Distance
from .inner_product import Cosine, InnerProductKernel, Linear, Polynomial, Sigmoid
from .radial import RBF, Laplacian, Matern, RadialKernel
from .tanimoto import Tanimoto

__all__ = [
    "RBF",
    "Constant",
    "Cosine",
    "Diffusion",
    "Distance",
    "InnerProductKernel",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Product",
    "RadialKernel",
    "Sigmoid",
    "Sum",
    "Tanimoto",
]

# Pickles then name this module, and not the files that the classes happen to be in.
for _name in __all__:
    globals()[_name].__module__ = __name__
