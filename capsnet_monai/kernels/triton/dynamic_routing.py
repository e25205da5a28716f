"""Dynamic routing in Triton. ``networks.routing`` is the definition.

A program holds tiles of (parents, components, a block of voxels), padded to powers of two, and passes over the
children once in each iteration. It stores no logits: a child's logit is its vote's inner product with the sum of all
earlier parents, which is called the *consensus* here.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from capsnet_monai.kernels.triton.launching import Launch, constants
from capsnet_monai.kernels.triton.squashing import squash_factor, squash_slope

# The numbers in a tile. The backward pass holds about ten tiles in registers.
TILE = 2048
MOST_VOXELS = 128


@triton.jit
def _place(voxels: tl.tensor, PARENTS: tl.constexpr, SIZE: tl.constexpr, SHAPE: tl.constexpr) -> tl.tuple:
    """This program's image, parents, components and voxels, and which of them are not padding."""
    program, blocks = tl.program_id(0).to(tl.int64), (voxels + SHAPE[2] - 1) // SHAPE[2]
    parent = tl.arange(0, SHAPE[0])[:, None, None].to(tl.int64)
    component = tl.arange(0, SHAPE[1])[None, :, None].to(tl.int64)
    voxel = program % blocks * SHAPE[2] + tl.arange(0, SHAPE[2])[None, None, :]
    is_real = (parent < PARENTS) & (component < SIZE)
    return (program // blocks, parent, component, voxel), is_real, is_real & (voxel < voxels)


@triton.jit
def _offsets(place: tl.tuple, strides: tl.tuple) -> tl.tensor:
    """Of the first child's votes."""
    return place[0] * strides[0] + place[1] * strides[2] + place[2] * strides[3] + place[3] * strides[4]


@triton.jit
def _of_child(first: tl.tensor, child: tl.tensor, strides: tl.tuple) -> tl.tensor:
    return first + tl.cast(child, tl.int64) * strides[1]


@triton.jit
def _inner(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.sum(left * right, 1, keep_dims=True)


@triton.jit
def _squash(total: tl.tensor) -> tl.tensor:
    return total * squash_factor(_inner(total, total))


@triton.jit
def _unsquash(of_parents: tl.tensor, total: tl.tensor) -> tl.tensor:
    squared = _inner(total, total)
    return of_parents * squash_factor(squared) + total * (2 * squash_slope(squared) * _inner(of_parents, total))


@triton.jit
def _couple(vote: tl.tensor, consensus: tl.tensor, PARENTS: tl.constexpr) -> tl.tensor:
    logits = tl.where(tl.arange(0, vote.shape[0])[:, None, None] < PARENTS, _inner(vote, consensus), -float("inf"))
    weights = tl.exp(logits - tl.max(logits, 0, keep_dims=True))
    return weights / tl.sum(weights, 0, keep_dims=True)


@triton.jit
def _through_softmax(vote: tl.tensor, couplings: tl.tensor, of_total: tl.tensor) -> tl.tensor:
    """The gradient of a child's logits."""
    pulls = _inner(vote, of_total)
    return couplings * (pulls - tl.sum(couplings * pulls, 0, keep_dims=True))


@triton.jit
def _route(
    first: tl.tensor,
    strides: tl.tuple,
    mask: tl.tensor,
    bias: tl.tensor,
    CHILDREN: tl.constexpr,
    PARENTS: tl.constexpr,
    ITERATIONS: tl.constexpr,
) -> tl.tuple:
    """For each iteration, the parents before they are squashed, and the consensus that it starts from."""
    consensus = tl.zeros(mask.shape, tl.float32)
    totals: tl.tuple = ()
    consensuses: tl.tuple = ()
    for iteration in tl.static_range(ITERATIONS):
        total = tl.zeros(mask.shape, tl.float32) + bias
        for child in range(CHILDREN):
            vote = tl.load(_of_child(first, child, strides), mask, 0).to(tl.float32)
            total += vote * (1 / PARENTS if iteration == 0 else _couple(vote, consensus, PARENTS))
        totals, consensuses = totals + (total,), consensuses + (consensus,)
        consensus += _squash(total)
    return totals, consensuses


@triton.jit
def _forward(
    out: tl.tensor,
    votes: tl.tensor,
    biases: tl.tensor,
    strides: tl.tuple,
    voxels: tl.tensor,
    CHILDREN: tl.constexpr,
    PARENTS: tl.constexpr,
    SIZE: tl.constexpr,
    ITERATIONS: tl.constexpr,
    SHAPE: tl.constexpr,
) -> None:
    place, is_real, mask = _place(voxels, PARENTS, SIZE, SHAPE)
    channel = place[1] * SIZE + place[2]
    bias = tl.load(biases + channel, is_real, 0)
    totals, _ = _route(votes + _offsets(place, strides), strides, mask, bias, CHILDREN, PARENTS, ITERATIONS)
    tl.store(out + (place[0] * PARENTS * SIZE + channel) * voxels + place[3], _squash(totals[ITERATIONS - 1]), mask)


@triton.jit
def _backward(
    of_votes: tl.tensor,
    of_biases: tl.tensor,
    of_out: tl.tensor,
    votes: tl.tensor,
    biases: tl.tensor,
    of_strides: tl.tuple,
    strides: tl.tuple,
    voxels: tl.tensor,
    CHILDREN: tl.constexpr,
    PARENTS: tl.constexpr,
    SIZE: tl.constexpr,
    ITERATIONS: tl.constexpr,
    SHAPE: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """The gradient flows back through the last ``STEPS`` iterations. ``of_biases`` has a row for each program."""
    place, is_real, mask = _place(voxels, PARENTS, SIZE, SHAPE)
    channel, first = place[1] * SIZE + place[2], votes + _offsets(place, strides)
    bias = tl.load(biases + channel, is_real, 0)
    totals, consensuses = _route(first, strides, mask, bias, CHILDREN, PARENTS, ITERATIONS)

    given = tl.load(of_out + (place[0] * PARENTS * SIZE + channel) * voxels + place[3], mask, 0)
    of_totals: tl.tuple = (_unsquash(given, totals[ITERATIONS - 1]),)  # from the last iteration backwards
    of_bias, of_consensus = of_totals[0], tl.zeros(mask.shape, tl.float32)
    for step in tl.static_range(STEPS - 1):
        # A parent is part of every later consensus, so this gradient is a running sum.
        for child in range(CHILDREN):
            vote = tl.load(_of_child(first, child, strides), mask, 0).to(tl.float32)
            couplings = _couple(vote, consensuses[ITERATIONS - 1 - step], PARENTS)
            of_consensus += vote * _through_softmax(vote, couplings, of_totals[step])
        of_totals = of_totals + (_unsquash(of_consensus, totals[ITERATIONS - 2 - step]),)
        of_bias += of_totals[step + 1]
    row = of_biases + tl.program_id(0).to(tl.int64) * PARENTS * SIZE
    tl.store(row + channel, tl.sum(of_bias, 2, keep_dims=True), is_real)

    of_first = of_votes + _offsets(place, of_strides)
    for child in range(CHILDREN):
        vote = tl.load(_of_child(first, child, strides), mask, 0).to(tl.float32)
        of_vote = tl.zeros(mask.shape, tl.float32)
        for step in tl.static_range(STEPS):
            if step == ITERATIONS - 1:
                of_vote += of_totals[step] / PARENTS
            else:
                couplings = _couple(vote, consensuses[ITERATIONS - 1 - step], PARENTS)
                of_vote += couplings * of_totals[step]
                if STEPS > 1:
                    of_vote += _through_softmax(vote, couplings, of_totals[step]) * consensuses[ITERATIONS - 1 - step]
        tl.store(_of_child(of_first, child, of_strides), of_vote, mask)


def _grid(votes: Tensor, iterations: int) -> tuple[int, dict[str, Any]]:
    batch, children, parents, size, voxels = votes.shape
    padded = triton.next_power_of_2(parents), triton.next_power_of_2(size)
    block = max(1, min(MOST_VOXELS, TILE // (padded[0] * padded[1])))
    sizes = {"CHILDREN": children, "PARENTS": parents, "SIZE": size, "ITERATIONS": iterations}
    settings = {"strides": votes.stride(), "voxels": voxels, **sizes, "SHAPE": constants(*padded, block)}
    return batch * triton.cdiv(voxels, block), settings


def forward(votes: Tensor, bias: Tensor, iterations: int) -> tuple[Launch, Tensor]:
    """The launch, and the parents that it fills."""
    programs, settings = _grid(votes, iterations)
    out = bias.new_empty(len(votes), *votes.shape[2:])
    return Launch(_forward, programs, (out, votes, bias.contiguous()), settings), out


def backward(
    of_votes: Tensor, of_out: Tensor, votes: Tensor, bias: Tensor, iterations: int, detach_coupling: bool
) -> tuple[Launch, Tensor]:
    """The launch that fills ``of_votes``, and each program's share of the bias's gradient."""
    programs, settings = _grid(votes, iterations)
    shares = bias.new_empty(programs, *bias.shape)
    tensors = of_votes, shares, of_out.contiguous(), votes, bias.contiguous()
    settings |= {"of_strides": of_votes.stride(), "STEPS": 1 if detach_coupling else iterations}
    return Launch(_backward, programs, tensors, settings), shares
