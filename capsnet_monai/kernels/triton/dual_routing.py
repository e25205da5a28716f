"""Dual routing in Triton, from the filtered planes to the parents. ``networks.matrix_routing`` is the definition.

Parents do not compete for a child, so a program routes to one parent, at a block of voxels. It passes over the children
once in each iteration, and computes a child's logit anew from the parents of all earlier ones. A *capsule* is a pair
of tiles, the pose and the appearance; ``matrix_votes`` explains those and the other arguments.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from capsnet_monai.kernels.triton.launching import Launch, constants
from capsnet_monai.kernels.triton.matrix_votes import rows_and_columns, vote, vote_backwards
from capsnet_monai.kernels.triton.squashing import GUARD, squash_factor, squash_slope

# The numbers in the larger tile. The backward pass holds about ten capsules in registers.
TILE = 2048
MOST_VOXELS = 128


@triton.jit
def _place(
    parameters: tl.tuple,
    voxels: tl.tensor,
    POSE: tl.constexpr,
    layer: tl.tuple,
    REGROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tuple:
    """This program's ``site``, its two ``source``, and the number of its first plane in the output."""
    poses, appearances, positions, biases = parameters
    parent, blocks = tl.program_id(0) % layer[1], (voxels + BLOCK - 1) // BLOCK
    block = (tl.program_id(0) // layer[1]).to(tl.int64)
    image, voxel = block // blocks, block % blocks * BLOCK + tl.arange(0, BLOCK)[None, None, :]
    pose_size: tl.constexpr = POSE[0] * POSE[1]
    if REGROUP:
        starts = parent * pose_size, layer[1] * pose_size + parent * (layer[2] - pose_size)
    else:
        starts = parent * layer[2], parent * layer[2] + pose_size
    site = image * (layer[0] * layer[1] * layer[2]) * voxels, parent, voxel, voxels
    sources = (poses, starts[0], positions), (appearances, starts[1], biases)
    return site, sources, (image * layer[1] + parent) * layer[2]


@triton.jit
def _in_output(site: tl.tuple, first: tl.tensor, FORM: tl.constexpr) -> tl.tuple:
    row, column = rows_and_columns(FORM)
    mask = (row < FORM[0]) & (column < FORM[1]) & (site[2] < site[3])
    return (first + row * FORM[1] + column) * site[3] + site[2], mask


@triton.jit
def _votes(
    planes: tl.tensor,
    site: tl.tuple,
    sources: tl.tuple,
    child: tl.tensor,
    POSE: tl.constexpr,
    APPEARANCE: tl.constexpr,
    layer: tl.tuple,
) -> tl.tuple:
    pose = vote(planes, site, sources[0], child, POSE, layer, True)
    return pose, vote(planes, site, sources[1], child, APPEARANCE, layer, False)


@triton.jit
def _sum(tile: tl.tensor) -> tl.tensor:
    return tl.sum(tl.sum(tile, 0, keep_dims=True), 1, keep_dims=True)


@triton.jit
def _largest(pose: tl.tensor) -> tl.tensor:
    return tl.max(tl.max(tl.abs(pose), 0, keep_dims=True), 1, keep_dims=True)


@triton.jit
def _matches(left: tl.tuple, right: tl.tuple) -> tl.tuple:
    return _sum(left[0] * right[0]), _sum(left[1] * right[1])


@triton.jit
def _plus(total: tl.tuple, capsule: tl.tuple, pose_factor: tl.tensor, appearance_factor: tl.tensor) -> tl.tuple:
    return total[0] + capsule[0] * pose_factor, total[1] + capsule[1] * appearance_factor


@triton.jit
def _zeros(POSE: tl.constexpr, APPEARANCE: tl.constexpr, BLOCK: tl.constexpr) -> tl.tuple:
    return tl.zeros((POSE[2], POSE[3], BLOCK), tl.float32), tl.zeros((APPEARANCE[2], APPEARANCE[3], BLOCK), tl.float32)


@triton.jit
def _squash(total: tl.tuple) -> tl.tuple:
    return total[0] / tl.maximum(_largest(total[0]), GUARD), total[1] * squash_factor(_sum(total[1] * total[1]))


@triton.jit
def _unsquash(of_parent: tl.tuple, total: tl.tuple) -> tl.tuple:
    pose, appearance = total
    along_pose, along_appearance = _matches(of_parent, total)
    largest, squared = _largest(pose), _sum(appearance * appearance)
    inverse = 1 / tl.maximum(largest, GUARD)
    is_largest = tl.where(tl.abs(pose) == largest, 1.0, 0.0)  # ties share the gradient, as in PyTorch
    pull = tl.where(largest >= GUARD, along_pose * inverse * inverse / _sum(is_largest), 0)
    of_pose = of_parent[0] * inverse - tl.where(pose < 0, -is_largest, is_largest) * pull
    return of_pose, of_parent[1] * squash_factor(squared) + appearance * (2 * squash_slope(squared) * along_appearance)


@triton.jit
def _weights(votes: tl.tuple, parents: tl.tuple, COUNT: tl.constexpr) -> tl.tuple:
    """A child's weight in each of the first ``COUNT + 1`` iterations, and its matches with the parents before them."""
    logit = tl.zeros((1, 1, votes[0].shape[2]), tl.float32)
    weights: tl.tuple = (logit + 0.5,)
    matches: tl.tuple = ()
    for iteration in tl.static_range(COUNT):
        matches = matches + (_matches(votes, parents[iteration]),)
        logit += matches[iteration][0] * matches[iteration][1]
        weights = weights + (tl.sigmoid(logit),)
    return weights, matches


@triton.jit
def _of_logit(votes: tl.tuple, weight: tl.tensor, of_total: tl.tuple) -> tl.tensor:
    along_pose, along_appearance = _matches(votes, of_total)
    return (along_pose + along_appearance) * weight * (1 - weight)


@triton.jit
def _route(
    planes: tl.tensor,
    site: tl.tuple,
    sources: tl.tuple,
    POSE: tl.constexpr,
    APPEARANCE: tl.constexpr,
    layer: tl.tuple,
    ITERATIONS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tuple:
    """Each iteration's parent, before and after it is squashed."""
    totals: tl.tuple = ()
    parents: tl.tuple = ()
    for iteration in tl.static_range(ITERATIONS):
        total = _zeros(POSE, APPEARANCE, BLOCK)
        for child in range(layer[0]):
            votes = _votes(planes, site, sources, child, POSE, APPEARANCE, layer)
            weight = _weights(votes, parents, iteration)[0][iteration]
            total = _plus(total, votes, weight, weight)
        totals, parents = totals + (total,), parents + (_squash(total),)
    return totals, parents


@triton.jit
def _forward(
    out: tl.tensor,
    planes: tl.tensor,
    poses: tl.tensor,
    appearances: tl.tensor,
    positions: tl.tensor,
    biases: tl.tensor,
    voxels: tl.tensor,
    children: tl.tensor,
    types: tl.tensor,
    POSE: tl.constexpr,
    APPEARANCE: tl.constexpr,
    REGROUP: tl.constexpr,
    ITERATIONS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    layer = children, types, POSE[0] * POSE[1] + APPEARANCE[0] * APPEARANCE[1]
    site, sources, first = _place((poses, appearances, positions, biases), voxels, POSE, layer, REGROUP, BLOCK)
    pose, appearance = _route(planes, site, sources, POSE, APPEARANCE, layer, ITERATIONS, BLOCK)[1][ITERATIONS - 1]
    offsets, mask = _in_output(site, first, POSE)
    tl.store(out + offsets, pose, mask)
    offsets, mask = _in_output(site, first + POSE[0] * POSE[1], APPEARANCE)
    tl.store(out + offsets, appearance, mask)


@triton.jit
def _of_parent(
    votes: tl.tuple,
    parents: tl.tuple,
    of_totals: tl.tuple,
    ITERATION: tl.constexpr,
    ITERATIONS: tl.constexpr,
    of_parent: tl.tuple,
) -> tl.tuple:
    """Add what flows into that iteration's parent through one child's logits in all later ones."""
    weights, matches = _weights(votes, parents, ITERATIONS - 1)
    of_step = tl.zeros_like(weights[0])
    for later in tl.static_range(ITERATION + 1, ITERATIONS):
        of_step += _of_logit(votes, weights[later], of_totals[ITERATIONS - 1 - later])
    # A logit's step is the product of two matches, so the gradient of each has the other as a factor.
    return _plus(of_parent, votes, of_step * matches[ITERATION][1], of_step * matches[ITERATION][0])


@triton.jit
def _of_votes(votes: tl.tuple, parents: tl.tuple, of_totals: tl.tuple, ITERATIONS: tl.constexpr) -> tl.tuple:
    weights, matches = _weights(votes, parents, ITERATIONS - 1)
    of_votes, of_step = (tl.zeros_like(votes[0]), tl.zeros_like(votes[1])), tl.zeros_like(weights[0])
    for iteration in tl.static_range(ITERATIONS - 1, -1, -1):
        of_total = of_totals[ITERATIONS - 1 - iteration]
        of_votes = _plus(of_votes, of_total, weights[iteration], weights[iteration])
        if iteration > 0:
            of_step += _of_logit(votes, weights[iteration], of_total)
            in_pose, in_appearance = matches[iteration - 1]
            of_votes = _plus(of_votes, parents[iteration - 1], of_step * in_appearance, of_step * in_pose)
    return of_votes


@triton.jit
def _backward(
    of_planes: tl.tensor,
    shares: tl.tensor,
    of_out: tl.tensor,
    planes: tl.tensor,
    poses: tl.tensor,
    appearances: tl.tensor,
    positions: tl.tensor,
    biases: tl.tensor,
    voxels: tl.tensor,
    children: tl.tensor,
    types: tl.tensor,
    POSE: tl.constexpr,
    APPEARANCE: tl.constexpr,
    REGROUP: tl.constexpr,
    ITERATIONS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """``shares`` is (programs, children, the entries of both matrices and the bias)."""
    layer = children, types, POSE[0] * POSE[1] + APPEARANCE[0] * APPEARANCE[1]
    site, sources, first = _place((poses, appearances, positions, biases), voxels, POSE, layer, REGROUP, BLOCK)
    totals, parents = _route(planes, site, sources, POSE, APPEARANCE, layer, ITERATIONS, BLOCK)

    offsets, mask = _in_output(site, first, POSE)
    of_pose = tl.load(of_out + offsets, mask, 0)
    offsets, mask = _in_output(site, first + POSE[0] * POSE[1], APPEARANCE)
    given = of_pose, tl.load(of_out + offsets, mask, 0)
    of_totals: tl.tuple = (_unsquash(given, totals[ITERATIONS - 1]),)  # from the last iteration backwards
    for iteration in tl.static_range(ITERATIONS - 2, -1, -1):
        of_parent = _zeros(POSE, APPEARANCE, BLOCK)
        for child in range(layer[0]):
            votes = _votes(planes, site, sources, child, POSE, APPEARANCE, layer)
            of_parent = _of_parent(votes, parents, of_totals, iteration, ITERATIONS, of_parent)
        of_totals = of_totals + (_unsquash(of_parent, totals[iteration]),)

    in_pose: tl.constexpr = POSE[1] * POSE[1]
    in_both: tl.constexpr = in_pose + APPEARANCE[1] * APPEARANCE[1]
    for child in range(layer[0]):
        votes = _votes(planes, site, sources, child, POSE, APPEARANCE, layer)
        of_votes = _of_votes(votes, parents, of_totals, ITERATIONS)
        share = shares + (tl.program_id(0).to(tl.int64) * layer[0] + child) * (in_both + 1)
        vote_backwards(of_planes, share, of_votes[0], planes, site, sources[0], child, POSE, layer, True)
        of_bias = vote_backwards(
            of_planes, share + in_pose, of_votes[1], planes, site, sources[1], child, APPEARANCE, layer, False
        )
        tl.store(share + in_both, of_bias)


def _launch(kernel: Any, inputs: Any, pose_rows: int, iterations: int, regroup: bool) -> Launch:
    planes, pose, appearance, *_ = inputs
    batch, size, children, parents, voxels = planes.shape
    appearance_rows = (size - pose_rows * pose.shape[-1]) // appearance.shape[-1]
    pose_form, appearance_form = (
        (*shape, *map(triton.next_power_of_2, shape))
        for shape in ((pose_rows, pose.shape[-1]), (appearance_rows, appearance.shape[-1]))
    )
    block = max(1, min(MOST_VOXELS, *(TILE // (form[2] * form[3]) for form in (pose_form, appearance_form))))
    # The numbers of types are no constants, so that one build of a kernel serves most layers of a network.
    settings = {"voxels": voxels, "children": children, "types": parents, "REGROUP": regroup, "ITERATIONS": iterations}
    settings |= {"POSE": constants(*pose_form), "APPEARANCE": constants(*appearance_form), "BLOCK": block}
    programs = batch * triton.cdiv(voxels, block) * parents
    return Launch(kernel, programs, [tensor.contiguous() for tensor in inputs], settings)


def forward(inputs: Any, *settings: Any) -> tuple[Launch, Tensor]:
    """The launch, and the parents that it fills. The arguments are the operator's tensors, and then its others."""
    launch, (batch, size, _, parents, voxels) = _launch(_forward, inputs, *settings), inputs[0].shape
    out = inputs[0].new_empty(batch, parents, size, voxels, dtype=torch.float32)
    return launch._replace(tensors=[out, *launch.tensors]), out


def backward(of_out: Tensor, inputs: Any, *settings: Any) -> tuple[Launch, Tensor, Tensor]:
    """The launch, the gradient of the planes, and each block's share of the parameters' gradients.

    The shares are (blocks, parents, children, the entries of both matrices and the bias).
    """
    launch, (planes, pose, appearance, *_) = _launch(_backward, inputs, *settings), inputs
    (children, parents), entries = pose.shape[:2], pose.shape[-1] ** 2 + appearance.shape[-1] ** 2 + 1
    of_planes, shares = (
        planes.new_empty(planes.shape),
        pose.new_empty(launch.programs // parents, parents, children, entries),
    )
    return launch._replace(tensors=[of_planes, shares, of_out.contiguous(), *launch.tensors]), of_planes, shares
