import pytest
import torch

from capsnet_monai.networks.onednn import PreferOneDNN


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize("options", [{"padding": 1}, {"padding": "same", "bias": False}, {"stride": 2, "groups": 2}])
def test_a_small_convolution_goes_to_onednn_and_keeps_its_values_and_gradients(options):
    layer, image = torch.nn.Conv3d(4, 6, 3, **options), torch.randn(1, 4, 7, 8, 9, requires_grad=True)
    with PreferOneDNN():
        ours = layer(image)
    assert "ToDense" in ours.grad_fn.name()
    results = [
        (out, *torch.autograd.grad(out.sin().sum(), [image, *layer.parameters()])) for out in (ours, layer(image))
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
