"""Training samples from the model's boxes."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.transforms import MapTransform, Randomizable

from capsnet_monai.models import BrainModel
from capsnet_monai.transforms.labels import to_channels


class RandBoxCropd(Randomizable, MapTransform):
    """Cut one of the model's boxes from an aligned case, as the inferer does, with the network's target for it.

    The label map becomes one channel for each label of that box. All else is background, such as the thalamus of
    the other side.

    Args:
        margin: further room around the box in mm, for a later rotation or deformation to draw from.
    """

    def __init__(
        self, model: BrainModel, image_key: str = "image", label_key: str = "label", margin: float = 0
    ) -> None:
        MapTransform.__init__(self, (image_key, label_key))
        self.model, self.margin = model, margin

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        box = self.model.boxes[self.R.randint(len(self.model.boxes))]
        image, labels = (box.cut(data[key], self.model.spacing, self.margin) for key in self.keys)
        target = to_channels(labels, (self.model.labels[name] for name in box.labels)).float()
        return {**data, self.keys[0]: image, self.keys[1]: target}
