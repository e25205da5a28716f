"""Images and labels of the task custom, as other programs save them."""

import itk
import nibabel
import numpy as np
import pytest

from capsnet_monai.models import CustomModel
from capsnet_monai.planning import plan_model
from capsnet_monai.readers.memory import planes_in_memory
from capsnet_monai.transforms import LoadChannelsd, LoadLabelMapd, ToPlannedGridd
from tests.dicoms import write_series
from tests.own_data import ct, discs, write
from tests.phantoms import save
from tests.volumes import write_segments

IMAGE, LABEL = discs(0)[0][..., 0].T.copy(), discs(0)[1].T.copy()
AXIAL = nibabel.affines.from_matvec(np.diag([-0.7, -0.7, 3]), [20, 30, 5])
MODEL = CustomModel(
    {"name": "CapsUNet", "arguments": {"spatial_dims": 2, "in_channels": 1, "out_channels": 2}},
    *({"disc": 1}, ["grey"], "never", ["z-score"], [1, 1], [8, 8]),
)
ORDERS = [[[0, 1], [1, 1], [2, 1]], [[0, -1], [1, -1], [2, 1]], [[1, -1], [0, 1], [2, 1]], [[2, 1], [0, -1], [1, 1]]]


def slice_of(pixels, order=ORDERS[0]):
    return nibabel.Nifti1Image(pixels[..., None], AXIAL).as_reoriented(order)


def loaded(image, label):
    return LoadLabelMapd({"disc": 1})(LoadChannelsd(2, ["grey"])({"image": image, "label": label}))


@pytest.mark.parametrize("order", ORDERS)
def test_any_order_of_a_slice_and_of_its_label(tmp_path, order):
    image, stored = save(slice_of(IMAGE, order), tmp_path / "image.nii"), np.squeeze(slice_of(LABEL, order).dataobj)
    labels = [
        save(slice_of(LABEL, ORDERS[2]), tmp_path / "placed.nii"),
        save(nibabel.Nifti1Image(stored, np.eye(4)), tmp_path / "identity.nii"),
        save(nibabel.Nifti1Image(stored, np.diag([-1.0, -1, 1, 1])), tmp_path / "from_label.nii"),
        write(stored.T.copy(), tmp_path / "picture.png"),
    ]
    for source, label in zip([image, image, image, planes_in_memory(nibabel.load(image))], labels, strict=True):
        case = loaded(source, label)
        np.testing.assert_array_equal(case["label"][0], stored)
        assert case["image"].meta["pixel_mm"] == pytest.approx(0.7)
        seen = (grid := ToPlannedGridd(["image", "label"], MODEL))(case)
        np.testing.assert_array_equal(seen["image"][0], IMAGE)
        np.testing.assert_array_equal(seen["label"][0], LABEL)
        np.testing.assert_array_equal(grid.to_input_grid(seen["label"])[0], stored)


@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_itks_formats_of_one_slice(tmp_path, ending):
    for name, pixels in ("image", IMAGE), ("label", LABEL):
        itk.imwrite(itk.image_from_array(pixels.T.copy()), tmp_path / f"{name}.{ending}")
    case = loaded(tmp_path / f"image.{ending}", tmp_path / f"label.{ending}")
    np.testing.assert_array_equal(case["image"][0], IMAGE)
    np.testing.assert_array_equal(case["label"][0], LABEL)


def test_a_slices_fourth_axis_is_its_channels(tmp_path):
    both = np.stack([IMAGE, LABEL], -1)
    case = LoadChannelsd(2, ["a", "b"])({"image": write(both[:, :, None], tmp_path / "image.nii")})
    np.testing.assert_array_equal(case["image"], np.moveaxis(both, 2, 0))


def test_a_ct_series_is_read_without_a_warning(tmp_path):
    scan = nibabel.Nifti1Image((ct(0)[0] + 1100).astype(np.uint16), AXIAL)
    write_series(scan, tmp_path, Modality="CT")
    image = LoadChannelsd(3, ["CT"])({"image": tmp_path})["image"]
    assert (image.meta["warnings"], int(image.double().sum())) == ([], scan.get_fdata().sum())


def test_slicers_segments_name_the_structures_in_whatever_order_they_were_drawn(tmp_path):
    cases = []
    for seed, names in enumerate([("stone", "Organ"), ("organ", "stone")]):
        image, label = ct(seed)
        layers = np.array([label == (7 if name == "stone" else 3) for name in names])
        segments = [{"Name": name, "Layer": layer, "LabelValue": 1} for layer, name in enumerate(names)]
        path = write_segments(tmp_path / f"{seed}.seg.nrrd", layers, np.eye(4), segments)
        cases.append({"image": write(image, tmp_path / f"{seed}.nii"), "label": path})
    labels = plan_model({}, cases).labels
    assert labels == {"Organ": 1, "stone": 2}
    for seed, case in enumerate(cases):
        found = LoadLabelMapd(labels)(LoadChannelsd(3, ["CT"])(case))["label"]
        np.testing.assert_array_equal(found[0] == 2, ct(seed)[1] == 7)
