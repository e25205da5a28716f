"""Lay out a convolution's children, weights and scratch memory as its plan has them."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.kernels.cpu.convolution_tiles import Scratch
from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.memory import aligned_empty
from capsnet_monai.kernels.cpu.mixing import Mixing, memory_for, mix_each, mixing_of
from capsnet_monai.kernels.cpu.threads import share_out
from capsnet_monai.kernels.cpu.vector_plan import Plan


def by_voxel(capsules: Tensor | None, size: int) -> np.ndarray:
    """Flat, with their components last and padded to that size."""
    if capsules is None:
        return np.empty(0, np.float32)
    return _padded(capsules.detach().movedim((1, 2), (-2, -1)), size).contiguous().flatten().numpy()


def new_scratch(plan: Plan) -> Scratch:
    packing, mixing = plan.convolution.packing, plan.convolution.mixing
    paired = (
        aligned_empty(plan.paired * size) for size in (packing.size, mixing.lines * mixing.along_y.vectors * LANES)
    )
    return Scratch(memory_for(packing), aligned_empty(packing.size), memory_for(mixing), *paired)


def weights_for(plan: Plan, weight: Tensor) -> np.ndarray:
    """A convolution's weight as (vectors of columns, groups · taps · size · LANES)."""
    return _mixed(plan, _by_entry(plan, weight).unflatten(2, (-1, LANES)).permute(2, 0, 1, 3))


def transposed_weights_for(plan: Plan, weight: Tensor) -> np.ndarray:
    """As (groups, taps · vectors of the size · columns · LANES)."""
    return _mixed(plan, _by_entry(plan, weight).unflatten(1, (-1, LANES)).mT[None]).reshape(plan.groups, -1)


def gradient_by_entry(plan: Plan, of_weights: np.ndarray) -> np.ndarray:
    """From the gradient of :func:`weights_for` to (vectors of columns, the kernel's entries · size · LANES)."""
    if plan.keeps_weights:
        return of_weights
    entries = plan.kernels.shape[1]
    result = aligned_empty(plan.vectors, entries * plan.sizes.size * LANES)
    mix_each(result, of_weights, _kernels_of(plan, plan.sizes.size, back=True), False, 0, plan.vectors * entries)
    return result


def as_weight(plan: Plan, by_entry: np.ndarray, size: int) -> Tensor:
    """From :func:`gradient_by_entry` to the shape of a convolution's weight for children of that size."""
    sizes = plan.sizes
    stored = torch.from_numpy(by_entry).view(plan.vectors, -1, sizes.size, LANES)[:, :, :size]
    if sizes.transposed:
        weight = stored.permute(2, 0, 3, 1).contiguous().flatten(1, 2)[:, : sizes.out_size]
    else:
        weight = stored.permute(0, 3, 2, 1).contiguous().flatten(0, 1)[: sizes.out_size]
    return weight.contiguous().view(sizes._replace(size=size).weight_shape)


def _by_entry(plan: Plan, weight: Tensor) -> Tensor:
    """(the kernel's entries, size, columns), with both padded to whole vectors."""
    weight = weight.detach().flatten(2).permute(2, *((0, 1) if plan.sizes.transposed else (1, 0)))
    return _padded(_padded(weight.mT, plan.sizes.size).mT, plan.vectors * LANES)


def _mixed(plan: Plan, items: Tensor) -> np.ndarray:
    """From (items, the kernel's entries, ...) to (items, groups · taps · ...)."""
    source, line = aligned_empty(len(items), math.prod(items.shape[1:])), math.prod(items.shape[2:])
    torch.from_numpy(source).view(items.shape).copy_(items)
    if plan.keeps_weights and not plan.paired:
        return source
    result, mixing = aligned_empty(len(items), len(plan.kernels) * line), _kernels_of(plan, line // LANES, back=False)
    share_out(mix_each, len(items) * len(plan.kernels), 2 * result.size, result, source, mixing, plan.paired)
    return result


@lru_cache(maxsize=128)
def _kernels_of(plan: Plan, vectors: int, back: bool) -> Mixing:
    return mixing_of(plan.kernels.T if back else plan.kernels, vectors)


def _padded(values: Tensor, size: int) -> Tensor:
    return values if values.shape[-1] == size else F.pad(values, (0, size - values.shape[-1]))
