"""Each step of the shipped weights' recipe, on synthetic films."""

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow
from safetensors.torch import save_file

from capsnet_monai.models import ChestModel, build_network
from capsnet_monai.models.weights import load_weights
from capsnet_monai.networks.resnet_unet import ResNetUNet
from capsnet_monai.runs.workflows import load_workflow, run_workflow
from capsnet_monai.tasks import bundle_root, shipped_weights
from capsnet_monai.transforms.chest.framing import load_finder
from tests.phantoms import command, write_json
from tests.radiographs import radiograph, save_picture

ROOT = bundle_root("chest")


def write_films(folder):
    for name in ("wingspan", "bedside", "children"):
        for seed in range(2):
            image, labels = radiograph(seed)
            labels = labels if name == "wingspan" else np.isin(labels, [1, 2]).astype(np.uint8)
            save_picture(image, folder / name / f"images/{seed}.png")
            save_picture(labels, folder / name / f"labels/{seed}.png")
        cases = [{"image": f"images/{seed}.png", "label": f"labels/{seed}.png"} for seed in range(2)]
        write_json(folder / name / "dataset.json", {"training": cases})
    for name in ("nih", "unlabelled"):
        save_picture(radiograph(5)[0], folder / name / "5.png")
    return folder


def run_config(name, **settings):
    run_workflow(ConfigWorkflow(str(ROOT / f"configs/{name}.json"), workflow_type=None, bundle_root=ROOT, **settings))


def scores(weights, image):
    network = build_network(ChestModel.read(weights.with_suffix(".json")))
    load_weights(network, weights)
    return network(image)


@pytest.mark.slow
def test_the_recipe_runs_from_imagenets_weights_to_both_models_and_the_finder(tmp_path):
    data, runs = write_films(tmp_path / "data"), tmp_path / "runs"
    imagenet = {key: value.contiguous() for key, value in ResNetUNet().encoder.state_dict().items()}
    (runs / "resnet18").mkdir(parents=True)
    save_file(imagenet | {"conv1.weight": torch.randn(64, 3, 7, 7)}, runs / "resnet18/model.safetensors")
    small = write_json(tmp_path / "small.json", {"image_size": 64, "batch_size": 2, "max_steps": 2})

    def train(name, *overlays, flags=()):
        chosen = [part for overlay in ("films", *overlays, small) for part in ("--overlay", overlay)]
        assert command("train", "chest", "--data", data, "--out", runs / name, *chosen, *flags) == 0
        return runs / name / "model.pt"

    teacher = train("teacher", "teacher")
    learned, start = torch.load(teacher)["encoder.layer1.0.conv1.weight"], imagenet["layer1.0.conv1.weight"]
    assert 0 < (learned - start.mT).abs().max() < 0.005
    run_config("teach", dataset_dir=data, weights=teacher, output_dir=runs / "taught")
    taught = np.load(runs / "taught/unlabelled/5.npz")["target"]
    np.testing.assert_allclose([taught[:4].sum(0), taught[4:7].sum(0)], 255, atol=2)

    student = train("student", "student", flags=("--weights", train("untaught", "student", "untaught")))
    run_config("without_clavicles", weights=student, output_dir=runs / "default")
    image = torch.randn(1, 1, 64, 64)
    torch.testing.assert_close(scores(runs / "default/model.pt", image), scores(student, image)[:, :4])

    run_config("train_finder", dataset_dir=data, taught=runs / "taught", output_dir=runs, max_steps=2, batch_size=2)
    assert load_finder(runs / "finder.pt").state_dict()["net.layer_0.conv.unit0.adn.N.num_batches_tracked"] == 2


def test_the_recipe_describes_the_shipped_network_and_a_unet_of_its_size():
    student, unet = (
        load_workflow("chest", "train", {"dataset_dir": "data"}, ["films", "student", *more]).parser.get_parsed_content
        for more in ([], ["student_unet"])
    )
    shipped = ChestModel.read(shipped_weights("chest")[1].with_suffix(".json"))
    assert student("model").to_dict() == shipped.to_dict()
    capsules, plain = (sum(map(torch.numel, part("network_def").parameters())) for part in (student, unet))
    assert plain == pytest.approx(capsules, rel=0.05)


def test_the_default_weights_are_those_for_five_structures_without_the_clavicles():
    image = torch.randn(1, 1, 64, 64)
    default, five = (scores(weights, image) for weights in shipped_weights("chest"))
    torch.testing.assert_close(default, five[:, :4])
