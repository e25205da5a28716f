"""Load the label map of a radiograph."""

import math
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Transform
from torch.nn import functional as F

from capsnet_monai.errors import InputError
from capsnet_monai.readers.chest_labels import read_chest_labels


class LoadChestLabelsd(Transform):
    """Replace the path ``label`` by its label map, at the size of the radiograph that is loaded under ``image_key``.

    Args:
        file_values: each structure's value in the label files. Of SCR's masks only these structures are read, so a
            model without clavicles gets whole lungs.
    """

    def __init__(self, file_values: Mapping[str, int], image_key: str = "image") -> None:
        self.file_values, self.image_key = file_values, image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        path = Path(data["label"])
        labels = read_chest_labels(path, self.file_values)
        (width, height), size = labels.shape[1:], tuple(data[self.image_key].meta["spatial_shape"].tolist())
        if not math.isclose(width / height, size[0] / size[1], rel_tol=0.01):
            raise InputError(f"{path}: {width}×{height} pixels do not fit its image of {size[0]}×{size[1]}")
        resized = F.interpolate(labels.as_tensor()[None], size, mode="nearest-exact")[0]
        return {**data, "label": MetaTensor(resized).copy_meta_from(labels)}
