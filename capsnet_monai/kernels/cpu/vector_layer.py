"""Run the kernel of vector capsules on tensors: pack them and the weights, and share the tiles among threads."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.kernels.cpu.dynamic_routing import new_routing
from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.memory import aligned_empty, aligned_zeros
from capsnet_monai.kernels.cpu.pairs import pair_up
from capsnet_monai.kernels.cpu.products import PANEL
from capsnet_monai.kernels.cpu.threads import run_at_once, split_evenly
from capsnet_monai.kernels.cpu.vector_plan import plan_for
from capsnet_monai.kernels.cpu.vector_tiles import (
    Factors,
    Gradients,
    Planes,
    Scratch,
    backward_tiles,
    combine_planes,
    forward_tiles,
)
from capsnet_monai.kernels.vector_sizes import Sizes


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
    ) -> None:
        sizes = Sizes.of(children, weight, bias, stride, transposed)
        if weight.shape != sizes.weight_shape or bias.numel() != sizes.out_size:  # the kernel checks no bounds
            raise ValueError(
                f"Expected a weight of {sizes.weight_shape} and a bias for each of {sizes.out_size} components, "
                f"got {tuple(weight.shape)} and {tuple(bias.shape)}."
            )
        self.plan = plan_for(sizes)
        self.sizes, self.given_size, self.iterations = self.plan.sizes, children.shape[2], iterations
        self.layout, self.bias = self.plan.layout, bias.detach().flatten().contiguous().numpy()
        self.packed = aligned_zeros(math.prod(self.plan.packed_shape))
        source = _padded(children.detach().movedim((1, 2), (-2, -1)), self.sizes.size).contiguous().flatten().numpy()
        self._combine(self.packed[self.plan.margin :], source, self.plan.packing)
        self.matrices = self._by_group(weight.detach())
        self.paired = bfloat16 and sizes.out_size % 2 == 0
        self.bands = split_evenly(self.plan.tiles, torch.get_num_threads())

    def forward(self, keep_votes: bool) -> tuple[Tensor, Tensor]:
        sizes = self.sizes
        out = aligned_empty(sizes.batch, *sizes.out_space, sizes.parents, sizes.components)
        kept = aligned_zeros(self.plan.kept_tiles * keep_votes, *self.plan.votes_shape)
        arguments = out.ravel(), kept, self._voting(), self.bias, self.layout
        run_at_once(lambda band: forward_tiles(*arguments, self._scratch(), band.start, band.stop), self.bands)
        return torch.from_numpy(out).movedim((-2, -1), (1, 2)), torch.from_numpy(kept.ravel())

    def backward(
        self, of_out: Tensor, kept: Tensor, detach_coupling: bool, for_children: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of the children, if they are asked for, of the weights and of the bias."""
        sizes, layout = self.sizes, self.layout
        given = of_out.detach().movedim((1, 2), (-2, -1)).contiguous().flatten().numpy()
        votes = kept.numpy().reshape(-1, *self.plan.votes_shape)
        voting, back = self._backward_factors(len(votes) == 0)
        arguments = given, votes, voting, back, self.bias, layout
        reach = int(layout.children[-1] + layout.taps.max()) + 1

        def work(band: range) -> Gradients:
            # Bands add to their neighbours' children too, so all but the first get a stretch of their own.
            origin, stop = layout.sources[band.start, 0], layout.sources[band.stop - 1, -1] + reach
            of_packed = aligned_zeros(for_children * (stop - origin if band.start else self.packed.size))
            of_panels = aligned_zeros(len(layout.taps), -(-sizes.out_size // PANEL), len(layout.weight_rows), PANEL)
            gradients = Gradients(of_packed, origin, of_panels, aligned_zeros(sizes.out_size, LANES))
            backward_tiles(gradients, *arguments, self._scratch(), detach_coupling, band.start, band.stop)
            return gradients

        (of_packed, _, of_panels, of_bias), *others = run_at_once(work, self.bands)
        for share in others:
            of_packed[share.origin : share.origin + len(share.packed)] += share.packed
            of_panels += share.weights
            of_bias += share.bias
        of_children = aligned_empty(sizes.batch * for_children, *sizes.space, sizes.children, sizes.size)
        if for_children:
            self._combine(of_children.ravel(), of_packed[self.plan.margin :], self.plan.unpacking)
        of_matrices = torch.from_numpy(of_panels).transpose(1, 2).flatten(2)
        return (
            torch.from_numpy(of_children)[..., : self.given_size].contiguous().movedim((-2, -1), (1, 2)),
            self._from_groups(of_matrices[:, : layout.taps.shape[1], : sizes.out_size]),
            torch.from_numpy(of_bias.sum(1)),
        )

    def _voting(self) -> Factors:
        """This uses up the packed children."""
        if self.paired:
            self._pair_children(1, self.packed)
        return Factors(self.packed, self._in_panels(self.matrices), self.paired, self.paired)

    def _backward_factors(self, vote_again: bool) -> tuple[Factors, Factors]:
        """Those for the votes, and those for their gradient."""
        by_type = self.paired and self.sizes.children % 2 == 0
        children = self.packed.copy() if self.paired and vote_again else self.packed
        if by_type:
            self._pair_children(self.sizes.size, children)
        back = Factors(children, self._in_panels(self.matrices.mT), by_type, self.paired)
        return self._voting() if vote_again else back, back

    def _pair_children(self, distance: int, packed: np.ndarray) -> None:
        planes = packed.reshape(math.prod(self.plan.packed_shape[:2]), -1)
        parts = [planes[band.start : band.stop].ravel() for band in split_evenly(len(planes), torch.get_num_threads())]
        run_at_once(lambda part: pair_up(part, part, distance, False), parts)

    def _in_panels(self, matrices: Tensor) -> np.ndarray:
        """(groups, depth, columns) as (groups, panels, depth, PANEL)."""
        source = (
            _padded(matrices, PANEL * math.ceil(matrices.shape[2] / PANEL)).unflatten(2, (-1, PANEL)).transpose(1, 2)
        )
        panels = aligned_empty(*source.shape)
        torch.from_numpy(panels).copy_(source)
        if self.paired:
            pair_up(panels.ravel(), panels.ravel(), PANEL, True)
            return panels.ravel()[: panels.size // 2].reshape(*panels.shape[:2], -1, PANEL)
        return panels

    def _by_group(self, weight: Tensor) -> Tensor:
        """A convolution's weight as (groups, taps · size, parents · components)."""
        dims = len(self.sizes.space)
        weight = weight.movedim((0, 1), (-2, -1) if self.sizes.transposed else (-1, -2))
        weight = _padded(weight.mT, self.sizes.size).mT
        matrices = self.plan.kernels @ weight.flatten(0, dims - 1).flatten(1).contiguous().numpy()
        return torch.from_numpy(matrices).view(len(self.layout.taps), -1, self.sizes.out_size)

    def _from_groups(self, of_matrices: Tensor) -> Tensor:
        sizes = self.sizes
        of_weight = torch.from_numpy(self.plan.kernels.T @ of_matrices.reshape(-1, sizes.size * sizes.out_size).numpy())
        of_weight = of_weight.view(*[sizes.kernel] * len(sizes.space), sizes.size, -1)[..., : self.given_size, :]
        return of_weight.movedim((-2, -1) if sizes.transposed else (-1, -2), (0, 1)).contiguous()

    def _combine(self, out: np.ndarray, source: np.ndarray, planes: Planes) -> None:
        bands = split_evenly(math.prod(self.sizes.space[1:-1]), torch.get_num_threads())
        run_at_once(lambda band: combine_planes(out, source, planes, band.start, band.stop), bands)

    def _scratch(self) -> Scratch:
        sizes, layout = self.sizes, self.layout
        routing = new_routing(sizes.children, sizes.parents, sizes.components, self.iterations)
        products = aligned_zeros(len(layout.unmixing), self.plan.votes_shape[1])
        voxels = aligned_zeros(LANES, routing.votes.shape[1])
        votes, pairs = aligned_zeros(*self.plan.votes_shape), aligned_zeros(self.plan.votes_shape[1])
        return Scratch(np.empty_like(layout.vote_rows), products, votes, voxels, pairs, routing)


def _padded(values: Tensor, size: int) -> Tensor:
    return values if values.shape[-1] == size else F.pad(values, (0, size - values.shape[-1]))
