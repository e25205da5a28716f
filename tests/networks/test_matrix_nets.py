import io

import pytest
import torch

from capsnet_monai.networks import MatVecCapsNet, MatwoCapsNet

SMALL = [["down", 2, 3, 2], ["same", 3, 3, 3], ["up", 2, 4, 3]]
NETWORKS = {
    "Matwo": lambda: MatwoCapsNet(fused=False),
    "Matwo in 3D": lambda: MatwoCapsNet(3, 2, 3, SMALL, regroup=False),
    "MatVec with dual routing": lambda: MatVecCapsNet(layers=SMALL, fused=False),
    "MatVec with dynamic routing": lambda: MatVecCapsNet(layers=SMALL, routing="dynamic"),
}


@pytest.fixture(params=NETWORKS)
def network(request):
    return NETWORKS[request.param]()


def image_for(network, sides=(9, 6, 5)):
    return torch.randn(2, network.in_channels, *sides[: network.spatial_dims])


@pytest.mark.parametrize(("kind", "count"), [(MatwoCapsNet, 42_925), (MatVecCapsNet, 42_775)])
def test_parameter_counts_are_the_papers(kind, count):
    assert sum(parameter.numel() for parameter in kind().parameters()) == count


def test_the_state_dict_has_its_released_keys():
    layers = [f"layers.{index}.{name}" for index in range(14) for name in ("kernel", "pose", "appearance", "bias")]
    assert list(MatwoCapsNet().state_dict()) == ["appearance", "stem.weight", "stem.bias", *layers]


@pytest.mark.parametrize("sides", [(1, 1, 1), (9, 6, 5)])
def test_any_size_gives_the_product_of_the_two_norms_at_that_size(network, sides):
    image = image_for(network, sides)
    scores, capsules = network(image), network.poses(image)
    assert scores.shape == (2, network.out_channels, *image.shape[2:])
    torch.testing.assert_close(scores, capsules[:, :, :16].norm(dim=2) * capsules[:, :, 16:].norm(dim=2))


def test_a_strided_stem_gives_scores_that_are_interpolated_from_its_coarser_grid():
    network, image = MatwoCapsNet(layers=SMALL, stem_stride=2, fused=False), torch.randn(1, 1, 9, 6)
    capsules = network.poses(image)
    coarse = capsules[:, :, :16].norm(dim=2) * capsules[:, :, 16:].norm(dim=2)
    scores = torch.jit.script(network)(image)
    assert (coarse.shape[2:], scores.shape[2:]) == ((5, 3), (9, 6))
    torch.testing.assert_close(scores[:, :, 1, 0], 0.75 * coarse[:, :, 0, 0] + 0.25 * coarse[:, :, 1, 0])


def test_gradients_are_finite_on_a_blank_image(network):
    network(image_for(network).zero_()).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_a_saved_script_gives_the_same_scores(network):
    scripted, image = torch.jit.load(io.BytesIO(torch.jit.script(network).save_to_buffer())), image_for(network)
    torch.testing.assert_close(scripted(image), network(image))


@pytest.mark.parametrize("record", ["script", "trace", "export"])
def test_a_recorded_network_does_not_need_the_kernel(record):
    network, image = MatwoCapsNet(layers=SMALL), torch.randn(1, 1, 6, 6)
    if record == "export":
        graph = torch.export.export(network, (image,)).graph
    else:
        graph = (
            torch.jit.script(network) if record == "script" else torch.jit.trace(network, image, check_trace=False)
        ).inlined_graph
    assert "sigmoid" in str(graph)
    assert "matwo_layer" not in str(graph)
