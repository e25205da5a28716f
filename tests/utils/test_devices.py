import pytest
import torch

from capsnet_monai.runs.workflows import load_workflow
from capsnet_monai.utils.devices import default_device

BUILD = ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_100"]


def pretend(monkeypatch, **answers):
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize(
    ("capability", "build", "device"),
    [
        ((6, 1), BUILD, "cpu"),
        ((7, 0), BUILD, "cpu"),
        ((8, 9), BUILD, "cuda"),
        ((12, 0), BUILD, "cuda"),
        ((9, 0), ["gfx90a"], "cuda"),
    ],
)
def test_a_gpu_is_the_default_only_if_pytorch_has_code_for_it(monkeypatch, caplog, capability, build, device):
    pretend(monkeypatch, is_available=True, device_count=1, get_device_capability=capability, get_arch_list=build)
    assert default_device() == device
    assert ("so the CPU is used" in caplog.text) == (device == "cpu")
    assert load_workflow("chest", "train", {}).parser.get_parsed_content("device") == device


def test_the_prefetching_thread_is_told_which_gpu_is_this_processs_own(monkeypatch, tmp_path, scan, tiny_weights):
    workflow = load_workflow(
        "brain", "inference", {"dataset_dir": scan, "output_dir": tmp_path, "weights": tiny_weights}
    )
    workflow.initialize()
    asked = []
    monkeypatch.setattr(
        "capsnet_monai.runs.engine.with_scores", lambda *arguments: asked.append(arguments[-1]) or 1 / 0
    )
    pretend(monkeypatch, current_device=1)
    workflow.evaluator.state.device = torch.device("cuda")
    workflow.evaluator.run()
    assert asked == [torch.device("cuda:1")]
