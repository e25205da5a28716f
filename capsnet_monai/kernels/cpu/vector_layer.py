"""Run the kernel of vector capsules on tensors, and share the tiles among threads."""

import math

import numpy as np
import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.convolution_memory import (
    as_weight,
    by_voxel,
    gradient_by_entry,
    new_scratch,
    transposed_weights_for,
    weights_for,
)
from capsnet_monai.kernels.cpu.convolution_tiles import Gradients, Layer
from capsnet_monai.kernels.cpu.dynamic_routing import new_routing
from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.memory import aligned_empty, aligned_zeros, as_array
from capsnet_monai.kernels.cpu.threads import run_at_once, split_evenly, threads_for
from capsnet_monai.kernels.cpu.vector_plan import plan_for
from capsnet_monai.kernels.cpu.vector_tiles import Memory, backward_tiles, forward_tiles
from capsnet_monai.kernels.cpu.windows import ChildGradients
from capsnet_monai.kernels.vector_sizes import Sizes

NO_WEIGHTS = np.empty((0, 0), np.float32)


class VectorLayerCall:
    """One call of the layer. The arguments are those of :func:`capsnet_monai.kernels.vector.fused_vector_layer`."""

    def __init__(
        self,
        children: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: int,
        transposed: bool,
        iterations: int,
        bfloat16: bool,
        skipped: Tensor | None = None,
    ) -> None:
        sizes = Sizes.of(children, weight, bias, stride, transposed, iterations, skipped)
        if weight.shape != sizes.weight_shape or bias.numel() != sizes.out_size:  # the kernel checks no bounds
            raise ValueError(
                f"Expected a weight of {sizes.weight_shape} and a bias for each of {sizes.out_size} components, "
                f"got {tuple(weight.shape)} and {tuple(bias.shape)}."
            )
        if skipped is not None and (len(skipped), skipped.shape[2:]) != (len(children), children.shape[2:]):
            raise ValueError(f"Cannot join capsules of {tuple(skipped.shape)} and {tuple(children.shape)}.")
        self.plan = plan_for(sizes, bfloat16)
        self.sizes, self.given_size, self.iterations = self.plan.sizes, sizes.size, iterations
        self.tensors = by_voxel(skipped, self.sizes.size), by_voxel(children, self.sizes.size)
        self.weight, self.bias = weight, as_array(bias).ravel()
        self.bands = split_evenly(self.plan.tiles, threads_for(self.plan.cost))

    def forward(self, keep_votes: bool) -> tuple[Tensor, Tensor]:
        sizes = self.sizes
        out = aligned_empty(sizes.batch, *sizes.out_space, sizes.parents, sizes.components)
        kept = aligned_empty(self.plan.kept_tiles * keep_votes, self.plan.result_size)
        arguments = out.ravel(), kept, self._layer(votes=True)
        # Threads that allocated for themselves would wait for each other's turn in Python.
        shares = [(self._memory(), band.start, band.stop) for band in self.bands]
        run_at_once(lambda share: forward_tiles(*arguments, *share), shares)
        return _as_capsules(out), torch.from_numpy(kept.ravel())

    def backward(
        self, of_out: Tensor, kept: Tensor, detach_coupling: bool, for_children: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The gradients of the children, the weights, the bias and the skipped children.

        Without ``for_children``, the first and the last have an empty batch.
        """
        plan, sizes = self.plan, self.sizes
        votes = kept.numpy().reshape(-1, plan.result_size)
        back = transposed_weights_for(plan, self.weight) if for_children else NO_WEIGHTS
        arguments = by_voxel(of_out, sizes.components), votes, self._layer(votes=not len(votes)), back
        shared = self._planes(sizes.batch * sizes.space[0] * for_children)

        def work(share: tuple[Gradients, Memory, range]) -> tuple[np.ndarray, np.ndarray]:
            (gradients, memory, band), of_bias = share, aligned_zeros(sizes.out_size, LANES)
            backward_tiles(gradients, of_bias, *arguments, memory, detach_coupling, band.start, band.stop)
            return gradient_by_entry(plan, gradients.weights), of_bias

        shares = [(self._gradients(shared, band), self._memory(), band) for band in self.bands]
        (of_weight, of_bias), *others = run_at_once(work, shares)
        for (gradients, *_), (weight_share, bias_share) in zip(shares[1:], others, strict=True):
            for whole, own in zip(shared, gradients.children.own, strict=True):
                whole[gradients.children.first_own : gradients.children.stop_own] += own
            of_weight += weight_share
            of_bias += bias_share
        of_skipped, of_own = (
            planes.reshape(sizes.batch * for_children, *sizes.space, types, sizes.size)[..., : self.given_size]
            for planes, types in zip(shared, sizes.types, strict=True)
        )
        of_parameters = as_weight(plan, of_weight, self.given_size), torch.from_numpy(of_bias.sum(1))
        return _as_capsules(of_own), *of_parameters, _as_capsules(of_skipped)

    def _gradients(self, shared: tuple[np.ndarray, np.ndarray], band: range) -> Gradients:
        plan, for_children = self.plan, len(shared[1]) > 0
        overlap = self._overlap(band) if for_children else range(0)
        of_children = ChildGradients(shared, self._planes(len(overlap)), overlap.start, overlap.stop)
        of_weights = aligned_empty(plan.vectors, len(plan.kernels) * self.sizes.size * LANES)
        return Gradients(of_children, aligned_zeros(for_children * plan.convolution.packing.size), of_weights)

    def _planes(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Zeros for so many planes of x of both tensors."""
        area, (first, second) = math.prod(self.sizes.space[1:]), self.plan.convolution.windows.steps
        return aligned_zeros(count, area * first), aligned_zeros(count, area * second)

    def _overlap(self, band: range) -> range:
        """The planes of x that both those tiles and earlier ones read."""
        if not band.start:
            return range(0)
        origins, side = self.plan.convolution.windows.origins, self.sizes.space[0]
        (image, x), (last_image, last_x) = origins[band.start, 0, :2].tolist(), origins[band.start - 1, -1, :2].tolist()
        first, stop = image * side + max(0, x), last_image * side + min(side, last_x + self.plan.axes[0].window)
        return range(first, max(first, stop))

    def _layer(self, votes: bool) -> Layer:
        plan = self.plan
        weights = weights_for(plan, self.weight) if votes else NO_WEIGHTS
        return Layer(self.tensors, weights, self.bias, plan.convolution, plan.voxels, plan.columns, plan.targets)

    def _memory(self) -> Memory:
        sizes = self.sizes
        routing = new_routing(sizes.children, sizes.parents, sizes.components, self.iterations)
        return Memory(
            new_scratch(self.plan), aligned_zeros(self.plan.result_size), routing, aligned_empty(LANES, LANES)
        )


def _as_capsules(by_voxels: np.ndarray) -> Tensor:
    """The tensor is no view of another, so PyTorch can add a second gradient to it in place."""
    return torch.from_numpy(np.moveaxis(np.ascontiguousarray(by_voxels), (-2, -1), (1, 2)))
