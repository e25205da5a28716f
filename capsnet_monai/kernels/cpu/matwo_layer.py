"""Run the Matwo kernel on tensors: pack them, and share the rows among threads."""

import numpy as np
import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.matwo_tiles import Layout, Parameters, Scratch, backward_rows, forward_rows, routing_rows
from capsnet_monai.kernels.cpu.memory import aligned_zeros
from capsnet_monai.kernels.cpu.packing import Packing, new_by_rows
from capsnet_monai.kernels.cpu.threads import run_at_once, split_evenly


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
    ) -> None:
        packing = self.packing = Packing(children.shape, kernel.shape[-1], stride, transposed, LANES)
        self.packed = packing.pack(children)
        self.shapes = kernel.shape, pose.shape, appearance.shape
        self.parents, size = kernel.shape[1], packing.components
        taps = kernel.flatten(2)[:, :, packing.kernel_index].permute(2, 0, 1, 3)
        self.parameters = Parameters(*map(_array, (taps, pose.flatten(2), appearance.flatten(2), bias)))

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
            taps=packing.offsets.numpy(),
            capsules=np.arange(max(packing.types, self.parents, 2 * iterations)) * size * LANES,
            x_positions=(columns / (packing.width * packing.up)).astype(np.float32),
            iterations=iterations,
            up=packing.up,
            height=packing.height,
            width=packing.width,
            rows=packing.rows,
            row_size=packing.row_size,
            pitch=packing.pitch,
        )

    def forward(self) -> Tensor:
        packing = self.packing
        sides = packing.height * packing.up, packing.width * packing.up
        out = new_by_rows((packing.batch, self.parents, packing.components, *sides))
        arguments = self.packed.numpy(), _by_rows(out), self.parameters, self.layout
        bands = split_evenly(packing.batch * packing.height, torch.get_num_threads())
        run_at_once(lambda band: forward_rows(*arguments, self._scratch(), band.start, band.stop), bands)
        return out

    def backward(self, of_out: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The gradients of the children, the kernel, the two matrices and the bias."""
        packing, of_packed = self.packing, self.packing.zeros()
        arrays = self.packed.numpy(), of_packed.numpy(), _by_rows(of_out)

        def work(band: range) -> list[np.ndarray]:
            gradients = Parameters(*(_vectors(*parameter.shape) for parameter in self.parameters))
            backward_rows(*arrays, self.parameters, gradients, self.layout, self._scratch(), band.start, band.stop)
            return [gradient.sum(-1) for gradient in gradients]

        # A band adds to the rows of its halo too, so neighbours take turns: first the even bands, then the odd.
        rows = packing.batch * packing.height
        bands = split_evenly(rows, max(1, min(2 * torch.get_num_threads(), rows // max(1, packing.halo))))
        shares = run_at_once(work, bands[::2]) + run_at_once(work, bands[1::2])
        of_taps, of_pose, of_appearance, of_bias = (
            torch.from_numpy(sum((share[index] for share in shares), np.zeros_like(parameter)))
            for index, parameter in enumerate(self.parameters)
        )
        of_kernel = of_taps.permute(1, 2, 0, 3).flatten(2)[:, :, packing.kernel_index.flatten().argsort()]
        kernel, pose, appearance = self.shapes
        return (
            packing.unpack(of_packed),
            of_kernel.reshape(kernel),
            of_pose.view(pose),
            of_appearance.view(appearance),
            of_bias,
        )

    def _scratch(self) -> Scratch:
        children, size = self.packing.types, self.packing.components
        routing = routing_rows(children, size, self.layout.iterations)
        return Scratch(_vectors(children, self.parents * size), _vectors(size), _vectors(routing))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _by_rows(capsules: Tensor) -> np.ndarray:
    return _array(capsules.permute(0, 3, 1, 2, 4).flatten(0, 1))


def _vectors(*shape: int) -> np.ndarray:
    return aligned_zeros(*shape, LANES)
