import pytest
import torch

from capsnet_monai.inferers import BoxInferer, WholeInferer
from capsnet_monai.models import aligned_shape
from tests.phantoms import tiny_model

MODEL = tiny_model()
SHAPE = aligned_shape(MODEL.boxes, MODEL.spacing)


def test_the_aligned_volume_is_the_smallest_centred_one_that_holds_the_boxes():
    assert SHAPE == [21, 11, 19]
    assert aligned_shape(MODEL.boxes, MODEL.spacing, margin=8) == [25, 15, 23]


def test_scores_return_to_where_their_voxels_came_from():
    volume = torch.rand(2, 1, *SHAPE)
    scores = BoxInferer(MODEL)(volume, lambda crop: crop * torch.tensor([1.0, 2, 3]).reshape(3, 1, 1, 1))
    left, right = torch.zeros(2, *SHAPE)
    left[:12, :, :14] = right[9:, :, :14] = 1
    expected = torch.stack([left.maximum(right), 2 * left, 2 * right, 3 * left, 3 * right]) * volume
    torch.testing.assert_close(scores, expected)


def test_the_left_box_is_mirrored_and_the_ventricle_is_the_mean_of_both():
    def distance_from_the_near_edge(crop):
        return torch.arange(12.0).reshape(12, 1, 1).expand(1, 3, *crop.shape[2:])

    scores = BoxInferer(MODEL)(torch.zeros(1, 1, *SHAPE), distance_from_the_near_edge)[0, :, :, 0, 0]
    assert scores[1, :12].tolist() == list(range(11, -1, -1))
    assert scores[2, 9:].tolist() == list(range(12))
    assert scores[0, 8:13].tolist() == [3, 1, 1, 1, 3]


def test_a_volume_too_small_for_the_boxes_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        BoxInferer(MODEL)(torch.zeros(1, 1, 9, 9, 9), torch.nn.Identity())


def test_bfloat16_reaches_the_network_and_the_scores_return_as_float32():
    network, volume = torch.nn.Conv3d(1, 3, 1), torch.rand(1, 1, *SHAPE)
    for exact, rounded in [(WholeInferer(), WholeInferer(True)), (BoxInferer(MODEL), BoxInferer(MODEL, True))]:
        torch.testing.assert_close(rounded(volume, network), exact(volume, network), atol=0.02, rtol=0)
        assert not torch.equal(rounded(volume, network), exact(volume, network))


def test_the_scores_stay_on_the_inputs_device():
    network, volume = torch.nn.Conv3d(1, 3, 1, device="meta"), torch.empty(1, 1, *SHAPE, device="meta")
    assert BoxInferer(MODEL)(volume, network).is_meta
