"""Remove the skull."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.transforms import Transform

from capsnet_monai.geometry.grids import with_voxels
from capsnet_monai.geometry.resampling import resample


class StripSkulld(Transform):
    """Set ``image`` to 0 outside the ``brain`` of ``FindBraind``.

    Args:
        threshold: the probability of brain above which a voxel is kept whole. It is low, since the finder is coarse.
    """

    def __init__(self, threshold: float = 0.3) -> None:
        self.threshold = threshold

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, brain = data["image"], data["brain"]
        probability = resample(brain.as_tensor()[1:], brain.affine.numpy(), image.affine.numpy(), image.shape[1:])
        kept = (2 * probability / self.threshold - 1).clamp(0, 1)
        return {**data, "image": with_voxels(image, image.as_tensor() * kept)}
