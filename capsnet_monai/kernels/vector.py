"""The fused layer of vector capsules as a PyTorch operator. numba is imported only when it first runs."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from capsnet_monai.kernels.vector_sizes import Sizes

_ARGUMENTS = "Tensor children, Tensor weight, Tensor bias, int stride, bool transposed, int iterations, bool bfloat16"


def fused_vector_layer(
    children: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: int,
    transposed: bool,
    iterations: int,
    bfloat16: bool,
    detach_coupling: bool,
) -> Tensor:
    """Vote by a convolution with ``weight``, and route dynamically. The result is stored channels last.

    With ``bfloat16``, the convolution's factors are rounded to that type where they come in pairs. All else is float32.
    """
    keep_votes = torch.is_grad_enabled() and (children.requires_grad or weight.requires_grad or bias.requires_grad)
    settings = stride, transposed, iterations, bfloat16, detach_coupling, keep_votes
    parents: Tensor = _layer(children, weight, bias, *settings)[0]
    return parents


def _call(*arguments: Any) -> Any:
    from capsnet_monai.kernels.cpu.vector_layer import VectorLayerCall

    return VectorLayerCall(*arguments)


@torch.library.custom_op(
    "capsnet_monai::vector_layer",
    mutates_args=(),
    device_types="cpu",
    schema=f"({_ARGUMENTS}, bool detach_coupling, bool keep_votes) -> (Tensor, Tensor)",
)
def _layer(*arguments: Any) -> Any:
    return _call(*arguments[:7]).forward(arguments[8])


@torch.library.custom_op(
    "capsnet_monai::vector_layer_backward",
    mutates_args=(),
    device_types="cpu",
    schema=f"(Tensor of_out, Tensor votes, bool detach_coupling, bool for_children, {_ARGUMENTS}) "
    "-> (Tensor, Tensor, Tensor)",
)
def _gradients(*arguments: Any) -> Any:
    return _call(*arguments[4:]).backward(*arguments[:4])


@_layer.register_fake
def _results_like(children: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    from capsnet_monai.kernels.cpu.vector_plan import plan_for

    sizes = Sizes.of(children, *others[:4])
    votes = children.new_empty(0)
    if others[-1]:  # their number depends on the tiles, so a training graph is compiled for each size
        plan = plan_for(sizes._replace(batch=int(sizes.batch), space=tuple(map(int, sizes.space))))
        votes = children.new_empty(plan.kept_tiles * math.prod(plan.votes_shape))
    return _empty_capsules(children, (sizes.batch, sizes.parents, sizes.components, *sizes.out_space)), votes


@_gradients.register_fake
def _gradients_like(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    for_children, children, weight, bias = arguments[3:7]
    shape = children.shape[0] if for_children else 0, *children.shape[1:]
    return _empty_capsules(children, shape), weight.new_empty(weight.shape), bias.new_empty(bias.numel())


def _empty_capsules(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape[0], *shape[3:], *shape[1:3]).movedim((-2, -1), (1, 2))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.settings, ctx.detach_coupling = inputs[3:7], inputs[7]


def _backward(ctx: Any, of_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
    children, weight, bias, votes = ctx.saved_tensors
    choices = ctx.detach_coupling, ctx.needs_input_grad[0]
    of_children, of_weight, of_bias = _gradients(of_out, votes, *choices, children, weight, bias, *ctx.settings)
    return of_children if choices[1] else None, of_weight, of_bias.view(bias.shape), *[None] * 6


_layer.register_autograd(_backward, setup_context=_remember)
