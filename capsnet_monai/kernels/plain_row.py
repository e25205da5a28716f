"""A plain row of ``CapsUNet`` as a PyTorch operator for inference. numba is imported only when it first runs."""

from typing import Any

import torch
from torch import Tensor

from capsnet_monai.kernels.vector_sizes import Sizes

# Both numbers of channels are multiples of this, so they fill whole vectors on any CPU.
CHANNEL_STEP = 16


@torch.library.custom_op(
    "capsnet_monai::plain_row",
    mutates_args=(),
    device_types="cpu",
    schema="(Tensor features, Tensor weight, Tensor bias, Tensor? added, Tensor gains, Tensor shifts, float guard, "
    "int stride, bool transposed, bool residual) -> Tensor",
)
def fused_plain_row(*arguments: Any) -> Any:
    """``silu(layer_norm(convolution(features) + bias + added))``, plus the features if it is ``residual``.

    The result and ``added`` are (batch, *space, channels). A transposed convolution's kernel is its stride, and it has
    a bias for each entry of the kernel.
    """
    from capsnet_monai.kernels.cpu.plain_row import run_row

    return run_row(*arguments)


@fused_plain_row.register_fake
def _result_like(features: Tensor, *others: Any) -> Tensor:
    sizes = row_sizes(features, *others)
    return features.new_empty(sizes.batch, *sizes.out_space, sizes.components)


def row_sizes(*arguments: Any) -> Sizes:
    """From the operator's arguments."""
    features, weight, _bias, _added, gains, _shifts, _guard, stride, transposed, _residual = arguments
    return Sizes.of(features[:, None], weight, gains[None], stride, transposed)
