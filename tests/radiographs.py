"""Synthetic radiographs, files in the formats of JSRT and SCR, and settings under which they are learned in seconds."""

import numpy as np
from PIL import Image

from capsnet_monai.models import ChestModel
from tests.phantoms import command, write_json

LABELS = {"left_lung": 1, "right_lung": 2, "heart": 3}
FIVE_LABELS = {**LABELS, "left_clavicle": 4, "right_clavicle": 5}
TINY_LAYERS = [["down", 4, 3, 1], ["same", 4, 3, 3], ["up", 4, 4, 3]]
# The shipped network's matrices, so that the kernel is compiled for no further size.
TINY_ARGUMENTS = {"layers": TINY_LAYERS, "primary_types": 3, "pose_shape": [2, 4], "appearance_shape": [2, 4]}
TINY_TRAINING = {
    "architecture": {"name": "MatwoCapsNet", "arguments": {"out_channels": "@out_channels", **TINY_ARGUMENTS}},
    "image_size": 48,
    "learning_rate": 0.02,
    "epoch_length": 5,
    "validation_interval": 100,
    "checkpoint_interval": 100,
}
# The bundle's own is too much for a tiny network to learn in seconds.
MILD_AUGMENTATION = {
    "spatial_augmentation#0#magnitude_range": [0, 0.75],
    "spatial_augmentation#0#scale_range": [0.17, 0.17],
    "spatial_augmentation#0#translate_range": [2.88, 2.88],
    "intensity_augmentation": [
        {"_target_": "RandAdjustContrastd", "keys": "image", "prob": 0.7, "gamma": [0.7, 1.4]},
        {"_target_": "RandShiftIntensityd", "keys": "image", "prob": 0.7, "offsets": 0.15},
        {
            "_target_": "RandGaussianSmoothd",
            "keys": "image",
            "prob": 0.15,
            "sigma_x": [0.3, 0.9],
            "sigma_y": [0.3, 0.9],
        },
        {"_target_": "RandGaussianNoised", "keys": "image", "prob": 0.2, "std": 0.05},
    ],
}


def chest_model(labels=LABELS, out_channels=None, name="SlimUNet", **settings):
    architecture = {"name": name, "arguments": {"out_channels": out_channels or len(labels) + 1}}
    return ChestModel(architecture, labels, **settings)


def structures(seed=0, width=96, height=96):
    """Masks that overlap, as (rows, columns). Each clavicle is a thin bar that cuts its lung in two."""
    shift = np.random.default_rng(seed).uniform(-0.02, 0.02, 2)
    y, x = np.meshgrid(np.linspace(0, 1, height) + shift[0], np.linspace(0, 1, width) + shift[1], indexing="ij")

    def ellipse(centre_x, centre_y, radius_x, radius_y):
        return ((x - centre_x) / radius_x) ** 2 + ((y - centre_y) / radius_y) ** 2 <= 1

    return {
        "left_lung": ellipse(0.73, 0.47, 0.15, 0.35),
        "right_lung": ellipse(0.27, 0.47, 0.15, 0.35),
        "left_clavicle": (abs(y - 0.3 + 0.2 * (x - 0.73)) < 0.025) & (abs(x - 0.73) < 0.19),
        "right_clavicle": (abs(y - 0.3 - 0.2 * (x - 0.27)) < 0.025) & (abs(x - 0.27) < 0.19),
        "heart": ellipse(0.54, 0.68, 0.19, 0.14),
    }


def radiograph(seed=0, width=96, height=96, values=LABELS):
    """An image of uint8 and its labels, as (rows, columns). No line of it is blank."""
    image = np.linspace(115, 125, width) + np.linspace(0, 10, height)[:, None]
    labels = np.zeros((height, width), np.uint8)
    greys = {"left_lung": 40, "right_lung": 40, "left_clavicle": 240, "right_clavicle": 240, "heart": 185}
    for name, inside in structures(seed, width, height).items():
        if name in values:
            image[inside], labels[inside] = greys[name], values[name]
    return (image + np.random.default_rng(seed).uniform(-4, 4, image.shape)).astype(np.uint8), labels


def save_picture(rows, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (rows if isinstance(rows, Image.Image) else Image.fromarray(rows)).save(path, **options)
    return path


def pixels(path):
    with Image.open(path) as picture:
        return np.array(picture)


def write_radiographs(folder, count=4, values=LABELS):
    for seed in range(count):
        for rows, kind in zip(radiograph(seed, values=values), ("images", "labels"), strict=True):
            save_picture(rows, folder / kind / f"case{seed}.png")
    return folder


def write_jsrt_image(path, seed=0):
    bones_dark = 4095 - 16 * radiograph(seed, 2048, 2048, FIVE_LABELS)[0].astype(int)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bones_dark.astype(">u2").tobytes())
    return path


def write_scr_masks(fold, name, seed=0):
    for structure, inside in structures(seed, 1024, 1024).items():
        save_picture(255 * inside.astype(np.uint8), fold / "masks" / structure.replace("_", " ") / f"{name}.gif")
    return fold / "masks/heart" / f"{name}.gif"


def write_jsrt(folder):
    for seed, name in enumerate(["JPCLN001", "JPCLN002", "JPCNN001", "JPCNN002"]):
        write_jsrt_image(folder / "All247images" / f"{name}.IMG", seed)
        write_scr_masks(folder / "scratch" / f"fold{1 + seed % 2}", name, seed)
    return folder


def train_chest(data, run, steps, *arguments, **settings):
    overlay = write_json(run.with_name(f"{run.name}.json"), {**TINY_TRAINING, **settings})
    return command(
        "train", "chest", "--data", data, "--out", run, "--max-steps", steps, *arguments, "--overlay", overlay
    )
