"""A plain row of ``CapsUNet`` in inference: convolve a tile, then normalise and activate it while it is in the cache.

``networks.caps_unet_layers`` is the definition. The channels are in the lanes throughout.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.convolution_memory import by_voxel, new_scratch, weights_for
from capsnet_monai.kernels.cpu.convolution_tiles import Layer, Scratch, convolve, pack
from capsnet_monai.kernels.cpu.lanes import (
    LANES,
    called,
    compiled,
    moved,
    over_root_of,
    rows_of,
    sigmoid,
    sum_lanes,
    zero,
)
from capsnet_monai.kernels.cpu.memory import aligned_empty, aligned_zeros, as_array
from capsnet_monai.kernels.cpu.threads import run_at_once, split_evenly, threads_for
from capsnet_monai.kernels.cpu.vector_plan import plan_for
from capsnet_monai.kernels.vector_sizes import Sizes


class Finish(NamedTuple):
    """What happens to a voxel after the convolution. The first two may be empty."""

    added: np.ndarray  # before the normalisation
    residual: np.ndarray  # after the activation
    gains: np.ndarray
    shifts: np.ndarray
    guard: float
    places: int  # a tile's voxels for each output; each phase of a transposed convolution has its own bias


@called
def _finish(out: np.ndarray, result: np.ndarray, layer: Layer, finish: Finish, tile: int) -> None:
    """Each loop has little to do for a voxel, so that the CPU can work on several at once."""
    channels, targets, vectors = len(finish.gains), layer.targets[tile], len(layer.columns)
    gains, shifts = rows_of(finish.gains, LANES), rows_of(finish.shifts, LANES)
    for first in range(0, len(targets), finish.places):
        bias = moved(rows_of(layer.bias, LANES), first // finish.places * channels % len(layer.bias))
        for voxel in range(first, min(first + finish.places, len(targets))):
            if targets[voxel] < 0:
                continue
            own, start = moved(rows_of(result, LANES), layer.voxels[voxel]), targets[voxel] * vectors
            written, total, squares = rows_of(out, LANES) + start, zero(), zero()
            for index in range(vectors):
                value = moved(own, layer.columns[index])[0] + bias[index]
                if finish.added.size:
                    value += rows_of(finish.added, LANES)[start + index]
                written[index] = value
                total += value
            mean = sum_lanes(total) * np.float32(1 / channels)
            for index in range(vectors):
                squares += (written[index] - mean) * (written[index] - mean)
            factor = over_root_of(1, sum_lanes(squares) * np.float32(1 / channels) + finish.guard)
            for index in range(vectors):
                written[index] = (written[index] - mean) * factor * gains[index] + shifts[index]
    for target in targets:
        if target < 0:
            continue
        for index in range(target * vectors, (target + 1) * vectors):
            value = rows_of(out, LANES)[index]
            value *= sigmoid(value)
            if finish.residual.size:
                value += rows_of(finish.residual, LANES)[index]
            rows_of(out, LANES)[index] = value


@compiled
def row_tiles(
    out: np.ndarray, layer: Layer, finish: Finish, scratch: Scratch, result: np.ndarray, first: int, stop: int
) -> None:
    convolution = layer.convolution
    for tile in range(first, stop):
        pack(layer.tensors, convolution.windows, convolution.packing, scratch.packing, scratch.packed, tile)
        convolve(result, layer.weights, convolution.products, convolution.mixing, scratch)
        _finish(out, result, layer, finish, tile)


def run_row(
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    added: Tensor | None,
    gains: Tensor,
    shifts: Tensor,
    guard: float,
    stride: int,
    transposed: bool,
    residual: bool,
) -> Tensor:
    """The arguments are those of :func:`capsnet_monai.kernels.plain_row.fused_plain_row`."""
    sizes = Sizes.of(features[:, None], weight, gains[None], stride, transposed)
    shape = sizes.batch, *sizes.out_space, sizes.components
    phases = stride ** len(sizes.space) if transposed else 1
    fits = [  # the kernel checks no bounds
        (weight.shape, bias.shape, shifts.shape) == (sizes.weight_shape, (phases * len(gains),), gains.shape),
        added is None or added.shape == shape,
        not residual or features.movedim(1, -1).shape == shape,
        not transposed or sizes.kernel == stride,
        sizes.size % LANES == sizes.components % LANES == 0,
    ]
    if not all(fits):
        raise ValueError(f"A row with a weight of {tuple(weight.shape)} does not fit {tuple(features.shape)}.")
    plan, out = plan_for(sizes), aligned_empty(*shape)
    nothing, own = by_voxel(None, sizes.size), by_voxel(features[:, None], sizes.size)
    tables = plan.convolution, plan.voxels, plan.columns, plan.targets
    layer = Layer((nothing, own), weights_for(plan, weight), as_array(bias), *tables)
    extras = nothing if added is None else as_array(added).ravel(), own if residual else nothing
    finish = Finish(*extras, as_array(gains), as_array(shifts), guard, plan.segments * plan.places)
    bands = split_evenly(plan.tiles, threads_for(plan.cost))
    shares = [(new_scratch(plan), aligned_zeros(plan.result_size), band.start, band.stop) for band in bands]
    run_at_once(lambda share: row_tiles(out.ravel(), layer, finish, *share), shares)
    return torch.from_numpy(out)
