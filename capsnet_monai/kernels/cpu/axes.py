"""A plain, strided or transposed convolution along one axis, done directly or by Winograd's method.

The axis is cut into *blocks*. Each reads a *window* of the input, which is *packed*: each packed value is a weighted
sum of the window's. Several *groups* of weights are applied to the packed values, each to its own taps, and the block's
*outputs* are weighted sums of the groups' products.

| Convolution | Packed values | Groups | Outputs |
|---|---|---|---|
| Plain or strided | The window | One | Its product |
| Transposed | The window | One for each phase of the stride | Their products |
| By Winograd's method | One for each group and tap | One for each phase and point | Four for each phase |
"""

import itertools
from typing import NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.winograd import OUTPUTS, POINTS, winograd


class Axis(NamedTuple):
    first: int  # the input's voxel at which the first window starts; negative in the padding
    step: int  # from one block's window to the next
    blocks: int
    packing: np.ndarray  # (packed values, window)
    taps: np.ndarray  # (groups, taps): among the packed values, in rising order
    kernels: np.ndarray  # (groups, taps, kernel): each tap's weight, as a weighted sum of the kernel's
    mixing: np.ndarray  # (outputs, groups)
    is_direct: bool

    @property
    def window(self) -> int:
        return int(self.packing.shape[1])


def direct(side: int, kernel: int, stride: int, transposed: bool) -> Axis:
    if transposed:
        # Output n · stride + phase reads input n + shift with the kernel's entry phase + margin - shift · stride.
        margin, phases = (kernel - stride) // 2, np.arange(stride)[:, None]
        shifts = (phases + margin) // stride - np.arange(-(-kernel // stride))[::-1]
        entries, step = phases + margin - shifts * stride, 1
    else:
        entries, step = np.arange(kernel)[None], stride
        shifts = entries - (kernel - 1) // 2
    taps, kernels = shifts - shifts.min(), entries[..., None] == np.arange(kernel)
    return Axis(
        int(shifts.min()), step, -(-side // step), np.eye(taps.max() + 1), taps, kernels, np.eye(len(taps)), True
    )


def by_winograd(axis: Axis) -> Axis | None:
    """The same convolution with fewer products, if there are points for its length.

    Taps that lie a step apart form a filter of stride 1 on every step-th voxel. Each such filter becomes one tap.
    """
    (phases, count), step = axis.taps.shape, axis.step
    length = -(-count // step)
    if length not in POINTS:
        return None
    of_line, of_kernel, of_products = winograd(length)
    points = len(of_line)
    packing = np.zeros((phases, points, step, axis.taps[:, 0].max() + points * step))
    kernels = np.zeros((phases, points, step, axis.kernels.shape[2]))
    for phase, offset in itertools.product(range(phases), range(step)):
        packing[phase, :, offset][:, axis.taps[phase, 0] + offset + step * np.arange(points)] = of_line
        own = axis.kernels[phase, offset::step]
        kernels[phase, :, offset] = of_kernel[:, : len(own)] @ own
    groups = phases * points
    return Axis(
        first=axis.first,
        step=OUTPUTS * step,
        blocks=-(-axis.blocks // OUTPUTS),
        packing=packing.reshape(groups * step, -1),
        taps=np.arange(groups * step).reshape(groups, step),
        kernels=kernels.reshape(groups, step, -1),
        mixing=np.einsum("op,ab->oabp", of_products, np.eye(phases)).reshape(-1, groups),
        is_direct=False,
    )
