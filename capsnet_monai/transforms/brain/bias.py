"""Remove the smooth bias of a scanner's coils."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import voxel_sizes
from torch import Tensor

from capsnet_monai.geometry.grids import with_voxels
from capsnet_monai.geometry.resampling import resample
from capsnet_monai.models.greys import BRIGHTEST_FLUID, GREYS
from capsnet_monai.transforms.brain.bias_fields import n4_field, polynomial_field
from capsnet_monai.transforms.brain.stripped_brain import BRIGHTEST, WHITE_MATTER_PERCENTILE
from capsnet_monai.utils.contrasts import T1

# Darker than this share of the brain's median is air or a gap in the scan, whose logarithm means nothing.
DARKEST = 0.1
# Where the fluid is bright, all that is darker than this is bone or vessel.
DARKEST_TISSUE = 0.45
LEAST_VOXELS = 2000


class CorrectBiasd(Transform):
    """Divide ``image`` and ``brain`` of ``FindBraind`` by the bias field, scaled so that white matter is about 1.

    In a scan that is prepared as another contrast than T1, the brain's median becomes 1.

    Args:
        degree: of the polynomial that is fitted to the log intensities inside the brain.
        n4: use ITK's N4 in its place, whose import takes seconds.
    """

    def __init__(self, degree: int = 3, n4: bool = False) -> None:
        self.degree, self.n4 = degree, n4

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, contrast = data["image"], data["image"].meta.get("prepared_as", T1)
        brain, gain = correct_brain(data["brain"], self.degree, self.n4, contrast)
        gain = resample(gain, brain.affine.numpy(), image.affine.numpy(), image.shape[1:])
        corrected = (image.as_tensor() * gain).clamp(0, brightest(contrast))
        return {**data, "image": with_voxels(image, corrected), "brain": brain}


def brightest(contrast: str) -> float:
    return BRIGHTEST if contrast == T1 else BRIGHTEST_FLUID


def correct_brain(
    brain: MetaTensor, degree: int = 3, n4: bool = False, contrast: str = T1
) -> tuple[MetaTensor, Tensor]:
    """The corrected ``brain`` of ``FindBraind``, and the gain that corrects it."""
    intensity, probability = brain.numpy()
    inside = probability > probability.max() / 2
    is_reversed = contrast != T1 and GREYS[contrast].fluid_is_bright
    inside &= intensity > (DARKEST_TISSUE if is_reversed else DARKEST) * np.median(intensity[inside])
    if np.count_nonzero(inside) < LEAST_VOXELS:
        return brain, torch.ones(1, *inside.shape)
    if n4:
        log_field = n4_field(intensity, inside, voxel_sizes(brain.affine.numpy()))
    elif is_reversed:  # its reciprocal has the tissues in a T1's order
        log_field = -polynomial_field(1 / intensity.clip(1e-6), inside, degree)
    else:
        log_field = polynomial_field(intensity, inside, degree)
    gain = np.exp(-log_field.clip(log_field[inside].min(), log_field[inside].max()))  # no wild guess outside the brain
    gain /= np.percentile((intensity * gain)[inside], WHITE_MATTER_PERCENTILE if contrast == T1 else 50)
    corrected = torch.from_numpy(np.stack([intensity * gain, probability])).float()
    return with_voxels(brain, corrected), torch.from_numpy(gain).float()[None]
