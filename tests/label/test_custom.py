"""A user names their structures, labels a few images, trains and gets predictions, as the manual says."""

import nibabel
import numpy as np
import pytest

from capsnet_monai.monai_label.app import install_bundles
from tests.label.replies import assert_same_measurements, segment
from tests.label.server import COMMANDS, Server
from tests.own_data import CT_SPACING, ct, discs, write
from tests.phantoms import dice, voxels
from tests.radiographs import pixels

pytestmark = pytest.mark.slow


def volume(seed):
    image, label = ct(seed)
    return image, np.select([label == 3, label == 7], [1, 2]).astype(np.uint8)


def test_from_names_to_predictions_in_a_volume(tmp_path):
    server = Server(tmp_path, "custom")
    for seed in range(6):
        write(volume(seed)[0], tmp_path / f"my_images/ct{seed}.nii.gz", CT_SPACING)
    printed = server.shell(COMMANDS["Your own structures"])
    assert "window from" in printed
    with server.running(printed.splitlines()[-1]):
        assert server.ask("GET", "info/")["models"]["custom_capsnet"]["labels"] == {"liver": 1, "tumour": 2}
        for seed in range(5):
            server.save_label(f"ct{seed}", write(volume(seed)[1], tmp_path / "label.nii.gz", CT_SPACING))
        server.train(epochs=5)
        mask, reply = server.infer("ct5", tmp_path)
    assert dice(voxels(mask) == 1, volume(5)[1] == 1) > 0.8
    expected, row = segment("segment", tmp_path / "my_images/ct5.nii.gz", tmp_path / "out", "--weights", server.weights)
    np.testing.assert_array_equal(voxels(mask), voxels(expected))
    np.testing.assert_allclose(nibabel.load(mask).affine, nibabel.load(expected).affine)
    assert_same_measurements(reply, row)


def test_from_names_to_predictions_in_colour_pictures(tmp_path):
    server = Server(tmp_path, "custom")
    for seed in range(3):
        write(discs(seed)[0], tmp_path / f"pictures/{seed}.png")
    install_bundles(server.app, ["custom"], labels={"disc": 1}, studies=tmp_path / "pictures")
    printed = server.shell("capsnet-monai label-app runs/label --task custom --studies pictures")
    with server.running(printed.splitlines()[-1]):
        assert server.ask("GET", "info/")["models"]["custom_capsnet"]["dimension"] == 2
        for seed in range(2):
            server.save_label(str(seed), write(discs(seed)[1], tmp_path / "label.png"))
        server.train(epochs=2)
        mask, _ = server.infer("2", tmp_path)
    assert dice(pixels(mask) == 1, discs(2)[1] == 1) > 0.9
