"""A picture of a 3D mask on its scan."""

import numpy as np
from monai.data import MetaTensor
from PIL import Image, ImageDraw

from capsnet_monai.reporting.overlays import draw_overlay
from capsnet_monai.transforms.brain.grids import resample

HEIGHT = 300
FILL_OPACITY = 0.25
# The axis that each view looks along, and the sides at its left and right edges.
VIEWS = {"axial": (2, "LR"), "coronal": (1, "LR"), "sagittal": (0, "PA")}


def draw_slices(image: MetaTensor, mask: MetaTensor) -> Image.Image:
    """Axial, coronal and sagittal slices side by side, each where it shows most structures.

    Args:
        image: aligned, so with cubic voxels along the brain's own right, anterior and superior.
        mask: on any grid.
    """
    voxels = image.as_tensor()[0].numpy()
    labels = resample(mask.as_tensor().float(), mask.affine.numpy(), image.affine.numpy(), voxels.shape, "nearest")
    aligned_labels = labels[0].numpy().astype(np.uint8)
    grey = np.interp(voxels, [voxels.min(), np.percentile(voxels, 99.5)], [0, 235]).astype(np.uint8)
    panels = []
    for caption, (axis, sides) in VIEWS.items():
        index = _best_slice(aligned_labels, axis)
        plane, plane_labels = (np.rot90(volume.take(index, axis)) for volume in (grey, aligned_labels))
        panel = draw_overlay(plane, plane_labels, sides, HEIGHT, FILL_OPACITY)
        ImageDraw.Draw(panel).text((6, HEIGHT - 6), caption, anchor="ld", font_size=13, stroke_width=2, stroke_fill=0)
        panels.append(np.pad(np.array(panel), ((0, 0), (2, 2), (0, 0))))
    return Image.fromarray(np.hstack(panels))


def _best_slice(labels: np.ndarray, axis: int) -> int:
    slices = np.moveaxis(labels, axis, 0)
    if not labels.any():
        return len(slices) // 2
    areas = np.stack([np.bincount(plane.ravel(), minlength=256)[1:] for plane in slices])
    # The root favours a fair share of several structures over much of one.
    return int(np.sqrt(areas / areas.max(0).clip(1)).sum(1).argmax())
