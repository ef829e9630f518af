"""The arithmetic of a tile on a torch device."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ..data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix, is_tensor
from ..data.scaling import Scaling
from ..errors import InputError, SettingError
from ..kernels.formula import FUNCTIONS, OPERATIONS, Formula, evaluate
from ..kernels.pairings import ProfileKernel
from ..parallel.devices import torch_device
from ..parallel.spans import spans
from .base import Backend

_DTYPES = {FLOAT32: torch.float32, FLOAT64: torch.float64}
_OPERATIONS = {name: getattr(torch, name.replace("power", "pow")) for name in OPERATIONS}
# So many terms are summed in float32 before they join a float64 total.
_LONGEST_FLOAT32_SUM = 2048
# A narrow tile may be this many times as high as a square one.
_MOST_HEIGHT_IN_EDGES = 8


def _tensor(values: Any) -> torch.Tensor:
    if is_tensor(values):
        return values
    if sparse.issparse(values):
        raise InputError(
            "Sparse rows cannot be used with a device. Leave it unset, or pass X.toarray()."
        )
    values = np.asarray(values)
    if values.dtype not in _DTYPES:
        values = values.astype(FLOAT64)
    # torch takes neither a read-only array nor one that runs backwards.
    if not values.flags.writeable or min(values.strides, default=0) < 0:
        values = values.copy()
    return torch.from_numpy(values)


def _is_reduced(device: torch.device) -> bool:
    """Whether the program has let torch round the factors of float32 products, as to TF32."""
    # The setting reaches no other kind of device.
    if device.type not in ("cuda", "cpu"):
        return False
    library: Any = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    return library.matmul.fp32_precision not in ("none", "ieee")


@dataclass(frozen=True)
class TorchBackend(Backend):
    device: str = "cpu"

    runs_ahead = True

    def _home(self, dtype: DType) -> torch.device:
        device = torch_device(self.device)
        # Apple's GPUs have no float64, so scaling and sums stay on the host.
        return torch.device("cpu") if device.type == "mps" and dtype == FLOAT64 else device

    def array(self, values: Any, dtype: DType = FLOAT64) -> Any:
        tensor = _tensor(values)
        if self._home(FLOAT64) != self._home(FLOAT32):
            tensor = tensor.cpu().to(_DTYPES[dtype])
        # It is moved first, since a device converts faster than the host.
        return tensor.to(self._home(dtype)).to(_DTYPES[dtype]).contiguous()

    def empty(self, shape: int | tuple[int, ...], dtype: DType) -> Any:
        return torch.empty(shape, dtype=_DTYPES[dtype], device=self._home(dtype))

    def zeros(self, shape: int | tuple[int, ...], dtype: DType = FLOAT64) -> Any:
        return self.empty(shape, dtype).zero_()

    def host(self, array: Any) -> Array:
        # numpy asks the system for large pages, which fill several times faster than torch's.
        out = np.empty(array.shape, FLOAT32 if array.dtype == torch.float32 else FLOAT64)
        torch.from_numpy(out).copy_(array)
        return out

    def scaled(self, X: Matrix, scaling: Scaling) -> Any:
        if scaling.is_sparse:
            raise InputError(
                "Sparse rows cannot be used with a device. Leave it unset, or fit X.toarray()."
            )
        X = self.array(X)
        X = X.clone() if scaling.shift is None else X - self.array(scaling.shift)
        return X if scaling.scale is None else X.div_(self.array(scaling.scale))

    def check_python(self, what: object) -> None:
        raise InputError(
            f"{what!r} is Python code, which cannot run on device='{self.device}'. Leave device "
            "unset, use a named kernel, or give a RadialKernel or an InnerProductKernel a "
            f"profile made of operators and numpy's {', '.join(FUNCTIONS)}."
        )

    def panel_height(self, width: int) -> int:
        return max(1, min(_MOST_HEIGHT_IN_EDGES * self.edge, self.edge**2 // width))

    def product(self, A: Any, B: Any, out: Any) -> None:
        if A.dtype == torch.float32 and _is_reduced(A.device):
            # The setting is the whole process's, so it is gone round and not changed.
            out[...] = A.double() @ B.double()
        else:
            torch.matmul(A, B, out=out)

    def add_product(self, A: Any, B: Any, total: Any) -> None:
        step = _LONGEST_FLOAT32_SUM if A.dtype == torch.float32 else len(B)
        part = A.new_empty(total.shape)
        for inner in spans(len(B), step):
            self.product(A[:, inner], B[inner], part)
            total += part.to(total.device)

    def distances(self, X: Any, Yt: Any, pairing: str, out: Any) -> None:
        out.zero_()
        gap = torch.empty_like(out)
        for x, y in zip(X.T, Yt, strict=True):
            torch.sub(x[:, None], y, out=gap)
            if pairing == "cityblock":
                out += gap.abs_()
            elif pairing == "sqeuclidean":
                out.addcmul_(gap, gap)
            else:
                tiny = torch.finfo(x.dtype).tiny
                out.addcdiv_(gap.square_(), (x[:, None] + y).clamp_(min=tiny))

    def apply_profile(self, kernel: ProfileKernel, formula: Formula | None, tile: Any) -> None:
        if formula is None:
            self.check_python(kernel)
        elif tile.device.type != torch_device(self.device).type:
            raise SettingError(
                f"This fit needs float64, which device='{self.device}' lacks. Pass float32 data "
                "with standardize=True, or leave device unset."
            )
        else:
            # The constants are filled in on the device, since a copy from the host would wait.
            constants = [tile.new_full((), each) for each in formula.constants]
            tile[...] = evaluate(formula.steps, tile, constants, _OPERATIONS)

    def tanimoto(self, products: Any, left_norms: Any, right_norms: Any) -> None:
        # It does not first look for empty rows, since that would wait for the device.
        union = (left_norms[:, None] + right_norms).sub_(products)
        products[...] = torch.where(union == 0, 1, products / union)

    def cos_sin(self, cycles: Any, out: Any) -> None:
        angles = (cycles - cycles.round()).mul_(2 * math.pi)
        out[:, : cycles.shape[1]] = angles.cos()
        out[:, cycles.shape[1] :] = angles.sin()
