"""Load radiographs of any format."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from monai.transforms import MapTransform

from capsnet_monai.readers.content import Radiograph
from capsnet_monai.readers.memory import NAME
from capsnet_monai.readers.tensors import radiograph_tensor, read_radiograph


class LoadRadiographd(MapTransform):
    """Replace each path by its radiograph as a viewer shows it, with bones bright.

    It is a float32 ``MetaTensor`` of shape (1, width, height), which is MONAI's order. ``meta["pixel_mm"]`` is the
    pixel's side, or 0 if it is not known. Doubts about the header go to the list ``meta["warnings"]``. A
    ``Radiograph`` may stand in for a path.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            given = case[key]
            in_memory = isinstance(given, Radiograph)
            case[key] = radiograph_tensor(given, NAME) if in_memory else read_radiograph(Path(given))
        return case
