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


@pytest.mark.parametrize(("kind", "count"), [(MatwoCapsNet, 42_925), (MatVecCapsNet, 42_775)])
def test_parameter_counts_are_the_papers(kind, count):
    assert sum(parameter.numel() for parameter in kind().parameters()) == count


def test_the_state_dict_has_its_released_keys():
    layers = [f"layers.{index}.{name}" for index in range(14) for name in ("kernel", "pose", "appearance", "bias")]
    assert list(MatwoCapsNet().state_dict()) == ["appearance", "stem.weight", "stem.bias", *layers]


def test_a_score_is_the_product_of_the_two_norms(network):
    image = torch.randn(2, network.in_channels, *(9, 6, 5)[: network.spatial_dims])
    scores, capsules = network(image), network.poses(image)
    torch.testing.assert_close(scores, capsules[:, :, :16].norm(dim=2) * capsules[:, :, 16:].norm(dim=2))


def test_a_strided_stem_gives_scores_that_are_interpolated_from_its_coarser_grid():
    network, image = MatwoCapsNet(layers=SMALL, stem_stride=2, fused=False), torch.randn(1, 1, 9, 6)
    capsules = network.poses(image)
    coarse = capsules[:, :, :16].norm(dim=2) * capsules[:, :, 16:].norm(dim=2)
    scores = network(image)
    assert (coarse.shape[2:], scores.shape[2:]) == ((5, 3), (9, 6))
    torch.testing.assert_close(scores[:, :, 1, 0], 0.75 * coarse[:, :, 0, 0] + 0.25 * coarse[:, :, 1, 0])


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
