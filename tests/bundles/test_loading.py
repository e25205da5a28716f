import monai.bundle
import pytest
import torch

from capsnet_monai.runs.workflows import bundle_root


@pytest.mark.parametrize("task", ["brain", "chest"])
@pytest.mark.parametrize("workflow_type", ["train", "inference"])
def test_monai_bundle_load_returns_the_trained_network(task, workflow_type, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = bundle_root(task)
    network = monai.bundle.load(root.name, bundle_dir=root.parent, workflow_type=workflow_type, device="cpu")
    torch.testing.assert_close(network.state_dict(), torch.load(root / "models/model.pt"))
