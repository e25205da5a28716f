"""The fused Matwo layer as a PyTorch operator. numba is imported only when it first runs."""

from typing import Any

import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.packing import new_by_rows

_ARGUMENTS = (
    "Tensor children, Tensor kernel, Tensor pose, Tensor appearance, Tensor bias, "
    "int pose_rows, int stride, bool transposed, int iterations, bool regroup"
)


def _call(*arguments: Any) -> Any:
    from capsnet_monai.kernels.cpu.matwo_layer import MatwoLayerCall

    return MatwoLayerCall(*arguments)


@torch.library.custom_op(
    "capsnet_monai::matwo_layer",
    mutates_args=(),
    device_types="cpu",
    schema=f"({_ARGUMENTS}, Tensor? skipped=None) -> Tensor",
)
def fused_matwo_layer(*arguments: Any) -> Any:
    """``MatrixCapsules`` with dual routing, in 2D and float32.

    ``pose`` already has columns of unit length. ``skipped`` are further children, whose types come last.
    """
    return _call(*arguments).forward()


@torch.library.custom_op(
    "capsnet_monai::matwo_layer_backward",
    mutates_args=(),
    device_types="cpu",
    schema=f"(Tensor of_out, {_ARGUMENTS}, Tensor? skipped) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
)
def _gradients(of_out: Tensor, *arguments: Any) -> Any:
    return _call(*arguments).backward(of_out)


@fused_matwo_layer.register_fake
def _output_like(children: Tensor, kernel: Tensor, *others: Any) -> Tensor:
    stride, transposed = others[4:6]
    sides = [side * stride if transposed else (side + stride - 1) // stride for side in children.shape[3:]]
    return new_by_rows((children.shape[0], kernel.shape[1], children.shape[2], *sides), children)


@_gradients.register_fake
def _gradients_like(of_out: Tensor, children: Tensor, *others: Any) -> tuple[Tensor, ...]:
    of_children, of_skipped = (
        new_by_rows((children.shape[0], types, *children.shape[2:]), children)
        for types in (children.shape[1], others[0].shape[0] - children.shape[1])
    )
    return of_children, *(parameter.new_empty(parameter.shape) for parameter in others[:4]), of_skipped


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5], inputs[10])
    ctx.settings = inputs[5:10]


def _backward(ctx: Any, of_out: Tensor) -> tuple[Tensor | None, ...]:
    *tensors, skipped = ctx.saved_tensors
    *gradients, of_skipped = _gradients(of_out, *tensors, *ctx.settings, skipped)
    # PyTorch leaves out an argument that has its default.
    return *gradients, *[None] * len(ctx.settings), *([] if skipped is None else [of_skipped])


fused_matwo_layer.register_autograd(_backward, setup_context=_remember)
