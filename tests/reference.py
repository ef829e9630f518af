"""Kernel PCA by the textbook, in float64, sharing no code with the package."""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist


def gaussian(n_rows=200, n_columns=3, seed=0):
    """Rows with unequal column scales, so that no two eigenvalues are close."""
    scales = np.linspace(1.3, 0.7, n_columns)
    return np.random.default_rng(seed).standard_normal((n_rows, n_columns)) * scales


def embeddings(n_rows, n_columns):
    """One cloud, in which a few skewed directions stand out from many that are alike."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    X[:, :8] = (rng.gamma(2, size=(n_rows, 8)) - 2) * np.linspace(2, 1, 8)
    return X @ np.linalg.qr(rng.standard_normal((n_columns, n_columns)))[0]


def kernel_matrix(X, Y, kernel="rbf", gamma=None, degree=3, coef0=1, nu=1.5):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    gamma = 1 / X.shape[1] if gamma is None else gamma
    if kernel == "rbf":
        return np.exp(-gamma * cdist(X, Y, "sqeuclidean"))
    if kernel == "laplacian":
        return np.exp(-gamma * cdist(X, Y, "cityblock"))
    if kernel == "matern":
        r = 2 * np.sqrt(nu * gamma) * cdist(X, Y)
        return {0.5: 1, 1.5: 1 + r, 2.5: 1 + r + r**2 / 3}[nu] * np.exp(-r)
    if kernel == "poly":
        return (gamma * X @ Y.T + coef0) ** degree
    if kernel == "sigmoid":
        return np.tanh(gamma * X @ Y.T + coef0)
    if kernel == "cosine":
        return np.nan_to_num(1 - cdist(X, Y, "cosine"))  # A row of zeros is like no other.
    assert kernel == "linear"
    return X @ Y.T


class Naive:
    def __init__(self, X, k, **kernel):
        self.X, self.kernel = X, kernel
        self.K = K = kernel_matrix(X, X, **kernel)
        self.centred = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
        values, vectors = eigh(self.centred, subset_by_index=(max(len(K) - k, 0), len(K) - 1))
        self.values, vectors = values[::-1], vectors[:, ::-1]
        assert len(values) == min(k, len(K))
        self.vectors = vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(k)])
        self.scores = self.vectors * np.sqrt(np.maximum(self.values, 0))

    @cached_property
    def spectrum(self):
        return np.linalg.eigvalsh(self.centred)[::-1]

    def transform(self, Y):
        K = kernel_matrix(Y, self.X, **self.kernel)
        centred = K - self.K.mean(axis=0) - K.mean(axis=1)[:, None] + self.K.mean()
        return centred @ self.vectors / np.sqrt(self.values)

    def reconstruction_error(self, Y):
        own = kernel_matrix(Y, Y, **self.kernel).diagonal()
        from_mean = own - 2 * kernel_matrix(Y, self.X, **self.kernel).mean(axis=1) + self.K.mean()
        return from_mean - (self.transform(Y) ** 2).sum(axis=1)


def weighted_spectrum(K, counts):
    """Of data that holds each row `counts` times. Copies enter as weights, which keeps K small."""
    means = K @ counts / counts.sum()
    centred = K - means - means[:, None] + means @ counts / counts.sum()
    return np.linalg.eigvalsh(np.sqrt(np.outer(counts, counts)) * centred)[::-1]


def nystrom_scores(X, landmarks, k, **kernel):
    values, vectors = np.linalg.eigh(kernel_matrix(landmarks, landmarks, **kernel))
    real = values > 1e-12 * values[-1]
    features = kernel_matrix(X, landmarks, **kernel) @ (vectors[:, real] / np.sqrt(values[real]))
    left, sizes, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    return left[:, :k] * sizes[:k]


def fourier_spectrum(X, fitted):
    """Of the kernel that a fit's own frequencies stand for: the mean of cos(ω·(x - y))."""
    frequencies = model_document(fitted)["projection"]["frequencies"]
    K = np.cos((X[:, None] - X) @ frequencies).mean(axis=2)
    return np.linalg.eigvalsh(K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean())[::-1]


def model_document(fitted):
    return fitted.__getstate__()["_model"]


def eigenvalue_error(values, truth):
    return abs(values / truth[: len(values)] - 1).max()


def score_error(scores, truth):
    return (
        np.linalg.norm(aligned(scores, truth) - truth, axis=0) / np.linalg.norm(truth, axis=0)
    ).max()


def assert_close(actual, expected, tolerance):
    """Equal shapes, and no entry off by more than `tolerance` times the largest of its column.

    Each component is so judged on its own scale, and so is each entry of a vector.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    scale = abs(expected).max(axis=-2, keepdims=True) if expected.ndim > 1 else abs(expected)
    excess = abs(actual - expected) - tolerance * scale
    assert (excess <= 0).all(), f"off by {np.max(abs(actual - expected) / (scale + 1e-300)):.1e}"


def aligned(scores, like):
    return scores * np.sign((scores * like).sum(axis=0))
