"""What a weights file is for, as stored in model.json."""

from capsnet_monai.models.boxes import Box, aligned_shape
from capsnet_monai.models.brain import BrainModel
from capsnet_monai.models.building import build_network
from capsnet_monai.models.chest import ChestModel
from capsnet_monai.models.custom import CustomModel
from capsnet_monai.models.description import ModelDescription, describe_weights, find_description
from capsnet_monai.models.whole_brain import WholeBrainModel

__all__ = [
    "Box",
    "BrainModel",
    "ChestModel",
    "CustomModel",
    "ModelDescription",
    "WholeBrainModel",
    "aligned_shape",
    "build_network",
    "describe_weights",
    "find_description",
]
