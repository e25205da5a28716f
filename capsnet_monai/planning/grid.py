"""Plan the grid and the patch for the surveyed cases, around what the user has set of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capsnet_monai.models.custom import checked_patch, checked_side, checked_spacing, grid_shape
from capsnet_monai.planning.geometry import plan_patch, plan_spacing
from capsnet_monai.planning.shapes import thinnest
from capsnet_monai.planning.survey import Sample

# Pictures differ in their proportions, and a patch may be this much larger to hold most of them.
WHOLE_PICTURE_SLACK = 1.25
# MONAI's networks halve a patch up to four times without rounding, and normalise over what is left of it.
MONAIS_MULTIPLE = 16


def plan_grid(given: Mapping[str, Any], samples: Sequence[Sample], voxels: int, takes_any_size: bool) -> dict[str, Any]:
    """The ``spacing``, the ``picture_side`` and the ``patch_size``.

    Args:
        voxels: that a patch may have.
        takes_any_size: whether the network does.
    """
    lengths = [sample.spacing * sample.size for sample in samples]
    patch = checked_patch(given["patch_size"], len(lengths[0])) if "patch_size" in given else None
    spacing, side = _scale(given, samples, np.median(lengths, 0), math.prod(patch) if patch else voxels)
    if not patch:
        # A patch that holds most images whole spares them the windows.
        shape = np.percentile([grid_shape(one.tolist(), spacing, side) for one in lengths], 75, 0, method="higher")
        patch = plan_patch(shape.tolist(), spacing, round(voxels * (WHOLE_PICTURE_SLACK if side else 1)))
        if not takes_any_size:
            patch = [max(2, math.ceil(own / MONAIS_MULTIPLE)) * MONAIS_MULTIPLE for own in patch]
    return {"spacing": spacing, "picture_side": side, "patch_size": patch}


def _scale(
    given: Mapping[str, Any], samples: Sequence[Sample], sides: np.ndarray, voxels: int
) -> tuple[list[float], int | None]:
    """The ``spacing`` and the ``picture_side``, for images whose ``sides`` are usually so long."""
    side = checked_side(given.get("picture_side"), len(sides))
    if side or "spacing" in given:
        return checked_spacing(given.get("spacing", 1), len(sides)), side
    own, shapes = np.median([one.spacing for one in samples], 0), [one.shapes for one in samples if one.shapes]
    spacing = [float(f"{step:.3g}") for step in plan_spacing(own, sides, thinnest(shapes) if shapes else None, voxels)]
    # Pictures of a large structure show all of it, at whatever size they were taken.
    if len(sides) == 2 and spacing[0] > 1 and np.prod(sides / spacing) <= 1.01 * voxels and "picture_side" not in given:
        return [1, 1], 8 * round(sides.max() / spacing[0] / 8)
    return spacing, None
