"""Dictionary transforms that the bundles' configs chain together."""

from capsnet_monai.transforms.alignment import AlignBraind
from capsnet_monai.transforms.box_crop import RandBoxCropd
from capsnet_monai.transforms.labels import LabelsToChannelsd, MapLabelsd, ScoresToLabelsd
from capsnet_monai.transforms.loading import LoadVolumed
from capsnet_monai.transforms.measuring import CheckResultd, MeasureVolumesd
from capsnet_monai.transforms.saving import SaveMaskd
from capsnet_monai.transforms.scoring import ScoreStructuresd
from capsnet_monai.transforms.stripped_brain import NormalizeStrippedBraind
from capsnet_monai.transforms.thick_slices import RandThickSlicesd

__all__ = [
    "AlignBraind",
    "CheckResultd",
    "LabelsToChannelsd",
    "LoadVolumed",
    "MapLabelsd",
    "MeasureVolumesd",
    "NormalizeStrippedBraind",
    "RandBoxCropd",
    "RandThickSlicesd",
    "SaveMaskd",
    "ScoreStructuresd",
    "ScoresToLabelsd",
]
