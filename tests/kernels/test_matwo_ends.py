"""The fused primary capsules and norms, held against the plain path."""

import copy
import random

import pytest
import torch

from capsnet_monai.kernels.matwo_ends import fused_primary_capsules, fused_squared_norms
from capsnet_monai.networks import MatwoCapsNet
from tests.kernels.comparing import operators_of, values_and_gradients


@pytest.mark.parametrize("seed", range(12))
def test_a_network_of_little_more_than_its_ends_matches_the_plain_path(seed, threads):
    draw = random.Random(seed).randint
    threads(draw(1, 4))
    shapes = {"pose_shape": (3, 2), "appearance_shape": (2, 3)} if seed % 2 else {}
    stem = {"primary_types": draw(1, 4), "stem_stride": draw(1, 2), "stem_depth": draw(1, 2)}
    network, image = MatwoCapsNet(2, 2, 3, [], **shapes, **stem), torch.randn(draw(1, 3), 2, draw(1, 9), draw(1, 40))
    assert all(name in operators_of(network(image)) for name in ("primary_capsules", "squared_norms"))
    exact = values_and_gradients(copy.deepcopy(network).double(), image.double())
    for ours, expected in zip(values_and_gradients(network, image), exact, strict=True):
        assert (ours - expected).norm() <= 1e-3 * expected.norm()


@pytest.mark.parametrize("options", [{"routing": "dynamic"}, {"fused": False}], ids=str)
def test_the_ends_are_plain_beside_plain_layers(options):
    network, image = MatwoCapsNet(layers=[], **options), torch.randn(1, 1, 4, 4)
    assert "capsnet_monai" not in operators_of(network(image))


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
