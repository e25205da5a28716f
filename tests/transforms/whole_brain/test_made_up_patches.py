import numpy as np
import pytest
import torch

from capsnet_monai.transforms import (
    MapAnatomyd,
    RandAcquisitiond,
    RandBrainPatchd,
    RandCellsd,
    RandContrastd,
    RandHeadd,
    RandLesionsd,
    RandWastingd,
)
from tests.whole_brains import LABELS, STILL, tiny_model, toy_brain

MODEL = tiny_model()


@pytest.fixture(scope="module")
def case():
    return MapAnatomyd(MODEL)(toy_brain())


def cut(case, seed, **options):
    """All of the toy's right half for an even seed, and of its left half for an odd one."""
    transform = RandBrainPatchd(MODEL, (64, 96, 96), **STILL | options).set_random_state(seed)
    transform._choose_centre = lambda _: np.array([16.5 * (-1) ** seed, 0.5, 0.5])
    return transform(case)


def where(patch, part):
    return patch["label"] == LABELS[f"right_{part}"]


def painted(transform, patch, count=12):
    return [transform.set_random_state(seed)(patch) for seed in range(count)]


@pytest.mark.parametrize(("seed", "white"), [(0, 1.0), (1, 0.99)], ids=["right", "left"])
def test_a_left_patch_is_mirrored_and_takes_the_right_sides_labels(case, seed, white):
    patch = cut(case, seed, ageing_prob=0)
    assert patch["image"][where(patch, "cerebral_white_matter")].median() == pytest.approx(white, abs=1e-4)
    centre = where(patch, "hippocampus")[0].nonzero().float().mean(0) + torch.tensor(patch["corner"])
    assert centre.tolist() == pytest.approx([20, 0, -10], abs=0.1)


def test_image_and_labels_are_deformed_together(case):
    transform = RandBrainPatchd(MODEL, (48, 48, 48), ageing_prob=1)
    for patch in painted(transform, case, 6):
        white = where(patch, "cerebral_white_matter")
        assert (patch["image"][white] > 0.8).float().mean() > 0.97


def test_ageing_widens_the_ventricles_and_shrinks_the_hippocampi(case):
    young, aged = cut(case, 0, ageing_prob=0), [cut(case, seed, ageing_prob=1) for seed in range(16)]
    ventricles, hippocampi = (
        np.array([float(where(patch, part).sum() / where(young, part).sum()) for patch in aged])
        for part in ("lateral_ventricle", "hippocampus")
    )
    assert ventricles.min() < 1.3 < 2.5 < ventricles.max()
    assert hippocampi.min() < 0.8 < 1 < hippocampi.max()


def test_what_wastes_away_looks_like_fluid_and_loses_its_label(case):
    patch = cut(case, 0, ageing_prob=1)
    shares = []
    for wasted in painted(RandWastingd(MODEL, 1), patch):
        lost = where(patch, "hippocampus") & ~where(wasted, "hippocampus")
        shares.append(float(lost.sum() / where(patch, "hippocampus").sum()))
        assert not lost.any() or (wasted["image"] / patch["image"])[lost].median() < 0.85
        assert set(wasted["label"][lost].tolist()) <= {0, LABELS["right_inferior_lateral_ventricle"]}
        assert torch.equal(where(wasted, "cerebral_white_matter"), where(patch, "cerebral_white_matter"))
    assert min(shares) == 0
    assert max(shares) > 0.25


def test_lesions_darken_white_matter_alone_and_keep_its_label(case):
    patch = cut(case, 0, ageing_prob=0)
    for changed in painted(RandLesionsd(MODEL, 1), patch, 3):
        darker = changed["image"] < patch["image"] - 0.1
        assert set(patch["label"][darker].tolist()) <= set(MODEL.values_of("cerebral_white_matter"))
        assert darker.any()
        assert changed["label"] is patch["label"]


def test_contrasts_range_from_crisp_to_flat_and_stay_t1_like(case):
    patch = cut(case, 0, ageing_prob=0)
    parts = "lateral_ventricle", "cuneus", "cerebral_white_matter"
    changed = painted(RandContrastd(MODEL, 1), patch, 20)
    greys = np.array([[float(one["image"][where(patch, part)].median()) for part in parts] for one in changed])
    assert (np.diff(greys) > 0).all()
    assert greys[:, 1].min() < 0.6 < 0.88 < greys[:, 1].max()


