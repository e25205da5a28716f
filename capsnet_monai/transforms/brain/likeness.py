"""Compare a brain with the finder's average, and judge the scan's noise and sharpness."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from capsnet_monai.transforms.brain.finding import FinderTransform
from capsnet_monai.transforms.brain.registration import STANDARD_SHAPE
from capsnet_monai.transforms.quality import Sign, with_signs

# The share of the standard grid that a brain spans along each axis.
SPANS = {"width": 0.86, "length": 0.88, "height": 0.92}


class InspectHeadd(FinderTransform):
    """Note the signs of the scan itself, from the aligned ``image`` and the ``brain``, both with the bias corrected."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, brain = data["image"], data["brain"].as_tensor()
        average = self.finder.average.float().numpy()
        core = average[1] > 0.9
        present = ((brain[1] > 0.5) & (brain[0] > 0.01)).numpy()[core]
        missing = 100 * (1 - present.mean())
        likeness = _correlation(
            brain[0].numpy()[core][present].clip(0, 1.1), (average[0] / average[1].clip(0.9))[core][present]
        )
        tilt = np.degrees(Rotation.from_matrix(image.meta["brain_frame"][:3, :3]).magnitude())
        handedness = float((left_minus_right(brain) * self.finder.asymmetry).mean())
        signs = {
            "likeness": Sign(
                likeness,
                "the scan does not look like a T1 of a brain; it may have another contrast or strong artefacts, or be "
                "flipped or turned against its header",
            ),
            "tilt_degrees": Sign(tilt, f"the head is turned by {tilt:.0f}° against the header, which may be wrong"),
            "handedness": Sign(handedness, "the brain's asymmetry is reversed; left and right may be swapped"),
            "missing_percent": Sign(missing, f"about {missing:.0f}% of the brain is missing from the scan"),
        }
        for (name, span), spacing, side in zip(SPANS.items(), data["brain"].pixdim, STANDARD_SHAPE, strict=True):
            size = span * float(spacing) * side
            signs[f"{name}_mm"] = Sign(size, f"the brain's {name} of {size:.0f} mm is unusual; check the voxel size")
        return with_signs(data, signs | _texture(image.as_tensor()[0].numpy(), float(image.pixdim[0])))


def left_minus_right(brain: Tensor) -> Tensor:
    """How the fine pattern of a brain on the standard grid differs from its mirror image."""
    stripped = brain[0].clamp(0, 1.1).numpy() * brain[1].numpy()
    detail = torch.from_numpy(stripped - ndimage.gaussian_filter(stripped, 3))
    return detail - detail.flip(0)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if len(first) > 1 and first.std() and second.std() else 0


def _texture(voxels: np.ndarray, spacing: float) -> dict[str, Sign]:
    fine = ndimage.gaussian_filter(voxels, 1 / spacing)
    coarse = ndimage.gaussian_filter(fine, 2 / spacing)
    tissue = coarse > 0.5
    if not tissue.any():
        return {}
    noise, edges = np.percentile(np.abs(voxels - fine)[tissue], 25), np.percentile(np.abs(fine - coarse)[tissue], 90)
    return {
        "noise": Sign(noise, "the scan is very noisy"),
        "sharpness": Sign(edges, "the scan is blurred or washed out"),
    }
