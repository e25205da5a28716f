"""The committed weights, on real radiographs.

Each bound on a test section lies at least half a point of Dice, or one flagged case, from the model card's figure. A
closer one would choose among retrained weights by their test scores.
"""

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.stats import ttest_rel

from capsnet_monai.data import find_labelled_cases
from capsnet_monai.models.weights import load_weights
from capsnet_monai.networks import MatrixCapsules
from capsnet_monai.runs.workflows import bundle_root, load_workflow
from capsnet_monai.segmenter import Segmenter
from tests.phantoms import command, count_flagged, dice, read_means, read_rows, run_bundle
from tests.radiographs import LABELS, pixels, radiograph, save_picture

ROOT = bundle_root("chest")
WEIGHTS = ROOT / "models/model.pt"


@pytest.fixture(scope="module")
def wingspan(real_data):
    return real_data / "chest/wingspan/dataset.json"


@pytest.fixture(scope="module")
def case(wingspan):
    return find_labelled_cases(wingspan, "chest", "training")[0]


@pytest.fixture(scope="module")
def scores(wingspan, tmp_path_factory):
    out = tmp_path_factory.mktemp("scores")
    assert command("evaluate", "chest", "--data", wingspan, "--out", out) == 0
    return out


@pytest.fixture(scope="module")
def means(scores):
    return read_means(scores)


@pytest.mark.slow
def test_monai_bundle_run_writes_the_commands_mask(tmp_path):
    path = save_picture(radiograph(0, 300, 200)[0], tmp_path / "in/a.png")
    assert command("chest", path.parent, "--out", tmp_path / "command") == 0
    run_bundle(ROOT, path.parent, "bundle", cwd=tmp_path)
    assert pixels(tmp_path / "command/a_seg.png").any()
    for name in ("a_seg.png", "measurements.csv"):
        assert (tmp_path / "bundle" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()


@pytest.mark.slow
def test_validation_dice_falls_without_routing(wingspan, tmp_path):
    settings = {"dataset_dir": wingspan, "output_dir": tmp_path, "weights": WEIGHTS}
    parser = load_workflow("chest", "train", settings).parser
    network, evaluator = parser.get_parsed_content("network"), parser.get_parsed_content("validate#evaluator")
    load_weights(network, WEIGHTS)
    evaluator.run()
    routed = evaluator.state.metric_details["dice"].mean(1)
    for layer in network.modules():
        if isinstance(layer, MatrixCapsules):
            layer.iterations = 1
    evaluator.run()
    unrouted = evaluator.state.metric_details["dice"].mean(1)
    assert (routed - unrouted).mean() > 0.003
    assert ttest_rel(routed, unrouted, alternative="greater").pvalue < 0.001


def test_the_mask_overlays_a_wide_colour_jpeg_with_uneven_borders(case, tmp_path):
    def widened(path, resampling):
        return ImageOps.expand(Image.open(path).resize((900, 620), resampling), (150, 0, 30, 70))

    path = save_picture(widened(case["image"], Image.BICUBIC).convert("RGB"), tmp_path / "wide.jpg", quality=90)
    assert command("chest", path, "--out", tmp_path) == 0
    mask, truth = pixels(tmp_path / "wide_seg.png"), np.array(widened(case["label"], Image.NEAREST))
    assert min(dice(mask == value, truth == value) for value in LABELS.values()) > 0.9


@pytest.mark.slow
def test_accuracy_on_the_wingspan_test_radiographs(means, scores):
    assert count_flagged(scores) <= 2
    assert means["left_lung", "dice"] >= 0.956
    assert means["right_lung", "dice"] >= 0.965
    assert means["heart", "dice"] >= 0.934


@pytest.mark.slow
def test_lungs_of_bedside_films_and_of_children_are_accurate_and_seldom_warned_of(real_data):
    segment, warned = Segmenter("chest"), []
    for name, least in ("bedside", 0.945), ("children", 0.94):
        scores = []
        for case in find_labelled_cases(real_data / "chest" / name, "chest", "test"):
            result, lungs = segment(case["image"]), pixels(case["label"])
            judged = (lungs != 2) & (result.mask != LABELS["heart"])
            scores.append(dice((result.mask > 0) & judged, (lungs == 1) & judged))
            assert scores[-1] >= 0.8 or result.status == "warning"
            if scores[-1] > 0.9:
                warned.append(result.status == "warning")
        assert np.mean(scores) >= least
    assert np.mean(warned) <= 0.15


@pytest.mark.slow
def test_the_ratio_is_accurate_on_the_wingspan_test_radiographs(means):
    assert means["heart", "absolute_ratio_error"] <= 0.025


@pytest.mark.slow
def test_the_nih_radiographs_get_plausible_ratios_and_few_warnings(real_data, tmp_path):
    assert command("chest", real_data / "chest/nih", "--out", tmp_path) == 0
    ratios = np.array([float(row["cardiothoracic_ratio"] or 0) for row in read_rows(tmp_path / "measurements.csv")])
    assert np.mean((ratios > 0.3) & (ratios < 0.75)) >= 0.95
    assert count_flagged(tmp_path) <= 0.1 * len(ratios)


# Model-labelled points, in percent across and down, for the background, the left lung, the right lung and the heart.
# Some lie in opacities.
POINTS = {
    "RG1_J2KI.dcm": [
        [(50, 17), (25, 87), (85, 90), (4, 30)],
        [(65, 13), (79, 43), (80, 60), (88, 73)],
        [(35, 13), (21, 36), (26, 58), (12, 68)],
        [(50, 50), (38, 68), (72, 70)],
    ],
    "rgb_cyst_pneumocystis.jpg": [
        [(48, 17), (17, 95), (5, 10), (95, 20)],
        [(65, 13), (75, 33), (85, 50), (87, 70)],
        [(22, 27), (22, 47), (15, 78), (28, 60)],
        [(55, 50), (38, 73), (74, 80)],
    ],
}


@pytest.mark.parametrize("name", POINTS)
def test_diseased_lungs_in_other_formats_get_the_right_masks(real_data, tmp_path, name):
    assert command("chest", real_data / "chest/formats" / name, "--out", tmp_path) == 0
    [mask] = map(pixels, tmp_path.glob("*_seg.png"))
    for value, points in enumerate(POINTS[name]):
        assert {mask[y * mask.shape[0] // 100, x * mask.shape[1] // 100] for x, y in points} == {value}
