"""The settings bfloat16 and compile on the CPU, through the real configs."""

import pytest
import torch

from tests import phantoms, radiographs
from tests.phantoms import command, dice, read_means, voxels
from tests.radiographs import pixels

pytestmark = pytest.mark.slow

FLAGS = [["--bfloat16"], ["--compile"]]
TASKS = {
    "brain": ("phantom_folder", "tiny_weights", phantoms.train, voxels),
    "chest": ("radiograph_folder", "tiny_chest_weights", radiographs.train_chest, pixels),
}


@pytest.mark.parametrize("flags", FLAGS, ids=" ".join)
@pytest.mark.parametrize("task", TASKS)
def test_training_and_masks_agree_with_plain_float32_on_the_cpu(request, task, flags, tmp_path):
    data, weights = map(request.getfixturevalue, TASKS[task][:2])
    train, read = TASKS[task][2:]
    steps, masks = [], []
    for name, given in (("usual", []), ("changed", flags)):
        given = "--weights", weights, "--device=cpu", *given
        assert train(data, tmp_path / name, 4, *given, learning_rate=1e-3, **{"optimizer#eps": 1}) == 0
        start, end = torch.load(weights), torch.load(tmp_path / name / "checkpoint.pt", "cpu")["network"]
        steps.append(torch.cat([(end[key] - start[key]).flatten() for key in start]))
        assert command(task, data / "images", "--out", tmp_path / name, *given) == 0
        masks.append(read(next((tmp_path / name).glob("case0_seg.*"))))
    assert torch.cosine_similarity(*steps, 0) > 0.95
    assert "--bfloat16" not in flags or not torch.equal(*steps)
    assert min(dice(masks[0] == value, masks[1] == value) for value in range(masks[0].max() + 1)) > 0.98


@pytest.mark.parametrize(
    ("task", "data", "flags"), [("brain", "miccai2012", ["--labels=neuromorphometrics"]), ("chest", "wingspan", [])]
)
def test_the_shipped_models_lose_under_a_tenth_of_a_point_in_bfloat16(real_data, task, data, flags, tmp_path):
    scores = []
    for more in ([], ["--bfloat16"]):
        assert command("evaluate", task, "--data", real_data / task / data, "--out", tmp_path, *flags, *more) == 0
        scores.append(torch.tensor([mean for (_, metric), mean in read_means(tmp_path).items() if metric == "dice"]))
    assert not torch.equal(*scores)
    assert (scores[0] - scores[1]).max() < 0.001
