"""The brain's bundle in a real server."""

import json

import itk
import nibabel
import numpy as np
import pytest

from capsnet_monai.data.presets import PRESETS
from capsnet_monai.readers.tensors import read_volume
from capsnet_monai.transforms import LoadVolumed, MapLabelsd
from tests.label.replies import assert_same_measurements, segment
from tests.label.server import COMMANDS, ROOT, Server, largest_change, shipped_weights
from tests.phantoms import LABELS, dice, reordered, save, tiny_model, voxels
from tests.volumes import assert_same_scan, write_volume

pytestmark = pytest.mark.slow
SHIPPED = shipped_weights("brain")
# Ten steps of Adam at 0.0003 cannot move a weight further. Random weights differ by far more.
REACH = 0.005


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("label_brain"), "brain").running(COMMANDS["Start"]) as server:
        yield server


@pytest.fixture
def server(started):
    return started.reset()


@pytest.fixture(scope="module")
def cases(real_data, tmp_path_factory):
    """Seven scans, with their labels in the masks' values."""
    source, folder = real_data / "brain/miccai2012", tmp_path_factory.mktemp("brain_labels")
    values = np.zeros(256, np.uint8)
    values[[PRESETS["neuromorphometrics"][name] for name in LABELS]] = list(LABELS.values())
    found = []
    for case in json.loads((source / "dataset.json").read_text())["training"][:7]:
        atlas = nibabel.load(source / case["label"])
        label = nibabel.Nifti1Image(values[np.asarray(atlas.dataobj).astype(int)], atlas.affine)
        found.append((source / case["image"], save(label, folder / case["label"])))
    return found


def mean_dice(mask, label):
    return np.mean([dice(voxels(mask) == value, voxels(label) == value) for value in LABELS.values()])


def test_info_lists_the_labels_and_offers_only_the_networks_weights(server):
    info = server.ask("GET", "info/")
    model = info["models"]["brain_mri_capsnet"]
    assert model["labels"] == {name.replace("_", " "): value for name, value in LABELS.items()}
    assert (info["labels"], model["dimension"]) == (list(model["labels"]), 3)
    assert model["config"]["model_filename"] == ["model.pt"]
    assert info["trainers"]["brain_mri_capsnet"]["config"]["model_filename"] == ["model.pt"]


def test_a_whole_head_in_lia_order_gets_the_commands_mask_and_measurements(server, real_data, tmp_path):
    head = real_data / "brain/freesurfer_subjects/sub-0001/mri/orig.mgz"
    assert nibabel.aff2axcodes(nibabel.load(head).affine) == tuple("LIA")
    (mask, reply), (expected, row) = server.infer(head, tmp_path), segment("brain", head, tmp_path / "out")
    np.testing.assert_array_equal(voxels(mask), voxels(expected))
    np.testing.assert_allclose(nibabel.load(mask).affine, nibabel.load(head).affine, atol=1e-3)
    assert set(np.unique(voxels(mask))) == {0, *LABELS.values()}
    assert_same_measurements(reply, row)


@pytest.mark.parametrize(("name", "ending"), [("head.nrrd", ".nrrd"), ("head.mha", ".mha"), ("dicom_series", ".gz")])
def test_other_formats_get_the_commands_mask(server, real_data, tmp_path, name, ending):
    head = reordered(nibabel.load(real_data / "brain/ixi_2mm/images/IXI014.nii.gz"), "PSL")
    head = write_volume(nibabel.Nifti1Image(head.get_fdata().round().astype(np.int16), head.affine), tmp_path / name)
    (mask, reply), (expected, row) = server.infer(head, tmp_path), segment("brain", head, tmp_path / "out")
    assert mask.suffix == ending
    assert_same_scan(read_volume(mask), nibabel.load(expected))
    assert_same_measurements(reply, row)


def test_a_doubtful_head_gets_its_warning(server, real_data, tmp_path):
    head = nibabel.load(real_data / "brain/ixi_2mm/images/IXI014.nii.gz")
    head.set_qform(np.diag([-1, 1, 1, 1]) @ head.affine, 1)
    reply = server.infer(save(head, tmp_path / "head.nii"), tmp_path)[1]
    assert reply["status"] == "warning"
    assert "qform and sform disagree" in reply["message"]


