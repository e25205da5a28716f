"""One call of a kernel, described so that it can be run, or built for a GPU that is not there."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
import triton.language as tl

WARPS = 8


def constants(*numbers: int) -> tuple[Any, ...]:
    """Triton's compiler needs each entry of a constant tuple marked as well."""
    return tuple(map(tl.constexpr, numbers))


class Launch(NamedTuple):
    kernel: Any
    programs: int
    tensors: Sequence[torch.Tensor]
    settings: dict[str, Any]

    def run(self) -> None:
        device = self.tensors[0].device
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():  # Triton uses the current GPU
            self.kernel[(self.programs,)](*self.tensors, **self.settings, num_warps=WARPS)
