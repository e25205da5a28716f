"""The primary capsules and the norms of a 2D network of matrix capsules, as PyTorch operators for the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.memory import aligned_zeros, as_array
from capsnet_monai.kernels.cpu.packing import by_rows, new_by_rows
from capsnet_monai.kernels.cpu.threads import run_at_once, share_out, split_evenly, threads_for


def _kernels() -> Any:
    from capsnet_monai.kernels.cpu import matwo_ends

    return matwo_ends


@torch.library.custom_op("capsnet_monai::primary_capsules", mutates_args=(), device_types="cpu")
def fused_primary_capsules(planes: Tensor, matrices: Tensor, pose: Tensor) -> Tensor:
    """Each type's planes after a ReLU, times its matrix and squashed, behind a constant pose.

    Args:
        planes: (batch, types, the appearance's components, y, x).
        matrices: (types, columns, columns).
        pose: (the pose's components).
    """
    if matrices.shape != (planes.shape[1], len(matrices[0]), len(matrices[0])) or planes.shape[2] % len(matrices[0]):
        raise ValueError(f"Matrices of {tuple(matrices.shape)} do not fit planes of {tuple(planes.shape)}.")
    out = new_by_rows(_primary_shape(planes, pose))
    arrays = by_rows(out), *map(as_array, (planes, matrices, pose))
    share_out(_kernels().primary_rows, len(arrays[0]), 4 * planes.numel(), *arrays)
    return out


@torch.library.custom_op("capsnet_monai::primary_capsules_backward", mutates_args=(), device_types="cpu")
def _primary_gradients(of_out: Tensor, planes: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
    of_planes, (batch, _, size, height, width) = aligned_zeros(*planes.shape), planes.shape
    arguments = by_rows(of_out), as_array(planes), as_array(matrices)

    def work(band: range) -> np.ndarray:
        of_matrices, scratch = aligned_zeros(*matrices.shape, width), aligned_zeros(size + 2, width)
        _kernels().primary_rows_backwards(of_planes, of_matrices, *arguments, scratch, band.start, band.stop)
        return np.asarray(of_matrices.sum(-1))

    shares = run_at_once(work, split_evenly(batch * height, threads_for(8 * planes.numel())))
    return torch.from_numpy(of_planes), torch.from_numpy(np.sum(shares, 0))


def _primary_shape(planes: Tensor, pose: Tensor) -> tuple[int, ...]:
    return *planes.shape[:2], pose.shape[0] + planes.shape[2], *planes.shape[3:]


fused_primary_capsules.register_fake(lambda planes, _, pose: new_by_rows(_primary_shape(planes, pose), planes))
_primary_gradients.register_fake(lambda _, *inputs: tuple(tensor.new_empty(tensor.shape) for tensor in inputs))
fused_primary_capsules.register_autograd(
    lambda ctx, of_out: (*_primary_gradients(of_out, *ctx.saved_tensors), None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[:2]),
)


@torch.library.custom_op("capsnet_monai::squared_norms", mutates_args=(), device_types="cpu")
def fused_squared_norms(capsules: Tensor, pose_size: int) -> Tensor:
    """Those of each pose and of each appearance, as (batch, types, 2, y, x)."""
    out, rows = new_by_rows(_norms_shape(capsules)), by_rows(capsules)
    share_out(_kernels().squared_norms, len(rows), rows.size, by_rows(out), rows, pose_size)
    return out


@torch.library.custom_op("capsnet_monai::squared_norms_backward", mutates_args=(), device_types="cpu")
def _norms_gradient(of_out: Tensor, capsules: Tensor, pose_size: int) -> Tensor:
    of_capsules, rows = new_by_rows(capsules.shape), by_rows(capsules)
    arguments = by_rows(of_capsules), by_rows(of_out), rows, pose_size
    share_out(_kernels().squared_norms_backwards, len(rows), rows.size, *arguments)
    return of_capsules


def _norms_shape(capsules: Tensor) -> tuple[int, ...]:
    return *capsules.shape[:2], 2, *capsules.shape[3:]


def _remember_capsules(ctx: Any, inputs: tuple[Tensor, int], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.pose_size = inputs[1]


fused_squared_norms.register_fake(lambda capsules, _: new_by_rows(_norms_shape(capsules), capsules))
_norms_gradient.register_fake(lambda _, capsules, __: new_by_rows(capsules.shape, capsules))
fused_squared_norms.register_autograd(
    lambda ctx, of_out: (_norms_gradient(of_out, *ctx.saved_tensors, ctx.pose_size), None),
    setup_context=_remember_capsules,
)
