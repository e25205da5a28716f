"""The committed weights, on the demo's scan and on real data.

Each bound on a test section lies at least half a point of Dice, or one flagged case, from the model card's figure. A
closer one would choose among retrained weights by their test scores.
"""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch

from capsnet_monai.data import find_labelled_cases, label_values
from capsnet_monai.models.weights import load_weights
from capsnet_monai.networks import ConvCapsules
from capsnet_monai.runs.workflows import bundle_root, load_workflow
from tests.phantoms import (
    LABELS,
    command,
    count_flagged,
    dice,
    read_means,
    read_rows,
    reordered,
    run_bundle,
    save,
    voxels,
)

ROOT = bundle_root("brain")
WEIGHTS = ROOT / "models/model.pt"
DEMO = Path(__file__).parents[3] / "demo/icbm152_t1.nii.gz"


@pytest.fixture(scope="module")
def demo_results(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert command("brain", DEMO, "--out", out) == 0
    return out


def test_the_weights_are_small_and_their_routing_changes_the_result():
    assert WEIGHTS.stat().st_size < 10e6
    parser = load_workflow("brain", "inference", {}).parser
    network, box = parser.get_parsed_content("network_def"), parser.get_parsed_content("model").boxes[0]
    load_weights(network, WEIGHTS)
    crop = box.cut(parser.get_parsed_content("preprocessing")({"image": DEMO})["image"].as_tensor(), 1)[None]
    with torch.no_grad():
        routed = network(crop) > 0.5
        for layer in network.modules():
            if isinstance(layer, ConvCapsules):
                layer.iterations = 1
        assert dice(routed, network(crop) > 0.5) < 0.95


def test_the_demo_finds_each_structure_at_its_place_in_mni_space(demo_results):
    assert read_rows(demo_results / "measurements.csv")[0]["status"] == "ok"
    mask = nibabel.load(demo_results / "icbm152_t1_seg.nii.gz")
    places = {1: (0, -11, -3), 2: (-11, -19, 7), 3: (11, -19, 7), 4: (-26, -22, -14), 5: (26, -22, -14)}
    for value, place in places.items():
        centre = nibabel.affines.apply_affine(mask.affine, np.argwhere(mask.get_fdata() == value).mean(0))
        assert np.linalg.norm(centre - place) < 5


@pytest.mark.slow
def test_monai_bundle_run_writes_the_commands_mask(demo_results, tmp_path):
    run_bundle(ROOT, DEMO.parent, "2024", cwd=tmp_path)
    for name in ("icbm152_t1_seg.nii.gz", "measurements.csv"):
        assert (tmp_path / "2024" / name).read_bytes() == (demo_results / name).read_bytes()


@pytest.mark.slow
def test_a_lone_copy_of_the_weights_gives_the_same_mask_in_another_voxel_order(demo_results, tmp_path):
    path = save(reordered(nibabel.load(DEMO), "LIA"), tmp_path / "flipped.nii")
    assert command("brain", path, "--out", tmp_path, "--weights", shutil.copy(WEIGHTS, tmp_path / "lone.pt")) == 0
    mask = reordered(nibabel.load(tmp_path / "flipped_seg.nii.gz"), "RAS").get_fdata()
    expected = voxels(demo_results / "icbm152_t1_seg.nii.gz")
    assert min(dice(mask == value, expected == value) for value in LABELS.values()) > 0.995


@pytest.mark.slow
def test_accuracy_on_the_miccai_2012_test_scans(real_data, tmp_path):
    data = real_data / "brain/miccai2012/dataset.json"
    assert command("evaluate", "brain", "--data", data, "--labels", "neuromorphometrics", "--out", tmp_path) == 0
    means = read_means(tmp_path)
    assert means["third_ventricle", "dice"] >= 0.84
    assert min(means["left_thalamus", "dice"], means["right_thalamus", "dice"]) >= 0.905
    assert min(means["left_hippocampus", "dice"], means["right_hippocampus", "dice"]) >= 0.855
    assert (means["left_hippocampus", "dice"] + means["right_hippocampus", "dice"]) / 2 >= 0.86
    assert count_flagged(tmp_path) <= 1


@pytest.mark.slow
def test_accuracy_on_whole_heads_from_another_scanner(real_data, tmp_path):
    data = real_data / "brain/ixi_2mm/dataset.json"
    assert command("evaluate", "brain", "--data", data, "--labels", "neuromorphometrics", "--out", tmp_path) == 0
    scores = [
        float(row["dice"]) for row in read_rows(tmp_path / "metrics.csv") if row["structure"] != "third_ventricle"
    ]
    cases = np.reshape(scores, (11, 4)).mean(1)
    assert cases.mean() >= 0.88
    assert cases.min() >= 0.85
    assert count_flagged(tmp_path) <= 1


@pytest.mark.slow
def test_a_freesurfer_subjects_raw_head_and_stripped_brain_agree_with_each_other_and_its_aseg(real_data, tmp_path):
    subjects = real_data / "brain/freesurfer_subjects"
    [case] = find_labelled_cases(subjects, "brain")
    assert command("brain", subjects, case["image"], "--out", tmp_path, "--freesurfer-ids") == 0
    rows = read_rows(tmp_path / "measurements.csv")
    assert [(Path(row["input"]).name, row["status"]) for row in rows] == [("orig.mgz", "ok"), ("brainmask.mgz", "ok")]
    assert float(rows[0]["brain_mm3"]) == pytest.approx(float(rows[1]["brain_mm3"]), rel=0.03)
    raw, stripped = (voxels(next(tmp_path.rglob(f"{name}_seg.nii.gz"))) for name in ("orig", "brainmask"))
    aseg = voxels(case["label"])
    for name, value in label_values(LABELS, "freesurfer").items():
        thin = name == "third_ventricle"
        assert dice(raw == value, stripped == value) >= (0.7 if thin else 0.85)
        assert dice(stripped == value, aseg == value) >= (0.7 if thin else 0.75)
        assert thin or dice(raw == value, aseg == value) >= 0.75
