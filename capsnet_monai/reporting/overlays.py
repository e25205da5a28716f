"""Pictures of a mask on its scan."""

import numpy as np
from monai.data import MetaTensor
from PIL import Image, ImageDraw
from scipy import ndimage

from capsnet_monai.reporting.colours import colour_of
from capsnet_monai.transforms.alignment import resample

HEIGHT = 300
FILL_OPACITY = 0.25
# The axis that each view looks along, and the sides at its left and right edges.
VIEWS = ((2, "L", "R"), (1, "L", "R"), (0, "P", "A"))


def draw_overlay(image: MetaTensor, mask: MetaTensor) -> Image.Image:
    """Axial, coronal and sagittal slices side by side, each where it shows most structures.

    Args:
        image: aligned, so with RAS axes and cubic voxels.
        mask: on any grid.
    """
    voxels = image.as_tensor()[0].numpy()
    labels = resample(mask.as_tensor().float(), mask.affine.numpy(), image.affine.numpy(), voxels.shape, "nearest")
    aligned_labels = labels[0].numpy().astype(np.uint8)
    grey = np.interp(voxels, [voxels.min(), np.percentile(voxels, 99.5)], [0, 235]).astype(np.uint8)
    panels = []
    for axis, left, right in VIEWS:
        index = _best_slice(aligned_labels, axis)
        panel = _draw_slice(np.rot90(grey.take(index, axis)), np.rot90(aligned_labels.take(index, axis)))
        for letter, x in ((left, 12), (right, panel.width - 12)):
            ImageDraw.Draw(panel).text((x, 14), letter, anchor="mm", font_size=16, stroke_width=2, stroke_fill="black")
        panels.append(np.pad(np.array(panel), ((0, 0), (2, 2), (0, 0))))
    return Image.fromarray(np.hstack(panels))


def _best_slice(labels: np.ndarray, axis: int) -> int:
    slices = np.moveaxis(labels, axis, 0)
    if not labels.any():
        return len(slices) // 2
    areas = np.stack([np.bincount(plane.ravel(), minlength=256)[1:] for plane in slices])
    # The root favours a fair share of several structures over much of one.
    return int(np.sqrt(areas / areas.max(0).clip(1)).sum(1).argmax())


def _draw_slice(grey: np.ndarray, labels: np.ndarray) -> Image.Image:
    size = (round(HEIGHT * grey.shape[1] / grey.shape[0]), HEIGHT)
    picture = np.array(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB"), dtype=float)
    enlarged = np.array(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
    for value in np.unique(labels[labels > 0]):
        inside, colour = enlarged == value, np.array(colour_of(int(value)))
        picture[inside] += FILL_OPACITY * (colour - picture[inside])
        picture[inside & ~ndimage.binary_erosion(inside)] = colour
    return Image.fromarray(picture.astype(np.uint8))
