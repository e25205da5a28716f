"""``topk`` for a few of many classes. numba is imported only when it first runs."""

import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.threads import share_out


def largest(values: Tensor, count: int, among: int) -> tuple[Tensor, Tensor]:
    """``values[..., :among].topk(count)``, without a gradient. Of equal values on the CPU, the first comes first."""
    if not (values.is_cpu and values.dtype == torch.float32 and 0 < count <= among <= values.shape[-1]):
        return torch.topk(values.detach()[..., :among], count)
    from capsnet_monai.kernels.cpu.largest import find_largest

    rows = values.detach().reshape(-1, values.shape[-1]).contiguous()
    best, columns = rows.new_empty(len(rows), count), rows.new_empty(len(rows), count, dtype=torch.int64)
    share_out(find_largest, len(rows), 4 * rows.numel(), best.numpy(), columns.numpy(), rows.numpy(), among)
    return best.view(*values.shape[:-1], count), columns.view(*values.shape[:-1], count)
