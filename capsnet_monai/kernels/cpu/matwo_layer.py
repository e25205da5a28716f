"""Run the Matwo kernel on tensors, and share the rows among threads."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.matwo_tiles import Layout, Parameters, Scratch, backward_rows, forward_rows, routing_rows
from capsnet_monai.kernels.cpu.memory import aligned_zeros, as_array
from capsnet_monai.kernels.cpu.packing import Packing, by_rows, new_by_rows
from capsnet_monai.kernels.cpu.rings import Ring
from capsnet_monai.kernels.cpu.threads import run_at_once, split_evenly, threads_for

_packing_for = lru_cache(maxsize=64)(Packing)


class MatwoLayerCall:
    """One call of the layer. The arguments are those of :func:`capsnet_monai.kernels.matwo.fused_matwo_layer`."""

    def __init__(
        self,
        children: Tensor,
        kernel: Tensor,
        pose: Tensor,
        appearance: Tensor,
        bias: Tensor,
        pose_rows: int,
        stride: int,
        transposed: bool,
        iterations: int,
        regroup: bool,
        skipped: Tensor | None = None,
    ) -> None:
        skipped = children[:, :0] if skipped is None else skipped
        shape = len(children), len(kernel), *children.shape[2:]
        if skipped.shape != (shape[0], shape[1] - children.shape[1], *shape[2:]):  # the kernel checks no bounds
            raise ValueError(f"Expected children of {shape}, got {tuple(children.shape)} and {tuple(skipped.shape)}.")
        packing = self.packing = _packing_for(shape, kernel.shape[-1], stride, transposed, LANES)
        self.tensors, self.height = (by_rows(children), by_rows(skipped)), children.shape[3]
        self.shapes = kernel.shape, pose.shape, appearance.shape
        self.parents, size = kernel.shape[1], packing.components
        taps = as_array(kernel.flatten(2))[:, :, packing.kernel_index].transpose(2, 0, 1, 3).copy()
        self.parameters = Parameters(taps, *map(as_array, (pose.flatten(2), appearance.flatten(2), bias)))
        self.cost = packing.batch * packing.height * packing.pitch / LANES * size * (taps.size + 20 * bias.numel())

        pose_size, parent = pose_rows * pose.shape[-1], np.arange(self.parents)
        if regroup:
            starts = parent * pose_size, self.parents * pose_size + parent * (size - pose_size)
        else:
            starts = parent * size, parent * size + pose_size
        columns = np.arange(packing.pitch) * packing.up + np.arange(packing.up)[:, None]
        self.layout = Layout(
            pose_shape=((0,) * pose_rows, (0,) * pose.shape[-1]),
            appearance_shape=((0,) * ((size - pose_size) // appearance.shape[-1]), (0,) * appearance.shape[-1]),
            starts=np.stack(starts, 1),
            taps=packing.offsets,
            capsules=np.arange(max(packing.types, self.parents, 2 * iterations)) * size * LANES,
            x_positions=(columns / (packing.width * packing.up)).astype(np.float32),
            iterations=iterations,
            up=packing.up,
            height=packing.height,
            width=packing.width,
            pitch=packing.pitch,
        )

    def forward(self) -> Tensor:
        packing = self.packing
        sides = packing.height * packing.up, packing.width * packing.up
        out = new_by_rows((packing.batch, self.parents, packing.components, *sides))
        arguments = by_rows(out), self.parameters, self.layout
        bands = split_evenly(packing.batch * packing.height, threads_for(self.cost))
        shares = [(self._ring(self.tensors), *arguments, self._scratch(), band.start, band.stop) for band in bands]
        run_at_once(lambda share: forward_rows(*share), shares)
        return out

    def backward(self, of_out: Tensor) -> tuple[Tensor, ...]:
        """The gradients of the children, the kernel, the two matrices, the bias and the skipped children."""
        packing, given = self.packing, by_rows(of_out)
        of_tensors = tuple(aligned_zeros(*tensor.shape) for tensor in self.tensors)

        def work(band: range) -> list[np.ndarray]:
            gradients = Parameters(*(_vectors(*parameter.shape) for parameter in self.parameters))
            arguments = self._ring(self.tensors), self._ring(of_tensors), given, self.parameters, gradients
            backward_rows(*arguments, self.layout, self._scratch(), band.start, band.stop)
            return [gradient.sum(-1) for gradient in gradients]

        # A band adds to the rows of its halo too, so neighbours take turns: first the even bands, then the odd.
        rows = packing.batch * packing.height
        bands = split_evenly(rows, max(1, min(2 * threads_for(4 * self.cost), rows // max(1, packing.halo))))
        shares = run_at_once(work, bands[::2]) + run_at_once(work, bands[1::2])
        of_taps, *of_matrices, of_bias = (sum(gradients[1:], gradients[0]) for gradients in zip(*shares, strict=True))
        of_kernel = of_taps.transpose(1, 2, 0, 3).reshape(*of_bias.shape, -1)[:, :, packing.kernel_index.argsort(None)]
        of_parameters = (
            torch.from_numpy(gradient).contiguous().view(shape)
            for gradient, shape in zip((of_kernel, *of_matrices), self.shapes, strict=True)
        )
        of_children, of_skipped = (
            torch.from_numpy(gradient).unflatten(0, (packing.batch, -1)).permute(0, 2, 3, 1, 4)
            for gradient in of_tensors
        )
        return of_children, *of_parameters, torch.from_numpy(of_bias), of_skipped

    def _ring(self, tensors: tuple[np.ndarray, ...]) -> Ring:
        return Ring(aligned_zeros(*self.packing.ring_shape), tensors, self.height, self.packing.before)

    def _scratch(self) -> Scratch:
        children, size = self.packing.types, self.packing.components
        routing = routing_rows(children, size, self.layout.iterations)
        return Scratch(_vectors(children, self.parents * size), _vectors(size), _vectors(routing))


def _vectors(*shape: int) -> np.ndarray:
    return aligned_zeros(*shape, LANES)
