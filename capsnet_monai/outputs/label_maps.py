"""A mask as the network made it, kept in its record so that a correction can be told from it voxel by voxel."""

import base64
import hashlib
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.data import MetaTensor
from scipy.spatial import KDTree

from capsnet_monai.geometry.grids import occupied
from capsnet_monai.outputs.setups import Setup
from capsnet_monai.transforms.saving import radiograph_affine


def spatial(mask: MetaTensor) -> np.ndarray:
    """The voxels without their channel. A radiograph's mask may have lost that already."""
    voxels = mask.numpy()
    return np.asarray(voxels[0] if voxels.ndim > 2 else voxels)


def mask_checksum(labels: np.ndarray) -> str:
    """Of the structures' voxels, so another header, compression or table of values keeps it.

    The prefix stops a spreadsheet from taking it for a number.
    """
    return _checksum(labels.shape, *_cropped(labels))


def _checksum(shape: tuple[int, ...], box: list[tuple[int, int]], content: bytes) -> str:
    return "sha256:" + hashlib.sha256(repr((shape, box)).encode() + content).hexdigest()[:16]


def packed(mask: MetaTensor, image: MetaTensor) -> dict[str, Any]:
    """The mask in the model's labels as JSON values, with all that places it on its scan."""
    labels = spatial(mask)
    box, content = _cropped(labels)
    return {
        "shape": labels.shape,
        "affine": (radiograph_affine(mask) if labels.ndim == 2 else mask.affine).tolist(),
        "meta": {key: image.meta[key] for key in ("brain_frame", "pixel_mm") if key in image.meta},
        "checksum": _checksum(labels.shape, box, content),
        "box": box,
        "labels": base64.b64encode(zlib.compress(content, 3)).decode(),
    }


def unpacked(original: Mapping[str, Any]) -> np.ndarray:
    labels = np.zeros(original["shape"], np.uint8)
    inside = labels[tuple(slice(*ends) for ends in original["box"])]
    inside[...] = np.frombuffer(zlib.decompress(base64.b64decode(original["labels"])), np.uint8).reshape(inside.shape)
    return labels


def _cropped(labels: np.ndarray) -> tuple[list[tuple[int, int]], bytes]:
    box = occupied(labels)
    return [(int(side.start), int(side.stop)) for side in box], labels[box].astype(np.uint8).tobytes()


def as_labels(values: np.ndarray, setup: Setup, original: np.ndarray | None) -> np.ndarray:
    """The model's labels for a file's ``values``.

    Where FreeSurfer's values merge structures, a voxel whose value is unchanged keeps its ``original`` structure, and
    any other joins the nearest that has its value.
    """
    fits = np.zeros((256, 256), bool)  # by label and value
    fits[0, 0] = True
    for name, value in (*setup.mask_values.items(), *setup.left_mask_values.items()):
        fits[setup.labels[name], value] = True
    labels = fits.argmax(0).astype(np.uint8)[values]
    if original is None:
        return labels
    for value in np.flatnonzero(fits.sum(0) > 1).tolist():
        inside, members = values == value, fits[:, value][original]
        labels[inside & members] = original[inside & members]
        if members.any() and len(added := np.argwhere(inside & ~members)):
            nearest = KDTree(np.argwhere(members)).query(added)[1]
            labels[tuple(added.T)] = original[members][nearest]
    return labels
