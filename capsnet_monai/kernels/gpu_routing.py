"""Dynamic and dual routing as CUDA operators. Triton is imported only when one first runs.

Votes may be in half precision. All sums, the parameters and the parents are in float32. Voxels form one last axis.
"""

import os
from typing import Any

import torch
from torch import Tensor

# Triton's interpreter runs a kernel on CPU tensors.
DEVICES = ["cuda", "cpu"] if os.environ.get("TRITON_INTERPRET") == "1" else ["cuda"]
# Iterations are unrolled, and a voxel's parents must fit into the registers.
MOST_ITERATIONS, MOST_COMPONENTS = 5, 2048


def _operator(name: str, schema: str | None = None) -> Any:
    return torch.library.custom_op(f"capsnet_monai::{name}", mutates_args=(), device_types=DEVICES, schema=schema)


@_operator("dynamic_routing")
def fused_dynamic_routing(votes: Tensor, bias: Tensor, iterations: int, detach_coupling: bool) -> Tensor:
    """From (batch, children, parents, components, voxels) and a bias of (parents, components) to the parents."""
    from capsnet_monai.kernels.triton import dynamic_routing

    if votes.dim() != 5 or votes.shape[2:4] != bias.shape:  # the kernel checks no bounds
        raise ValueError(f"A bias of {tuple(bias.shape)} does not fit votes of {tuple(votes.shape)}.")
    launch, parents = dynamic_routing.forward(votes, bias, iterations)
    launch.run()
    return parents


@_operator("dynamic_routing_backward")
def _dynamic_gradients(
    of_out: Tensor, votes: Tensor, bias: Tensor, iterations: int, detach_coupling: bool
) -> tuple[Tensor, Tensor]:
    from capsnet_monai.kernels.triton import dynamic_routing

    of_votes = torch.empty_like(votes)
    launch, shares = dynamic_routing.backward(of_votes, of_out, votes, bias, iterations, detach_coupling)
    launch.run()
    return of_votes, shares.sum(0)


_DUAL_ARGUMENTS = (
    "Tensor planes, Tensor pose, Tensor appearance, Tensor positions, Tensor bias, "
    "int pose_rows, int iterations, bool regroup"
)


@_operator("dual_routing", f"({_DUAL_ARGUMENTS}) -> Tensor")
def fused_dual_routing(*arguments: Any) -> Any:
    """All of ``MatrixCapsules`` after its filter, from planes of (batch, components, children, parents, voxels).

    ``pose`` already has columns of unit length, and ``positions``, (columns, voxels), are added to its last row.
    """
    from capsnet_monai.kernels.triton import dual_routing

    planes, pose, appearance, positions, bias, pose_rows = arguments[:6]
    pairs, columns, others = planes.shape[2:4], pose.shape[-1], appearance.shape[-1]
    shapes = (*pairs, columns, columns), (*pairs, others, others), (columns, planes.shape[4]), pairs
    rest = planes.shape[1] - pose_rows * columns
    if (pose.shape, appearance.shape, positions.shape, bias.shape) != shapes or rest < 1 or rest % others:
        raise ValueError(f"The matrices, the positions or the bias do not fit planes of {tuple(planes.shape)}.")
    launch, parents = dual_routing.forward(arguments[:5], *arguments[5:])
    launch.run()
    return parents


@_operator("dual_routing_backward", f"(Tensor of_out, {_DUAL_ARGUMENTS}) -> (Tensor, Tensor, Tensor, Tensor)")
def _dual_gradients(of_out: Tensor, *arguments: Any) -> Any:
    from capsnet_monai.kernels.triton import dual_routing

    launch, of_planes, shares = dual_routing.backward(of_out, arguments[:5], *arguments[5:])
    launch.run()
    parameters = _dual_parameters(arguments)
    parts = shares.sum(0).transpose(0, 1).split([parameter[0, 0].numel() for parameter in parameters], -1)
    return of_planes, *(
        part.clone(memory_format=torch.contiguous_format).view(parameter.shape)
        for part, parameter in zip(parts, parameters, strict=True)
    )


def _dual_parameters(arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    return arguments[1], arguments[2], arguments[4]


@fused_dynamic_routing.register_fake
def _vector_parents_like(votes: Tensor, bias: Tensor, *_: Any) -> Tensor:
    return bias.new_empty(votes.shape[0], *votes.shape[2:])


@_dynamic_gradients.register_fake
def _dynamic_gradients_like(of_out: Tensor, votes: Tensor, bias: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(votes), bias.new_empty(bias.shape)


@fused_dual_routing.register_fake
def _matrix_parents_like(planes: Tensor, pose: Tensor, *_: Any) -> Tensor:
    return pose.new_empty([planes.shape[axis] for axis in (0, 3, 1, 4)])


@_dual_gradients.register_fake
def _dual_gradients_like(of_out: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in (arguments[0], *_dual_parameters(arguments)))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    tensors = [value for value in inputs if isinstance(value, Tensor)]
    ctx.save_for_backward(*tensors)
    ctx.settings = inputs[len(tensors) :]


def _dynamic_backward(ctx: Any, of_out: Tensor) -> tuple[Tensor | None, ...]:
    return *_dynamic_gradients(of_out, *ctx.saved_tensors, *ctx.settings), None, None


def _dual_backward(ctx: Any, of_out: Tensor) -> tuple[Tensor | None, ...]:
    of_planes, of_pose, of_appearance, of_bias = _dual_gradients(of_out, *ctx.saved_tensors, *ctx.settings)
    return of_planes, of_pose, of_appearance, None, of_bias, None, None, None


fused_dynamic_routing.register_autograd(_dynamic_backward, setup_context=_remember)
fused_dual_routing.register_autograd(_dual_backward, setup_context=_remember)
