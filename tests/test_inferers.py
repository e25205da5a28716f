import numpy as np
import pytest
import torch

from capsnet_monai import inferers
from capsnet_monai.inferers import BoxInferer, HemisphereInferer, WholeInferer
from capsnet_monai.models import CustomModel, aligned_shape, atlas_space, build_network
from tests import whole_brains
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


def test_each_half_of_a_brain_gets_the_networks_likeliest_labels_with_the_left_in_a_mirror():
    model = whole_brains.tiny_model({"left_a": 1, "right_a": 2, "b": 3, "c": 4})
    network, volume = build_network(model), torch.zeros(1, 1, *atlas_space.SHAPE)
    volume[..., 80:100, 90:110, 70:90] = torch.rand(20, 20, 20) + 0.1
    volume += volume.flip(2)
    with torch.no_grad():
        found = HemisphereInferer(model, candidates=2)(volume, network)[0]
        half = atlas_space.with_coordinates(volume[0, :, 64:], np.array([-15.5, -99.5, -79.5]))
        logits = network(half[None])[0, :, 16:]
    inside = volume[0, 0, 80:] > 0
    best, classes = logits[:-1, inside].topk(2, 0)
    right, left = found[:, 80:], found[:, :80].flip(1)
    labels = torch.where(classes == 1, 2 - (logits[-1, inside] > 0).long(), torch.tensor([0, 0, 3, 4])[classes])
    assert (labels == 2).any() or (labels == 1).any()
    assert (right[:2, inside] == labels).float().mean() > 0.999  # rounding can break a tie
    torch.testing.assert_close(right[2:, inside], best.softmax(0))
    assert torch.equal(left[:2], torch.tensor([0.0, 2, 1, 3, 4])[right[:2].long()])
    assert right[:, ~inside].unique(dim=1).tolist() == [[0], [0], [1], [0]]


def planned_model(mirror_axes=()):
    architecture = {"name": "CapsUNet", "arguments": {"spatial_dims": 3, "in_channels": 1, "out_channels": 3}}
    return CustomModel(architecture, {"a": 1, "b": 2}, ["x"], "never", ["z-score"], [1] * 3, [8, 8, 4], mirror_axes)


def test_windows_in_blocks_give_each_voxel_its_own_classes_with_bounded_memory(monkeypatch):
    image, network, sizes = torch.randn(1, 1, 45, 37, 3), torch.nn.Conv3d(1, 3, 1), []
    blend = inferers.sliding_window_inference
    monkeypatch.setattr(
        inferers, "sliding_window_inference", lambda x, **rest: sizes.append(x.numel()) or blend(x, **rest)
    )
    monkeypatch.setattr(inferers, "BLOCK_LOGITS", 4000)
    with torch.no_grad():
        found = inferers.WindowInferer(planned_model())(image, network)
        assert torch.equal(found[:, :2].long(), network(image).topk(2, 1).indices)
    assert len(sizes) > 4
    assert 4 * max(sizes) <= 4000


def test_a_small_image_is_also_seen_in_the_mirror_that_training_used():
    image, network = torch.randn(1, 1, 8, 8, 4), torch.nn.Conv3d(1, 3, 3, padding=1)
    with torch.no_grad():
        plain, both = network(image), network(image) + network(image.flip(3)).flip(3)
        for voxels, logits in (256, both), (255, plain):
            found = inferers.WindowInferer(planned_model([1]), thorough_voxels=voxels)(image, network)
            assert torch.equal(found[:, 0].long(), logits.argmax(1))
