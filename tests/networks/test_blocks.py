"""A capsule layer serves as a block of a stock MONAI network."""

import pytest
from monai.networks.nets import BasicUNet
from torch import nn

from capsnet_monai.networks import ConvCapsules, MatrixCapsules
from tests.networks.training import fit, slabs

# Each takes and returns 32 channels.
LAYERS = {
    "vectors": lambda: ConvCapsules(2, 2, 16, 2, 16, kernel_size=3, balanced=True),
    "matrices": lambda: MatrixCapsules(2, 2, 2, kernel_size=3, pose_shape=(2, 4), appearance_shape=(2, 4)),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_a_unet_with_capsules_at_its_bottom_trains_and_its_gradients_reach_them(kind):
    network, capsules = BasicUNet(2, 2, 3, features=(8, 8, 8, 32, 32, 8)), LAYERS[kind]()
    network.down_4.convs = nn.Sequential(nn.Unflatten(1, (2, 16)), capsules, nn.Flatten(1, 2))
    losses = fit(network, slabs((32, 32)), 30, softmax=True)
    assert losses[-1] < losses[0] / 2
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in capsules.parameters())
