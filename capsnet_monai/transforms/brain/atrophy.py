"""Make young brains look old."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.transforms.brain.elastic import QuickRand3DElasticd, smooth

# With white matter at 1, a voxel is all fluid below the first intensity and all tissue above the second.
FLUID, TISSUE = 0.35, 0.6
FLOW_STEPS = 3


class RandElasticAtrophyd(QuickRand3DElasticd):
    """An elastic deformation that also widens the ventricles and cisterns, at the cost of the tissue around them.

    The first key is a T1 with white matter at about 1. Each point of the grid flows up the slope of the smoothed
    fluid, so no label of the ventricles is needed.

    Args:
        atrophy_prob: among the samples that are deformed.
        widening: the range of how far, in voxels, the wall of a large ventricle recedes. A narrow one gains less.
        reach: the range of the smoothing's sigma, in voxels.
        kwargs: as for :class:`monai.transforms.Rand3DElasticd`.
    """

    def __init__(
        self,
        atrophy_prob: float = 0.5,
        widening: Sequence[float] = (0.0, 5.0),
        reach: Sequence[float] = (1.2, 2.8),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.atrophy_prob, self.widening, self.reach = atrophy_prob, widening, reach

    def deform_further(self, grid: Any, image: Tensor) -> Any:
        if self.R.random() >= self.atrophy_prob:
            return grid
        widening, sigma = (self.R.uniform(low, high) for low, high in (self.widening, self.reach))
        fluid = ((TISSUE - torch.as_tensor(image).as_subclass(Tensor)[:1]) / (TISSUE - FLUID)).clamp(0, 1)
        slope = torch.stack(torch.gradient(smooth(fluid, sigma)[0]))
        step = slope * (
            widening / FLOW_STEPS * sigma * (2 * torch.pi) ** 0.5
        )  # at a flat wall, the factor undoes the blur
        half_sides = torch.tensor(image.shape[1:]) / 2
        for _ in range(FLOW_STEPS):
            places = (grid[:3].movedim(0, -1) / half_sides).flip(-1).float()
            grid[:3] += F.grid_sample(step[None], places[None], padding_mode="border", align_corners=False)[0]
        return grid
