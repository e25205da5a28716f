import numpy as np
import pytest
import torch

from capsnet_monai.data import find_labelled_cases
from capsnet_monai.models import CustomModel
from capsnet_monai.networks import CapsUNet
from capsnet_monai.planning import batch_size_for, plan_model
from capsnet_monai.planning.budget import find_budget
from capsnet_monai.planning.geometry import plan_layers, plan_patch, plan_spacing
from capsnet_monai.planning.intensities import looks_like_ct, names_ct
from capsnet_monai.planning.shapes import axes_to_mirror, shapes_in
from tests.own_data import ball, ct, discs, write


def planned(folder, pairs, ending="png", **settings):
    for number, (image, label) in enumerate(pairs):
        write(image, folder / f"images/{number}.{ending}")
        write(label.astype(np.uint8), folder / f"labels/{number}.{ending}")
    given = dict.fromkeys(CustomModel.keys) | settings
    return plan_model(given, find_labelled_cases(folder, "custom"), folder)


@pytest.fixture(autouse=True)
def on_a_laptop(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)


def test_a_large_structure_gets_a_coarser_grid_and_small_ones_get_patches(tmp_path):
    large, small = (ball((540, 800), (270, 400), radius).astype(np.uint8) for radius in (180, 6))
    coarse, fine = (planned(tmp_path / str(n), [(200 * mask, mask)] * 2) for n, mask in enumerate([large, small]))
    assert (coarse.picture_side, coarse.patch_size) == (152, [152, 104])
    assert (fine.picture_side, fine.spacing, fine.patch_size) == (None, [1, 1], [128, 128])
    assert batch_size_for(coarse, "cpu") == batch_size_for(fine, "cpu") == 8
    unscaled = planned(tmp_path / "0", [], picture_side=0)
    assert unscaled.picture_side is None
    assert unscaled.spacing == pytest.approx([5.15] * 2, abs=0.05)


def test_the_thinnest_structure_limits_the_coarsening_and_thick_slices_stay():
    own, sides = np.array([0.8, 0.8, 5]), np.array([400, 400, 300])
    np.testing.assert_allclose(plan_spacing(own, sides, 36, 56**3), [3, 3, 5], rtol=0.02)
    np.testing.assert_array_equal(plan_spacing(own, sides, 10, 56**3), own)
    assert np.prod(sides / plan_spacing(own, sides, 300, 56**3)) == pytest.approx(56**3, rel=0.04)


def test_a_patch_is_about_a_cube_in_mm():
    assert plan_patch([512, 512, 60], [1, 1, 4], 56**3) == [88, 88, 24]
    assert plan_patch([35, 50, 36], [1, 1, 1], 56**3) == [40, 56, 40]


@pytest.mark.parametrize("seed", range(8))
def test_any_patch_and_spacing_give_a_network_that_runs(seed):
    random = np.random.default_rng(seed)
    dims = 2 + seed % 2
    spacing = random.choice([0.5, 1, 3, 8], dims).tolist()
    patch = plan_patch(random.choice([2, 5, 17, 300], dims).tolist(), spacing, 4000)
    assert np.prod(patch) < 2 * 4000
    network = CapsUNet(dims, 2, 3, plan_layers(patch, spacing, 8, 3), fused=False)
    assert network(torch.rand(1, 2, *patch)).shape == (1, 3, *patch)


def test_thick_slices_are_halved_only_once_the_other_axes_have_caught_up():
    rows = plan_layers([96, 96, 16], [0.8, 0.8, 5], 16, 3)
    assert [row[3] for row in rows if row[0] == "down"] == [[3, 3, 1], [3, 3, 1], 3, 3]


def test_the_budget_follows_the_processor_the_memory_and_the_classes(monkeypatch):
    laptop, card = find_budget(3, 3, "cpu", 16), find_budget(3, 3, "cuda", 40)
    assert laptop.patch < find_budget(3, 3, "cuda", 8).patch < card.patch
    assert find_budget(3, 200, "cpu", 2).patch < find_budget(3, 3, "cpu", 2).patch
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    assert laptop.patch < find_budget(3, 3, "cpu", 16).patch < card.patch


def test_thickness_is_the_mean_run_in_mm():
    labels = np.zeros((30, 30, 10), np.uint8)
    labels[2:22, 3:13, 1:4] = 5
    assert shapes_in(labels, np.array([1, 2, 5]))[5].thickness == 15


def mirrored(place, names=("a", "b")):
    """``place`` gives the two structures' centres from a random one."""
    random, cases = np.random.default_rng(0), []
    for _ in range(30):
        first, second = (ball((64, 64), centre, 4) for centre in place(random.uniform(14, 50, 2), random))
        cases.append(shapes_in(np.select([first, second], [1, 2]).astype(np.uint8), np.ones(2)))
    return axes_to_mirror(cases, names, 2)


def anywhere(centre, random):
    return centre, random.uniform(5, 59, 2)


def test_nothing_is_mirrored_along_an_axis_on_which_the_labels_have_sides():
    assert mirrored(anywhere) == [0, 1]
    assert mirrored(lambda centre, _: (centre - (5, 0), centre + np.array([5, 0]))) == [1]
    assert mirrored(lambda centre, random: ((centre[0], 15), random.uniform(5, 59, 2))) == [0]


@pytest.mark.parametrize(
    "name", ["left_kidney", "Kidney-R", "kidneyL", "LeftLung", "rightlung", "lh.insula", "Lt_Parotid"]
)
def test_nothing_is_mirrored_if_a_name_has_a_side(name):
    assert mirrored(anywhere, [name, "b"]) == []


def test_words_that_only_hold_a_side_are_none():
    assert mirrored(anywhere, ["cleft", "bright"]) == [0, 1]


def test_a_ct_is_told_by_its_name_or_its_air(tmp_path):
    assert all(map(names_ct, ["CT", "ct", "CBCT", "CT_arterial", "CTA"]))
    assert not any(map(names_ct, ["OCT", "SPECT", "T1", "duct"]))
    assert not looks_like_ct(torch.randn(20, 20, 20) * 1000)
    assert [looks_like_ct(torch.rand(9, 9, 9) * top, is_named=True) for top in (1, 1000)] == [False, True]
    [(low, high)] = planned(tmp_path / "ct", map(ct, range(3)), "nii").intensities
    assert low < 30 < 500 < high
    shifted = [(image + 1024, label) for image, label in map(ct, range(3))]
    assert planned(tmp_path / "other", shifted, "nii").intensities == ["z-score"]


def test_pictures_have_three_channels_only_if_any_has_colours(tmp_path):
    (colour, label), greys = discs(0), discs(0)[0][..., [0, 0, 0]]
    sets = {"never": [greys, greys[..., 0]], "sometimes": [greys[..., 0], colour], "always": [colour, colour]}
    for use, images in sets.items():
        model = planned(tmp_path / use, [(image, label) for image in images])
        assert (model.colour, len(model.channel_names)) == (use, 1 if use == "never" else 3)
