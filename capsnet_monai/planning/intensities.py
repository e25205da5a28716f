"""Tell a CT from other images, and choose its window."""

import math
import re
from collections.abc import Sequence

import numpy as np
from monai.auto3dseg import FgImageStats
from monai.utils.enums import DataStatsKeys, ImageStatsKeys
from torch import Tensor

from capsnet_monai.geometry.grids import occupied
from capsnet_monai.transforms.custom.intensities import finite_sample

# In Hounsfield units. Below air a CT has nothing, until the values with which scanners fill the corners.
AIR, BELOW_AIR = (-1100, -850), (-1900, -1150)
LEAST_AIR, MOST_BELOW_AIR = 0.02, 0.1
# Without labels: from fat to spongy bone.
SOFT_TISSUE = (-200.0, 400.0)
# A window reaches this far beyond the structures' own values, so that their surroundings show.
MARGIN = 100


def names_ct(name: str) -> bool:
    return bool(re.search(r"(^|[_.-])(cb|ce|nc|ld|hr|micro)?ct(a|pa)?($|[_.\d-])", name, re.IGNORECASE))


def looks_like_ct(channel: Tensor, is_named: bool = False) -> bool:
    """It has air at about -1000, or it is named a CT and has not been scaled to a few units."""
    sample = finite_sample(channel)
    if is_named and sample.size and np.ptp(sample) > MARGIN:
        return True
    air, below = (np.count_nonzero((sample >= low) & (sample <= high)) for low, high in (AIR, BELOW_AIR))
    return bool(air > LEAST_AIR * sample.size and below < MOST_BELOW_AIR * air)


def intensity_ranges(channel: Tensor, labels: Tensor | None) -> tuple[float, float] | None:
    """From the lowest 0.5th percentile of any structure to the highest 99.5th, so that a small one counts too."""
    if labels is None or not labels.any():
        return None
    box = occupied(labels[0].numpy())
    image, inside, ends = channel[box][None].nan_to_num(), labels[0][box], []
    for value in inside.flatten().bincount()[1:].nonzero()[:, 0] + 1:
        report = FgImageStats("image", "label")({"image": image, "label": inside == value})
        [found] = report[DataStatsKeys.FG_IMAGE_STATS][ImageStatsKeys.INTENSITY]
        ends += [found["percentile_00_5"], found["percentile_99_5"]]
    return min(ends), max(ends)


def window_for(ranges: Sequence[tuple[float, float]]) -> list[int]:
    """One that holds the structures of most cases, in round numbers."""
    lows, highs = np.transpose(ranges or [SOFT_TISSUE])
    low, high = np.percentile(lows, 10) - MARGIN, np.percentile(highs, 90) + MARGIN
    return [10 * math.floor(low / 10), 10 * math.ceil(high / 10)]
