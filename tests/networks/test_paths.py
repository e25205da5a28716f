import pytest
import torch

from capsnet_monai.networks import CapsNet3D, ConvCapsules, MatrixCapsules

LAYERS = {
    "vectors": lambda: (ConvCapsules(3, 2, 16, 2, 16, 5, balanced=True, fused=False), "vote.weight", (2, 16)),
    "matrices": lambda: (MatrixCapsules(3, 2, 2, 5, iterations=1), "kernel", (2, 41)),
    "stem": lambda: (CapsNet3D(layers=[], balanced=True), "stem.weight", (1,)),
}


def gradients(name, side):
    """Of a 5³ kernel, in float32 and under autocast."""
    layer, weight, channels = LAYERS[name]()
    part = layer._features if name == "stem" else layer  # the layer after the stem may use bfloat16 at any size
    given = torch.randn(1, *channels, side, 8, 8)
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            result = part(given)
        yield torch.autograd.grad(result.float().sin().sum(), layer.get_parameter(weight))[0].flatten()


@pytest.mark.parametrize("name", ["vectors", "stem"])
def test_a_map_that_is_smaller_than_the_kernel_stays_in_float32(name):
    torch.testing.assert_close(*gradients(name, 4))
    assert not torch.allclose(*gradients(name, 8))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("side", [1, 4, 5, 6, 7, 8])
def test_the_weights_gradient_in_bfloat16_is_sound_at_any_size(name, side):
    assert torch.cosine_similarity(*gradients(name, side), 0) > 0.95
