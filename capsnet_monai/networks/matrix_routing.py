"""Routing between capsules that hold a pose matrix and an appearance matrix (Bonheur et al. 2019).

Each matrix is flattened by rows: votes are (batch, children, parents, components, *space).
"""

import torch
from torch import Tensor

from capsnet_monai.networks.routing import agreement, squash


def psquash(poses: Tensor, dim: int = 2) -> Tensor:
    """Scale each pose so that its largest entry is 1 or -1: ``P / max|P|``. A pose of zeros stays zero."""
    if poses.dtype == torch.float16:  # it cannot hold the guard below
        poses = poses.float()
    return poses / poses.abs().amax(dim, keepdim=True).clamp_min(1e-9)


def add_coordinates(votes: Tensor, poses: Tensor) -> Tensor:
    """Turn the votes ``P T`` into ``P (T + C)``.

    C is zero but for the start of its last row: x / width, y / height and, in 3D, z / depth.
    Both tensors are (batch, children, parents, rows, columns, *space), and x runs along the last axis.
    """
    return votes + poses[:, :, :, :, -1:] * coordinates(poses.new_zeros(poses.shape[4:]))


def coordinates(zeros: Tensor) -> Tensor:
    """Write the last row of that C into zeros of (columns, *space), and return them."""
    space = zeros.shape[1:]
    for column in range(len(space)):
        side = space[-1 - column]
        ramp = torch.arange(side, device=zeros.device) / side
        zeros[column] = ramp.reshape([-1] + [1] * column)
    return zeros


def dual_routing(pose_votes: Tensor, appearance_votes: Tensor, iterations: int = 3) -> Tensor:
    """Combine votes into parents, favouring the children that agree with them in both pose and appearance.

    A child's weight is the sigmoid of its logit, so parents do not compete for it. Logits start at 0 and grow by
    ``⟨pose vote, pose⟩ · ⟨appearance vote, appearance⟩``.

    Returns:
        The parents, (batch, parents, components, *space), with the pose's components first.
    """
    return _route(pose_votes, appearance_votes, iterations, dual=True)


def joined_dynamic_routing(pose_votes: Tensor, appearance_votes: Tensor, iterations: int = 3) -> Tensor:
    """As :func:`dual_routing`, but with a softmax over the parents, and one agreement over all components."""
    return _route(pose_votes, appearance_votes, iterations, dual=False)


def _route(pose_votes: Tensor, appearance_votes: Tensor, iterations: int, dual: bool) -> Tensor:
    couplings = matrix_couplings(pose_votes, appearance_votes, iterations, dual)
    pose, appearance = matrix_parents(pose_votes, appearance_votes, couplings)
    return torch.cat([pose, appearance], 2)


def matrix_couplings(pose_votes: Tensor, appearance_votes: Tensor, iterations: int, dual: bool) -> Tensor:
    """The weights of the last iteration of dual or of joined dynamic routing, (batch, children, parents, *space)."""
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, got {iterations}.")
    logits = torch.zeros_like(pose_votes[:, :, :, 0])
    for _ in range(iterations - 1):
        pose, appearance = matrix_parents(pose_votes, appearance_votes, logits.sigmoid() if dual else logits.softmax(2))
        in_pose, in_appearance = agreement(pose_votes, pose), agreement(appearance_votes, appearance)
        logits = logits + (in_pose * in_appearance if dual else in_pose + in_appearance).squeeze(3)
    return logits.sigmoid() if dual else logits.softmax(2)


def matrix_parents(pose_votes: Tensor, appearance_votes: Tensor, couplings: Tensor) -> tuple[Tensor, Tensor]:
    """The parents' poses and appearances."""
    weights = couplings.unsqueeze(3)
    return psquash((weights * pose_votes).sum(1)), squash((weights * appearance_votes).sum(1))