def test_a_head_surrounds_the_brain_and_leaves_its_tissue_alone(case):
    patch = cut(case, 0, ageing_prob=0)
    for head in painted(RandHeadd(MODEL, 1, gadolinium_prob=0.5), patch, 4):
        assert (head["image"] > 0).sum() > 1.1 * (patch["image"] > 0).sum()
        assert (head["image"] - patch["image"])[where(patch, "cerebral_white_matter")].abs().mean() < 0.002


def test_thick_slices_blur_one_axis_and_keep_the_greys_and_the_stripped_background():
    image = torch.zeros(1, 48, 48, 48)
    image[:, 12:36, 12:36, 12:36] = 1
    transform = RandAcquisitiond(thick_prob=1, bias=0, noise=0, cut_prob=0)
    for thick in painted(transform, {"image": image, "label": image.byte()}, 6):
        steps = sorted(float(thick["image"].diff(dim=axis).abs().max()) for axis in (1, 2, 3))
        assert steps[0] < 0.6 * steps[1]
        assert thick["image"].sum() == pytest.approx(24**3, rel=0.2)
        assert thick["image"][:, :2].max() < 1e-6


def test_what_lies_beyond_the_field_of_view_has_no_label():
    ones = torch.ones(1, 16, 16, 16)
    for cropped in painted(RandAcquisitiond(noise=0, cut_prob=1), {"image": ones, "label": ones.byte()}, 4):
        assert torch.equal(cropped["image"] > 0, cropped["label"] > 0)


def test_cells_lie_in_the_brain_and_come_with_their_labels(case):
    patch = cut(case, 0, ageing_prob=0)
    sample = RandCellsd(500).set_random_state(0)(patch)
    x, y, z = 2 * sample["cells"].T
    assert len(sample["cells"].unique(dim=0)) == 500
    assert torch.equal(sample["label"][0, 1::2, 0, 1], patch["label"][0, x + 1, y, z + 1])
    assert (sample["label"] > 0).float().mean() > 0.8
    assert (100 * sample["image"][1:, 0, 0, 0]).tolist() == pytest.approx(patch["corner"].tolist())


def test_cells_in_and_around_a_favoured_structure_are_drawn_more_often():
    label = torch.zeros(1, 64, 64, 64, dtype=torch.uint8)
    label[:, :, :, :8] = 7
    patch = {"image": torch.ones(1, 64, 64, 64), "label": label, "corner": np.zeros(3)}
    heights = RandCellsd(1000, favoured=[7], favour=4).set_random_state(0)(patch)["cells"][:, 2]
    inside, around, far = (part.float().mean() for part in heights.bincount().split([4, 2, 26]))
    assert (inside / far, around / far) == pytest.approx((4, 4), rel=0.2)


def test_a_model_of_a_few_structures_gets_no_painting_since_its_background_is_brain_too():
    model, brain = tiny_model({"left_hippocampus": 1, "right_hippocampus": 2}), toy_brain()
    brain["label"] = sum(value * (brain["label"] == LABELS[name]) for name, value in model.labels.items()).float()
    patch = RandBrainPatchd(model, (32, 32, 32)).set_random_state(0)(MapAnatomyd(model)(brain))
    assert (patch["label"] == 2).any()
    assert RandHeadd(model, 1)(patch)["image"] is patch["image"]


def test_a_model_of_a_few_structures_also_gets_patches_from_elsewhere():
    model = tiny_model({"left_nucleus": 1, "right_nucleus": 2})
    brain = toy_brain()
    brain["label"] = (brain["label"] == LABELS["left_hippocampus"]) + 2.0 * where(brain, "hippocampus")
    few, transform = MapAnatomyd(model)(brain), RandBrainPatchd(model, (32, 32, 32), **STILL).set_random_state(0)
    assert 0.2 < np.mean([not transform(few)["label"].any() for _ in range(60)]) < 0.5
