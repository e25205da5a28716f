"""The whole brain's bundle in a real server."""

import numpy as np
import pytest

from capsnet_monai.models.atlas import ATLAS
from tests.label.replies import assert_same_measurements, segment
from tests.label.server import Server, largest_change, shipped_weights
from tests.phantoms import voxels
from tests.whole_brains import DEMO, LABELS

pytestmark = pytest.mark.slow


def test_the_server_numbers_the_commands_mask_from_1_and_trains_on_it(tmp_path):
    server = Server(tmp_path, "whole-brain")
    with server.running(server.start_lines["whole-brain"]):
        listed = server.ask("GET", "info/")["models"]["whole_brain_capsnet"]["labels"]
        assert listed == {name.replace("_", " "): number for name, number in LABELS.items()}

        (mask, reply), (expected, row) = server.infer(DEMO, tmp_path), segment("whole-brain", DEMO, tmp_path / "out")
        file_values = np.array([0, *(ATLAS[name].value for name in LABELS)])
        np.testing.assert_array_equal(file_values[voxels(mask).astype(int)], voxels(expected))
        assert_same_measurements(reply, row)

        server.add_case("demo", DEMO, mask)
        assert "Training cases: 1. Validation cases: none" in server.train(**server.panel_settings())
    assert 0 < largest_change(server.weights, shipped_weights("whole-brain")) < 0.01
