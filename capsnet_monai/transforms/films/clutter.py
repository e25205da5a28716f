"""What lies over the chest on a ward: lines, tubes, electrodes, devices, arms, and disease."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.transforms.films.targets import FIELDS


class RandClutterd(Randomizable, Transform):
    """Draw shadows over an ``image`` of -1 to 1. The target ``label`` stays, so a network learns to see through them.

    Each argument is the probability of one kind.
    """

    def __init__(self, lines: float = 0.3, devices: float = 0.2, arms: float = 0.1, opacities: float = 0.3) -> None:
        self.lines, self.devices, self.arms, self.opacities = lines, devices, arms, opacities

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data["image"]
        side = image.shape[1]
        if self.R.random() < self.opacities:
            image = image + self._opacity(data["label"], side) * (self.R.uniform(0.2, 0.7) - image).clamp_min(0)
        for prob, draw in (self.arms, self._arm), (self.lines, self._lines), (self.devices, self._devices):
            if self.R.random() < prob:
                shadow = Image.new("L", (side, side))
                blur = draw(ImageDraw.Draw(shadow), side)
                density = torch.from_numpy(np.array(shadow.filter(ImageFilter.GaussianBlur(blur))).T) / 255
                image = image + density * (1.2 - image)
        return {**data, "image": image}

    def _opacity(self, target: Tensor, side: int) -> Tensor:
        lungs = F.avg_pool2d(torch.maximum(target[1:3].sum(0), target[FIELDS][1:].sum(0))[None], 3, 1, 1)
        patches = clouds(self.R, self.R.randint(3, 12), side) + self.R.uniform(0, 0.6) * clouds(self.R, 48, side)
        density = (self.R.uniform(0.3, 1) * patches + self.R.uniform(-0.4, 0.6)).clamp(0, 1)
        return self.R.uniform(0.35, 0.85) * density * F.interpolate(lungs[None], side, mode="bilinear")[0]

    def _arm(self, draw: ImageDraw.ImageDraw, side: int) -> float:
        """Soft tissue with a bone in it, from a shoulder down along the chest or across it."""
        ends = np.array([[self.R.uniform(-0.1, 0.1), 0.1], [self.R.uniform(-0.1, 0.5), 1.1]])
        ends[:, 0] = np.abs(self.R.randint(2) - ends[:, 0])
        width, grey = side * self.R.uniform(0.12, 0.25), self.R.randint(25, 70)
        for share, fill in (1, grey), (0.3, grey + 35):
            draw.line((side * ends).ravel().tolist(), fill, round(share * width))
        return side / 128

    def _lines(self, draw: ImageDraw.ImageDraw, side: int) -> float:
        """Wires, catheters and tubes, each a cubic Bézier curve."""
        along = np.linspace(0, 1, 32)[:, None]
        basis = np.array([1, 3, 3, 1]) * along ** np.arange(4) * (1 - along) ** np.arange(3, -1, -1)
        for _ in range(self.R.randint(1, 7)):
            curve = (side * basis @ self.R.uniform(-0.2, 1.2, (4, 2))).ravel().tolist()
            width = max(1, round(side / 256 * self.R.choice([1, 1, 1, 2, 2, 4, 7])))
            grey = self.R.randint(40, 200 if width < 3 else 110)
            draw.line(curve, grey, width, "curve")
            if width > 3:  # a tube is hollow
                draw.line(curve, grey // 3, width - 2, "curve")
        return side / 512

    def _devices(self, draw: ImageDraw.ImageDraw, side: int) -> float:
        """Electrodes, pacemakers and burnt-in labels."""
        for _ in range(self.R.randint(1, 5)):
            size = self.R.uniform(0.6, 1, 2) * self.R.choice([0.03, 0.04, 0.06, 0.17])
            corner = self.R.uniform(0, 1 - size)
            shape = draw.ellipse if self.R.random() < 0.7 else draw.rectangle
            shape((side * np.concatenate([corner, corner + size])).tolist(), self.R.randint(100, 240))
        return side / 400


class RandExposured(Randomizable, Transform):
    """Vary an ``image`` of -1 to 1 as detectors and their processing do: shading, sharpness and noise."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, chance = data["image"], self.R
        side = image.shape[1]
        image = image + chance.uniform(0, 0.15) * clouds(chance, 3, side)
        if chance.random() < 0.4:  # below 0 it flattens large areas, as a bedside unit's processing does
            image = image + chance.uniform(-0.6, 0.2) * _blurred(image, chance.randint(6, 24))
        if chance.random() < 0.3:
            image = torch.lerp(image, _blurred(image, round(side * chance.uniform(0.3, 0.7))), chance.uniform(-1.5, 1))
        if chance.random() < 0.25:
            image = image + chance.uniform(0, 0.1) * torch.from_numpy(chance.normal(size=image.shape)).float()
        return {**data, "image": image}


def clouds(chance: np.random.RandomState, knots: int, side: int) -> Tensor:
    """Smooth noise of (1, side, side), with a standard deviation near 1."""
    coarse = torch.from_numpy(chance.normal(size=(1, 1, knots, knots))).float()
    return F.interpolate(F.interpolate(coarse, 64, mode="bicubic", align_corners=True), side, mode="bilinear")[0]


def _blurred(image: Tensor, pixels: int) -> Tensor:
    coarse = F.interpolate(image[None], pixels, mode="bilinear", antialias=True)
    return F.interpolate(coarse, image.shape[1:], mode="bicubic")[0]
