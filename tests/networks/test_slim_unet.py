import torch

from capsnet_monai.networks import SlimUNet


def test_it_has_the_papers_number_of_parameters_and_uses_them_all():
    network = SlimUNet()
    network(torch.randn(1, 1, 32, 32)).square().sum().backward()
    assert sum(parameter.numel() for parameter in network.parameters()) == 41_974
    assert all(parameter.grad.any() for parameter in network.parameters())
