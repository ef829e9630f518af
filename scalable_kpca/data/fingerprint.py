"""A hash of all rows that does not depend on how they are cut into blocks."""

import numpy as np
from scipy import sparse

from ..parallel import costs
from ..parallel.spans import spans
from .arrays import Array, Matrix

# Digests are added modulo this, so that a sum of them can be saved as an int64.
DIGEST_MODULUS = 2**63


def mix_bits(bits: Array) -> Array:
    """The SplitMix64 finaliser: each input bit affects every output bit."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def block_digest(block: Matrix, start: int) -> int:
    """A sum of hashes of (place, value), so that it does not depend on the blocks."""
    total = 0
    n_columns = block.shape[1]
    for piece in spans(block.shape[0], max(1, costs.CACHED_VALUES // n_columns)):
        if sparse.issparse(block):
            entries = block[piece].tocoo()
            values = entries.data
            places = entries.row.astype(np.int64) * n_columns + entries.col
        else:
            values = block[piece].ravel()
            places = np.arange(values.size)
        places = (places + (start + piece.start) * n_columns).astype(np.uint64)
        value_bits = values.astype(np.float64).view(np.uint64)
        total += int(mix_bits(mix_bits(places) ^ value_bits).sum())
    return total % DIGEST_MODULUS
