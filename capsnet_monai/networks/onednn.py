"""Send small 3D convolutions to oneDNN."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# PyTorch leaves oneDNN out for a single image with a small kernel if channels · x · y is no more than this.
SMALL = 20480


class PreferOneDNN(TorchFunctionMode):
    """PyTorch's own code for such a convolution is several times slower, and small U-Nets consist of them."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Sequence[Any] = (), options: Any = None
    ) -> Any:
        if function is torch.conv3d and len(arguments) > 2 and _is_left_out(*arguments[:2]):
            return function(arguments[0].to_mkldnn(), *arguments[1:], **options or {}).to_dense()
        return function(*arguments, **options or {})


def _is_left_out(image: Tensor, weight: Tensor) -> bool:
    usable = torch.backends.mkldnn.is_available() and image.is_cpu and not torch.is_autocast_enabled("cpu")
    small = image.dim() == 5 and len(image) == 1 and image[..., 0].numel() <= SMALL and weight.shape[-1] == 3
    return bool(usable and small and image.dtype == torch.float32)


def convolve_one_channel(image: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 3×3×3 convolution with padding, whose result is stored channels last.

    With a row of zeros added along two axes, the kernel is large enough for oneDNN, forwards and backwards.
    """
    padded = F.pad(image, [1, 2, 1, 2]).to(memory_format=torch.channels_last_3d)
    return F.conv3d(padded, F.pad(weight, [0, 1, 0, 1]), bias, padding=[1, 0, 0])
