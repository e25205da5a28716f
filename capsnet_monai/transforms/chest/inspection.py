"""Judge a radiograph, and how its structures lie, at the network's size."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy import ndimage
from scipy.spatial import ConvexHull

from capsnet_monai.models import ChestModel
from capsnet_monai.transforms.chest.measuring import cardiothoracic_ratio
from capsnet_monai.transforms.labels import ScoresToLabelsd
from capsnet_monai.transforms.quality import Sign, in_words, with_signs

NOT_UPRIGHT = "the image may not be an upright frontal chest"


class InspectRadiographd(Transform):
    """Note the signs of ``image`` and of its scores ``pred``, before they return to the input's size."""

    def __init__(self, model: ChestModel) -> None:
        self.labels, self.to_labels = model.labels, ScoresToLabelsd("pred", model)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        pixels, mask = (image[0].cpu().numpy() for image in (data["image"], self.to_labels(data)["pred"]))
        found = {name: inside for name, value in self.labels.items() if (inside := mask == value).any()}
        signs = _texture(pixels) | _symmetry(pixels)
        for name, inside in found.items():
            signs |= _outline(name, inside)
        if found.keys() >= {"left_lung", "right_lung", "heart"}:
            signs |= _layout(
                pixels, found["left_lung"], found["right_lung"], found["heart"], data["image"].meta["content_size"]
            )
        return with_signs(data, signs)


def _texture(pixels: np.ndarray) -> dict[str, Sign]:
    fine, coarse = (ndimage.gaussian_filter(pixels, sigma * len(pixels) / 128) for sigma in (1, 3))
    middle = (slice(len(pixels) // 6, -len(pixels) // 6),) * 2
    grain, edges = np.median(np.abs(pixels - fine)[middle]), np.median(np.abs(fine - coarse)[middle])
    return {
        "noise": Sign(grain, "the image is very noisy"),
        "sharpness": Sign(grain / max(edges, 1e-9), "the image is blurred"),
        "edges": Sign(edges, "the image is blurred"),
    }


def _symmetry(pixels: np.ndarray) -> dict[str, Sign]:
    return {}


def _outline(name: str, inside: np.ndarray) -> dict[str, Sign]:
    pieces = ndimage.label(inside)[0]
    inside = pieces == np.bincount(pieces[inside]).argmax()
    at_edge = inside.sum() - inside[1:-1, 1:-1].sum()
    near_edge = inside.sum() - inside[3:-3, 3:-3].sum()
    smooth = ndimage.gaussian_filter(inside.astype(float), len(inside) / 40) > 0.5
    corners = (np.argwhere(inside)[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
    words = in_words(name)
    return {
        f"edge_percent.{name}": Sign(100 * at_edge / len(inside), f"the {words} is cut off by the image's edge"),
        f"near.{name}": Sign(100 * near_edge / len(inside) / 3, ""),
        f"ragged_percent.{name}": Sign(
            100 * (smooth ^ inside).sum() / inside.sum(), f"the {words} has a ragged outline"
        ),
        f"solidity.{name}": Sign(inside.sum() / ConvexHull(corners).volume, f"the {words} has an unusual shape"),
    }


def _layout(pixels: np.ndarray, left: np.ndarray, right: np.ndarray, heart: np.ndarray, size) -> dict[str, Sign]:
    lungs = left | right
    places = [np.argwhere(inside) for inside in (left, right, heart, lungs)]
    (first, last) = np.percentile(places[3], [0.5, 99.5], 0)
    extent = (last - first).clip(1)
    heart_x, heart_y = (places[2].mean(0) - first) / extent
    apexes = [points[points[:, 1] <= np.percentile(points[:, 1], 15)].mean(0) for points in places[:2]]
    across = (apexes[0] - apexes[1]) * size
    down = (places[2].mean(0) - np.mean(apexes, 0)) * size
    return {
        "lung_contrast": Sign(
            np.median(pixels[heart]) - np.median(pixels[lungs]), "the lungs are not darker than the heart"
        ),
        "tilt_degrees": Sign(abs(np.degrees(np.arctan2(across[1], across[0]))), NOT_UPRIGHT),
        "lean": Sign(np.degrees(np.arctan2(down[0], down[1])), NOT_UPRIGHT),
        "heart_across": Sign(heart_x, NOT_UPRIGHT),
        "heart_down": Sign(heart_y, NOT_UPRIGHT),
        "lung_ratio": Sign(left.sum() / right.sum(), "the lungs differ much in size"),
        "heart_share": Sign(heart.sum() / lungs.sum(), ""),
        "aspect": Sign(extent[1] * size[1] / (extent[0] * size[0]), ""),
        "top": Sign(first[1] / len(pixels), ""),
        "bottom": Sign(1 - last[1] / len(pixels), ""),
        "side": Sign(min(first[0], len(pixels) - 1 - last[0]) / len(pixels), ""),
        "heart_bottom": Sign(1 - places[2][:, 1].max() / len(pixels), ""),
    }
