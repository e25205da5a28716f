"""Small synthetic brains, and settings under which the real configs learn them in seconds."""

import csv
import json
import subprocess
import sys

import nibabel
import numpy as np
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

from capsnet_monai.cli import main
from capsnet_monai.models import BrainModel

LABELS = {"third_ventricle": 1, "left_thalamus": 2, "right_thalamus": 3, "left_hippocampus": 4, "right_hippocampus": 5}
SPACING = 4.0
TINY_LAYERS = [["down", 2, 4, 3, 1], ["same", 2, 4, 3, 3], ["up", 2, 8, 4, 3]]
TINY_MODEL = {
    "architecture": {
        "name": "CapsNet3D",
        "arguments": {
            "out_channels": 3,
            "layers": TINY_LAYERS,
            "stem_components": 8,
            "stem_kernel_size": 3,
            "out_components": 4,
            "out_iterations": 1,
            "balanced": True,
        },
    },
    "boxes": [
        {
            "start": [-4, -20, -36],
            "size": [48, 44, 56],
            "labels": ["third_ventricle", "right_thalamus", "right_hippocampus"],
        },
        {
            "start": [-40, -20, -36],
            "size": [48, 44, 56],
            "labels": ["third_ventricle", "left_thalamus", "left_hippocampus"],
            "mirror": True,
        },
    ],
    "labels": LABELS,
    "spacing": SPACING,
    "find_brain": False,
}
# The bundle's own augmentation stays on unless a test turns it off.
TINY_TRAINING = {
    **TINY_MODEL,
    "patch_size": [12, 11, 14],
    "augmentation_margin": 8,
    "learning_rate": 0.01,
    "epoch_length": 5,
    "validation_interval": 4,
    "checkpoint_interval": 2,
}
NO_AUGMENTATION = {"spatial_augmentation": [], "intensity_augmentation": [], "augmentation_margin": 0}


def tiny_model(**changes):
    return BrainModel(**{**TINY_MODEL, **changes})


def phantom(seed=0, values=LABELS):
    """A brain of 1.3 litres and its labels, in RAS order. The left thalamus is larger than the right."""
    shape = np.array([41, 47, 39])
    position = (np.indices(shape).T - shape // 2) * SPACING

    def ellipsoid(centre, radii):
        return ((((position - centre) / radii) ** 2).sum(-1) <= 1).T

    brain = ellipsoid((0, 0, 0), (66, 78, 60))
    image, labels = 100.0 * brain, np.zeros(shape, np.uint8)
    for name, centre, radii, intensity in [
        ("third_ventricle", (0, 0, -8), (3, 13, 11), 15),
        ("left_thalamus", (-20, 0, 4), (12, 15, 12), 60),
        ("right_thalamus", (20, 0, 4), (10, 13, 10), 60),
        ("left_hippocampus", (-28, 0, -24), (9, 13, 7), 150),
        ("right_hippocampus", (28, 0, -24), (9, 13, 7), 150),
    ]:
        inside = ellipsoid(centre, radii)
        image[inside], labels[inside] = intensity, values[name]
    image += brain * np.random.default_rng(seed).uniform(-4, 4, shape)
    affine = nibabel.affines.from_matvec(SPACING * np.eye(3), [-70, -101, -55])
    return nibabel.Nifti1Image(image.astype(np.float32), affine), nibabel.Nifti1Image(labels, affine)


def reordered(image, axis_codes):
    return image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(axis_codes)))


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def write_folder(folder, count=3, values=LABELS):
    for seed in range(count):
        for volume, kind in zip(phantom(seed, values), ("images", "labels"), strict=True):
            save(volume, folder / kind / f"case{seed}.nii.gz")
    return folder


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def count_flagged(out):
    return sum(row["status"] != "ok" for row in read_rows(out / "measurements.csv"))


def read_means(out):
    """The means in an evaluation's summary, by structure and metric."""
    rows = read_rows(out / "summary.csv")
    return {(row["structure"], row["metric"]): float(row["mean"]) for row in rows if row["mean"]}


def run_bundle(root, inputs, output_dir, cwd):
    """Run a bundle's inference through `python -m monai.bundle run`, in a process of its own."""
    options = "--bundle_root", root, "--config_file", root / "configs/inference.json", "--dataset_dir", inputs
    subprocess.run(
        [sys.executable, "-m", "monai.bundle", "run", *options, "--output_dir", output_dir], cwd=cwd, check=True
    )


def command(*arguments):
    """Run capsnet-monai in this process, and return its exit status."""
    return main([str(argument) for argument in arguments])


def train(data, run, steps, *arguments, **settings):
    overlay = write_json(run.with_name(f"{run.name}.json"), {**TINY_TRAINING, **settings})
    return command(
        "train", "brain", "--data", data, "--out", run, "--max-steps", steps, "--overlay", overlay, *arguments
    )
