import pytest
import torch

from capsnet_monai.networks import SlimUNet


def test_it_has_the_papers_number_of_parameters_and_uses_them_all():
    network = SlimUNet()
    network(torch.randn(1, 1, 32, 32)).square().sum().backward()
    assert sum(parameter.numel() for parameter in network.parameters()) == 41_974
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize("space", [(13, 21), (1, 2), (9, 12, 17)])
def test_scripted_it_gives_the_same_logits_at_any_size(space):
    network, image = SlimUNet(len(space), 2, 3, features=4), torch.randn(2, 2, *space)
    assert network(image).shape == (2, 3, *space)
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))
