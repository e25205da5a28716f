"""Two processes of the real torchrun, over gloo, against one process."""

import shutil

import pytest
import torch

from capsnet_monai.errors import InputError, one_line
from capsnet_monai.runs.workflows import bundle_root, load_workflow, run_workflow
from capsnet_monai.utils.processes import join
from tests import phantoms, radiographs
from tests.launching import torchrun
from tests.phantoms import command, read_rows, write_json

pytestmark = pytest.mark.slow

# Two validation cases are shared out, and one is scored by both processes.
TRAINING = {
    "brain": {**phantoms.TINY_TRAINING, "validation_fraction": 0.6},
    "chest": {**radiographs.TINY_TRAINING, "validation_interval": 4, "checkpoint_interval": 2},
}
SAVE_EACH_RANK = "$torch.save(@network.state_dict(), os.path.join(@output_dir, 'rank' + os.environ['RANK']))"


def bundle_run(task, configs, *arguments):
    root = bundle_root(task)
    files = str([str(root / "configs" / f"{name}.json") for name in configs])
    return torchrun("monai.bundle", "run", "--bundle_root", root, "--config_file", files, *arguments)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(params=["brain", "chest"])
def task(request):
    return request.param


@pytest.fixture
def data(request, task):
    return request.getfixturevalue({"brain": "phantom_folder", "chest": "radiograph_folder"}[task])


@pytest.fixture
def weights(request, task):
    return request.getfixturevalue({"brain": "tiny_weights", "chest": "tiny_chest_weights"}[task])


def test_two_processes_train_and_resume_as_one_does_with_both_batches(task, data, weights, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    settings = {**TRAINING[task], "learning_rate": 0.001}
    single = write_json(tmp_path / "single.json", {**settings, "batch_size": 2})
    shared = write_json(tmp_path / "shared.json", {**settings, "+run": [SAVE_EACH_RANK]})
    for steps in (4, 8):
        flags = "train", task, "--data", data, "--weights", weights, "--max-steps", steps, "--device", "cpu"
        assert command(*flags, "--out", one, "--overlay", single) == 0
        process = torchrun("capsnet_monai", *flags, "--out", two, "--overlay", shared)
        assert process.returncode == 0, process.stderr
    assert process.stdout.count("Resuming from step 4") == process.stdout.count("Step 8: validation") == 1
    assert contents(two).keys() == {"model.pt", "model.json", "checkpoint.pt", ".training.lock", "rank0", "rank1"}
    assert len(list((two / "tensorboard").iterdir())) == 2
    expected, stored = (torch.load(run / "checkpoint.pt") for run in (one, two))
    for rank in ("rank0", "rank1"):
        torch.testing.assert_close(torch.load(two / rank), stored["network"], rtol=0, atol=0)
    start, alone, together = (
        torch.cat([value.flatten() for value in state.values()])
        for state in (torch.load(weights), expected["network"], stored["network"])
    )
    assert (together - alone).norm() < 0.01 * (alone - start).norm()
    assert stored["metrics"] == pytest.approx(expected["metrics"], abs=1e-3)


def test_two_processes_evaluate_as_one_does(task, data, weights, tmp_path):
    assert command("evaluate", task, "--data", data, "--weights", weights, "--out", tmp_path / "one") == 0
    flags = "--dataset_dir", data, "--weights", weights, "--output_dir", tmp_path / "two", "--device", "cpu"
    process = bundle_run(task, ["inference", "evaluate", "distributed_inference"], *flags)
    assert process.returncode == 0, process.stderr
    assert {"metrics.csv", "summary.csv", "measurements.csv", "report.html"} < contents(tmp_path / "two").keys()
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_a_cohort_is_divided_and_a_failure_in_the_second_process_leaves_one_whole_table(
    phantom_folder, tiny_weights, tmp_path
):
    scans = shutil.copytree(phantom_folder / "images", tmp_path / "scans")
    (scans / "case1.nii.gz").write_text("damaged")
    flags = "brain", scans, "--weights", tiny_weights, "--device", "cpu", "--out"
    assert command(*flags, tmp_path / "one") == 1
    process = torchrun("capsnet_monai", *flags, tmp_path / "two")
    assert process.returncode == 1
    assert process.stderr.count("failed: ") == process.stdout.count("Segmented 2 of 3") == 1
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_a_process_may_be_left_without_a_case(scan, tiny_weights, tmp_path):
    process = torchrun("capsnet_monai", "brain", scan, "--weights", tiny_weights, "--device", "cpu", "--out", tmp_path)
    assert process.returncode == 0, process.stderr
    assert [row["input"] for row in read_rows(tmp_path / "measurements.csv")] == [str(scan)]


def test_torchrun_without_the_overlay_is_refused(scan, tmp_path):
    process = bundle_run("brain", ["inference"], "--dataset_dir", scan, "--output_dir", tmp_path / "out")
    assert "add the bundle's configs/distributed_inference.json" in process.stderr
    assert not (tmp_path / "out").exists()


def test_the_overlay_without_torchrun_is_refused():
    with pytest.raises(RuntimeError) as failure:
        run_workflow(load_workflow("chest", "train", {}, distributed=True))
    assert "needs torchrun" in one_line(failure.value)


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "99")
    with pytest.raises(InputError, match="each of the 99 processes needs its own GPU"):
        join("cuda")
