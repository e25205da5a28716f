"""The fused primary capsules and norms, held against the plain path."""

import random

import pytest
import torch

from capsnet_monai.kernels.matwo_ends import fused_primary_capsules, fused_squared_norms
from capsnet_monai.networks import PrimaryMatrixCapsules
from tests.kernels.comparing import assert_matches_the_plain_path


@pytest.mark.parametrize("seed", range(12))
def test_primary_capsules_match_the_plain_path(seed, threads):
    draw = random.Random(seed).randint
    threads(draw(1, 4))
    shapes = (draw(1, 4), draw(2, 4)), (draw(1, 5), draw(1, 5))
    layer = PrimaryMatrixCapsules(2, 2, draw(1, 4), 3, *shapes, stride=draw(1, 2), depth=draw(1, 2))
    assert_matches_the_plain_path(layer, torch.randn(draw(1, 3), 2, draw(1, 9), draw(1, 40)))


def test_squared_norms_and_their_gradient(threads):
    threads(3)
    capsules, weights = torch.randn(2, 3, 11, 5, 19, requires_grad=True), torch.randn(2, 3, 2, 5, 19)
    ours, expected = (
        fused_squared_norms(capsules, 4),
        torch.stack([x.square().sum(2) for x in capsules.split([4, 7], 2)], 2),
    )
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(norms, capsules, weights) for norms in (ours, expected)))


def test_torch_accepts_the_operators():
    planes, matrices = torch.randn(2, 3, 6, 4, 5, requires_grad=True), torch.randn(3, 2, 2, requires_grad=True)
    for operator, arguments in (
        (fused_primary_capsules, (planes, matrices, torch.ones(4))),
        (fused_squared_norms, (planes, 2)),
    ):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}
