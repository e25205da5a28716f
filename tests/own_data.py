"""Small data sets of other subjects than brains and chests, in the layouts that users have."""

import json

import nibabel
import numpy as np
from PIL import Image

from tests.phantoms import command, save, write_json

# Both have a brightness of 124.
HUES = {"background": (60, 160, 108), "disc": (226, 70, 135)}
CT_SPACING = (0.8, 0.8, 5.0)
CT_LABELS = {"background": 0, "Soft organ": 3, "stone": 7}
CONTRASTS = ("T1", "T1c", "T2", "FLAIR")


def ball(shape, centre, radius, spacing=1.0):
    return np.linalg.norm((np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing, axis=-1) <= radius


def discs(seed, shape=(32, 40)):
    """A picture whose discs differ from the background in hue alone, and their mask."""
    random = np.random.default_rng(seed)
    inside = np.any([ball(shape, random.uniform(0.1, 0.9, 2) * shape, random.uniform(3, 6)) for _ in range(3)], 0)
    colours = np.where(inside[..., None], HUES["disc"], HUES["background"]) + random.normal(0, 8, (*shape, 1))
    return colours.clip(0, 255).round().astype(np.uint8), inside.astype(np.uint8)


def ct(seed, shape=(32, 32, 8)):
    """In Hounsfield units: air, a body, an organ that is hardly brighter, and a stone."""
    random, middle = np.random.default_rng(seed), np.subtract(shape, 1) / 2
    body = ball(shape, middle, 12, np.multiply(CT_SPACING, (1, 1, 0)))
    organ = ball(shape, middle + random.uniform(-1, 1, 3) * (4, 4, 1), 7, CT_SPACING)
    stone = ball(shape, middle + random.uniform(-1, 1, 3) * (7, 7, 2), 4, CT_SPACING)
    image = np.select([stone, organ, body], [500, 110, 30], -1000) + random.normal(0, 10, shape)
    return image.astype(np.int16), np.select([stone, organ], [7, 3]).astype(np.uint8)


def four_channels(seed, shape=(16, 18, 14)):
    """Two balls, of which one shows in the second channel alone and one in the last. Each channel has its own scale."""
    random = np.random.default_rng(seed)
    first, second, decoy = (ball(shape, random.uniform(0.2, 0.8, 3) * shape, 3.5) for _ in range(3))
    image = np.stack([decoy, first & ~second, 0 * decoy, second], -1) + random.normal(0, 0.1, (*shape, 4))
    return (image * (1, 900, 40, 0.01) + 5).astype(np.float32), np.select([second, first], [2, 1]).astype(np.uint8)


def write(array, path, spacing=(1, 1, 1)):
    if path.suffix != ".png":
        return save(nibabel.Nifti1Image(array, np.diag([*spacing, 1.0])), path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def write_discs(folder, count=6):
    """As images/ and labels/, with masks of 0 and 255."""
    for seed in range(count):
        image, label = discs(seed)
        write(image, folder / f"images/tile_{seed:04}.png")
        write(255 * label, folder / f"labels/tile_{seed:04}.png")
    return folder


def write_cts(folder, count=6):
    """As a Decathlon list, whose test case has no label."""
    entries = []
    for seed in range(count):
        entries.append({"image": f"./imagesTr/ct{seed}.nii.gz", "label": f"./labelsTr/ct{seed}.nii.gz"})
        for array, name in zip(ct(seed), entries[-1].values(), strict=True):
            write(array, folder / name, CT_SPACING)
    labels = {str(value): name for name, value in CT_LABELS.items()}
    content = {"modality": {"0": "CT"}, "labels": labels, "training": entries, "test": ["./imagesTs/ct9.nii.gz"]}
    write_json(folder / "dataset.json", content)
    return folder


def write_channels(image, stem):
    return [write(image[..., n], stem.with_name(f"{stem.name}_{n:04}.nii.gz")) for n in range(image.shape[-1])]


def write_nnunet(folder, count=6):
    for seed in range(count + 1):
        part, (image, label) = "Tr" if seed < count else "Ts", four_channels(seed)
        write_channels(image, folder / f"images{part}/case{seed}")
        write(label, folder / f"labels{part}/case{seed}.nii.gz")
    content = {"channel_names": dict(enumerate(CONTRASTS)), "labels": {"background": 0, "core": 1, "oedema": 2}}
    write_json(folder / "dataset.json", content | {"numTraining": count, "file_ending": ".nii.gz"})
    return folder


def train_custom(data, run, steps, *arguments, **settings):
    overlay = ["--overlay", write_json(run.with_name(f"{run.name}.json"), settings)] if settings else []
    return command("train", "custom", "--data", data, "--out", run, "--max-steps", steps, *overlay, *arguments)


def plan_of(run):
    return json.loads((run / "model.json").read_text())
