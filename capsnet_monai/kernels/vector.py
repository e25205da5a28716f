"""The fused layer of vector capsules as a PyTorch operator. numba is imported only when it first runs."""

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
    skipped: Tensor | None = None,
) -> Tensor:
    """Vote by a convolution with ``weight``, and route dynamically. The result is stored channels last.

    With ``bfloat16``, the convolution's factors are rounded to that type if that is faster. All else is float32.
    ``skipped`` are further children.
    """
    tensors = [children, weight, bias] + ([] if skipped is None else [skipped])
    keep_votes = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    settings = stride, transposed, iterations, bfloat16, detach_coupling, keep_votes
    parents: Tensor = _layer(children, weight, bias, *settings, skipped)[0]
    return parents


def _call(*arguments: Any) -> Any:
    from capsnet_monai.kernels.cpu.vector_layer import VectorLayerCall

    return VectorLayerCall(*arguments)


@torch.library.custom_op(
    "capsnet_monai::vector_layer",
    mutates_args=(),
    device_types="cpu",
    schema=f"({_ARGUMENTS}, bool detach_coupling, bool keep_votes, Tensor? skipped=None) -> (Tensor, Tensor)",
)
def _layer(*arguments: Any) -> Any:
    shared, (_detach_coupling, keep_votes, *skipped) = arguments[:7], arguments[7:]
    return _call(*shared, *skipped).forward(keep_votes)


@torch.library.custom_op(
    "capsnet_monai::vector_layer_backward",
    mutates_args=(),
    device_types="cpu",
    schema=f"(Tensor of_out, Tensor votes, bool detach_coupling, bool for_children, {_ARGUMENTS}, Tensor? skipped) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
)
def _gradients(*arguments: Any) -> Any:
    return _call(*arguments[4:]).backward(*arguments[:4])


@_layer.register_fake
def _results_like(children: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    from capsnet_monai.kernels.cpu.vector_plan import plan_for

    weight, bias, stride, transposed, iterations, bfloat16, _, keep_votes, *skipped = others
    sizes = Sizes.of(children, weight, bias, stride, transposed, iterations, *skipped)
    votes = children.new_empty(0)
    if keep_votes:  # their number depends on the tiles, so a training graph is compiled for each size
        plan = plan_for(sizes._replace(batch=int(sizes.batch), space=tuple(map(int, sizes.space))), bfloat16)
        votes = children.new_empty(plan.kept_tiles * plan.result_size)
    return _empty_capsules(children, (sizes.batch, sizes.parents, sizes.components, *sizes.out_space)), votes


@_gradients.register_fake
def _gradients_like(*arguments: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    for_children, children, weight, bias, *_, skipped = arguments[3:]
    of_children, of_skipped = (
        _empty_capsules(children, (children.shape[0] if for_children else 0, types, *children.shape[2:]))
        for types in (children.shape[1], 0 if skipped is None else skipped.shape[1])
    )
    return of_children, weight.new_empty(weight.shape), bias.new_empty(bias.numel()), of_skipped


def _empty_capsules(like: Tensor, shape: Sequence[int]) -> Tensor:
    """Stored channels last."""
    return like.new_empty(shape[0], *shape[3:], *shape[1:3]).movedim((-2, -1), (1, 2))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], inputs[9], output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.settings, ctx.detach_coupling = inputs[3:7], inputs[7]


def _backward(ctx: Any, of_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
    children, weight, bias, skipped, votes = ctx.saved_tensors
    # PyTorch leaves out an argument that has its default.
    needs = ctx.needs_input_grad
    choices = ctx.detach_coupling, needs[0] or any(needs[9:])
    of_children, of_weight, of_bias, of_skipped = _gradients(
        of_out, votes, *choices, children, weight, bias, *ctx.settings, skipped
    )
    gradients = of_children, of_weight, of_bias.view(bias.shape), *[None] * 6, of_skipped
    return tuple(gradient if needed else None for gradient, needed in zip(gradients, needs, strict=False))


_layer.register_autograd(_backward, setup_context=_remember)
