"""A user's own models in a real server."""

import json
import shutil

import numpy as np
import pytest

from capsnet_monai.monai_label.app import install_bundles
from tests.label.replies import assert_same_measurements, segment
from tests.label.server import Server, largest_change
from tests.phantoms import phantom, save, voxels, write_json
from tests.radiographs import pixels, radiograph, save_picture

pytestmark = pytest.mark.slow
RENAMED = {"third_ventricle": "cavity", "heart": "cardiac_shadow"}


@pytest.fixture(scope="module")
def own(tiny_weights, tiny_chest_weights, tmp_path_factory):
    """Other networks, boxes and sizes than the shipped ones, each with a structure of another name."""
    weights = {}
    for task, source in {"brain": tiny_weights, "chest": tiny_chest_weights}.items():
        folder, description = tmp_path_factory.mktemp(f"own_{task}"), source.with_suffix(".json").read_text()
        for old, new in RENAMED.items():
            description = description.replace(old, new)
        write_json(folder / "model.json", json.loads(description))
        weights[task] = folder / shutil.copy(source, folder)
    return weights


@pytest.fixture(scope="module")
def server(own, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("label_own"), "brain")
    for task, weights in own.items():
        install_bundles(server.app, [task], weights)
    with server.running(server.start_lines["brain"].replace("brain_mri_capsnet", "brain_mri_capsnet,chest_xray_matwo")):
        yield server


def test_info_lists_their_labels(server):
    models = server.ask("GET", "info/")["models"]
    assert list(models["brain_mri_capsnet"]["labels"].items())[:2] == [("cavity", 1), ("left thalamus", 2)]
    assert models["chest_xray_matwo"]["labels"] == {"left lung": 1, "right lung": 2, "cardiac shadow": 3}


@pytest.mark.parametrize("task", ["brain", "chest"])
def test_they_give_the_commands_mask_and_train_further(server, own, tmp_path, task):
    write, read, ending = (save, voxels, "nii.gz") if task == "brain" else (save_picture, pixels, "png")
    pair = phantom(9) if task == "brain" else radiograph(9, 140, 90)
    image, label = write(pair[0], tmp_path / f"image.{ending}"), write(pair[1], tmp_path / f"label.{ending}")
    server.task = task
    server.remove_cases()
    mask, reply = server.infer(image, tmp_path)
    expected, row = segment(task, image, tmp_path / "out", "--weights", own[task])
    np.testing.assert_array_equal(read(mask), read(expected))
    assert_same_measurements(reply, row)

    server.add_case(task, image, label)
    server.train()
    assert 0 < largest_change(server.weights, own[task]) < 0.015
    descriptions = [json.loads(path.with_suffix(".json").read_text()) for path in (server.weights, own[task])]
    assert descriptions[0] == descriptions[1]
