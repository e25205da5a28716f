"""The finder's own config, on phantoms."""

import logging

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow
from monai.transforms import Compose

from capsnet_monai.errors import InputError
from capsnet_monai.models.weights import load_weights
from capsnet_monai.networks import BrainFinder
from capsnet_monai.runs.workflows import bundle_root, run_workflow
from capsnet_monai.transforms import FrameHeadd, LoadVolumed, RandHeadViewd
from tests.phantoms import phantom, reordered, save

LANDMARKS = {"left": [4], "right": [5], "back": [7], "front": [8]}


def labelled_head(folder, seed=0, order="RAS"):
    image, labels = phantom(seed)
    values = labels.dataobj
    values[(values == 0) & (image.dataobj > 0)] = 6
    values[20, 8, 19], values[20, 38, 19] = 7, 8
    pairs = zip(("image", "label"), (image, labels), strict=True)
    return {key: str(save(reordered(volume, order), folder / f"{key}s/{seed}.nii")) for key, volume in pairs}


def test_the_frame_is_the_brains_own_in_any_voxel_order(tmp_path):
    framed = Compose([LoadVolumed(["image", "label"]), FrameHeadd(LANDMARKS)])(labelled_head(tmp_path, order="PIL"))
    np.testing.assert_allclose(framed["to_brain"] @ torch.tensor([23.0, 19, 20, 1]).double(), [0, 0, 0, 1], atol=0.1)
    np.testing.assert_allclose(framed["to_brain"][:3, :3] / 4, [[0, 0, -1], [-1, 0, 0], [0, -1, 0]], atol=0.05)
    np.testing.assert_allclose(framed["spread"], np.array([66, 78, 60]) / np.sqrt(5), rtol=0.01)


def test_a_views_targets_lie_on_its_brain_and_right_stays_right_when_it_is_mirrored(tmp_path):
    framed = Compose([LoadVolumed(["image", "label"]), FrameHeadd(LANDMARKS)])(labelled_head(tmp_path))
    transform = RandHeadViewd().set_random_state(0)
    for _ in range(8):
        target = transform(framed)["label"]
        inside = target[0] > 0.5
        assert target[1:, inside].norm(dim=0).max() == pytest.approx(np.sqrt(5), rel=0.06)
        assert target[1].diff(dim=0).mean() > 0


def test_a_misplaced_label_is_refused(tmp_path):
    head = LoadVolumed(["image", "label"])(labelled_head(tmp_path))
    head["label"].affine = torch.eye(4)
    with pytest.raises(InputError, match="its affine is the identity"):
        FrameHeadd(LANDMARKS, check=True)(head)


@pytest.mark.slow
def test_training_leaves_a_finder_with_an_average_brain(tmp_path, caplog):
    caplog.set_level(logging.INFO, "capsnet_monai")
    for seed in range(3):
        labelled_head(tmp_path / "data", seed)
    settings = {"dataset_dir": tmp_path / "data", "output_dir": tmp_path, "landmarks": LANDMARKS, "max_steps": 100}
    config = bundle_root("brain") / "configs/train_finder.json"
    run_workflow(ConfigWorkflow(str(config), workflow_type="train", batch_size=1, learning_rate=0.01, **settings))
    finder = BrainFinder()
    load_weights(finder, tmp_path / "finder.pt")
    assert finder.average[1, 32, 32, 32] > 0.5 > finder.average[1, 0, 0, 0]
    assert float(caplog.text.rsplit("worst ")[1]) > 0.8
