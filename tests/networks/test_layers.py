import pytest
import torch

from capsnet_monai.networks import ConvCapsules, TransposedConvCapsules, capsule_lengths, squash
from tests.networks.reference import by_definition


@pytest.mark.parametrize("kind", [ConvCapsules, TransposedConvCapsules])
@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(("parents", "iterations"), [(3, 3), (3, 1), (1, 3)])
def test_values_and_gradients_follow_the_definition(kind, dims, parents, iterations):
    layer = kind(dims, 2, 3, parents, 4, stride=2, iterations=iterations, balanced=True).double()
    torch.nn.init.normal_(layer.bias, std=0.2)
    children = torch.randn(2, 2, 3, *(5, 4, 3)[:dims], dtype=torch.float64, requires_grad=True)
    ours, defined = layer(children), by_definition(layer, children)
    torch.testing.assert_close(ours, defined)
    weights, leaves = torch.randn_like(ours), (children, *layer.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(ours, leaves, weights), torch.autograd.grad(defined, leaves, weights), atol=1e-5, rtol=0
    )


def test_a_stride_rounds_sizes_up_and_a_transposed_layer_doubles_them():
    children = torch.rand(1, 2, 3, 7, 4)
    assert ConvCapsules(2, 2, 3, 5, 6, stride=2)(children).shape == (1, 5, 6, 4, 2)
    assert TransposedConvCapsules(2, 2, 3, 5, 6)(children).shape == (1, 5, 6, 14, 8)


def test_balanced_layers_keep_capsule_lengths_steady_with_depth():
    layers = torch.nn.Sequential(*(ConvCapsules(2, 4, 16, 4, 16, 3, balanced=True) for _ in range(10)))
    assert 0.4 < capsule_lengths(layers(squash(torch.randn(1, 4, 16, 24, 24)))).mean() < 0.9


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ConvCapsules(1, 1, 1, 1, 1), "spatial_dims must be 2 or 3, got 1"),
        (lambda: ConvCapsules(2, 1, 1, 0, 1), "out_types .* got 0"),
        (lambda: ConvCapsules(2, 1, 1, 1, 1, kernel_size=4), "must be odd, got 4"),
        (lambda: TransposedConvCapsules(2, 1, 1, 1, 1, kernel_size=3), r"stride \(2\) plus"),
        (lambda: ConvCapsules(2, 2, 3, 1, 1)(torch.zeros(1, 6, 4, 4)), r"2 types, 3 components.*\[1, 6, 4, 4\]"),
    ],
)
def test_errors_give_the_value_received(build, message):
    with pytest.raises(ValueError, match=message):
        build()
