"""The true share of the exact components' variance that some scores miss."""

import numpy as np
from scipy import sparse

from scalable_kpca.data.rows import Rows
from scalable_kpca.data.scaling import Scaling
from scalable_kpca.operators.gram import CentredGram
from scalable_kpca.operators.matrix import KernelMatrix
from scalable_kpca.operators.scaled_kernel import ScaledKernel
from scalable_kpca.parallel.runner import Runner


def variance_missed(X, kernel, scores, eigenvalues):
    """1 - tr(UᵀK̃U) / Σ λ for an orthonormal basis U of the scores, by one pass in float64."""
    basis = np.linalg.qr(scores - scores.mean(axis=0, dtype=float))[0]
    kernel = ScaledKernel(kernel, scaling=Scaling(is_sparse=sparse.issparse(X)))
    matrix = KernelMatrix.of(Rows.in_memory(X, runner := Runner()), kernel, runner)
    count = basis.shape[1]
    gram = CentredGram(matrix, n_vectors=count)
    return 1 - (basis * (gram @ basis)).sum() / eigenvalues[:count].sum()