def test_the_reply_lies_on_a_head_whose_forms_differ_and_can_be_its_label(server, real_data, tmp_path):
    head = nibabel.load(real_data / "brain/ixi_2mm/images/IXI014.nii.gz")
    head.set_qform(nibabel.affines.from_matvec(np.eye(3), [9, 0, 4]) @ head.affine, 1)
    head.set_sform(head.affine, 4)
    path = save(head, tmp_path / "head.nii")
    nifti, for_slicer = (server.infer(path, tmp_path, result_extension=ending)[0] for ending in (".nii.gz", ".nrrd"))
    for form in "get_qform", "get_sform":
        np.testing.assert_equal(*(getattr(nibabel.load(file), form)(coded=True) for file in (nifti, path)))
    for reply in nifti, for_slicer:
        np.testing.assert_allclose(*(tuple(itk.imread(file).GetOrigin()) for file in (reply, path)), atol=1e-3)
    assert not np.allclose(read_volume(for_slicer).affine, head.affine, atol=1)
    case = LoadVolumed(["image", "label"])({"image": path, "label": for_slicer})
    assert_same_scan(MapLabelsd("label", tiny_model(), LABELS, check=True)(case)["label"], nibabel.load(nifti))


def test_two_cases_train_the_shipped_weights_further(server, cases, tmp_path):
    """One label is the server's own mask of a reordered scan, in the format that 3D Slicer asks for."""
    turned = save(reordered(nibabel.load(cases[0][0]), "PIL"), tmp_path / "turned.nii.gz")
    server.add_case("a", turned, server.infer(turned, tmp_path, result_extension=".nrrd", result_dtype="uint8")[0])
    server.add_case("b", *cases[1])
    image, label = cases[6]
    before = server.infer(image, tmp_path)[0]
    assert "Training cases: 2. Validation cases: none" in server.train(**server.panel_settings())
    after = server.infer(image, tmp_path)[0]
    print(f"Dice before and after: {mean_dice(before, label):.4f}, {mean_dice(after, label):.4f}")
    assert 0 < largest_change(server.weights, SHIPPED) < REACH
    assert (voxels(after) != voxels(before)).any()
    assert mean_dice(after, label) > 0.8


def test_six_cases_train_and_validate(server, cases, tmp_path):
    for number, case in enumerate(cases[:6]):
        server.add_case(f"case{number}", *case)
    log = server.train()
    assert "Training cases: 5. Validation cases: 1." in log
    assert "Step 10: validation Dice" in log
    image, label = cases[6]
    score = mean_dice(server.infer(image, tmp_path)[0], label)
    print(f"Dice after: {score:.4f}", *(line[-45:] for line in log.splitlines() if "validation Dice" in line))
    assert largest_change(server.weights, SHIPPED) < REACH
    assert score > 0.8


def test_the_manuals_commands_segment_train_restore_and_install_weights(server):
    assert list(COMMANDS) == [
        "Install",
        "Start",
        "Segment",
        "Train",
        "Restore",
        "Your own weights",
        "Your own structures",
    ]
    assert COMMANDS["Start"].replace("\\", "").split()[-20:] == server.start_lines["brain"].split()[1:]
    server.shell(COMMANDS["Segment"])
    assert voxels(server.app / "icbm152_seg.nii.gz").shape == nibabel.load(ROOT / "demo/icbm152_t1.nii.gz").shape
    assert json.loads((server.app / "icbm152.json").read_text())["left_thalamus_mm3"] > 3000
    server.shell(COMMANDS["Train"])
    assert server.finished_training()["status"] == "DONE", server.last_words()
    trained = server.weights.read_bytes()
    assert 0 < largest_change(server.weights, SHIPPED) < REACH

    server.shell(COMMANDS["Restore"])
    assert server.weights.read_bytes() == SHIPPED.read_bytes()
    [kept] = [path for path in server.weights.parent.glob("previous/*/model.pt") if path.read_bytes() == trained]
    (server.folder / "runs/mine").symlink_to(kept.parent)
    server.shell(COMMANDS["Your own weights"])
    assert server.weights.read_bytes() == trained
