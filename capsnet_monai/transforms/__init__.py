"""Dictionary transforms that the bundles' configs chain together."""

from capsnet_monai.transforms.brain.alignment import AlignBraind
from capsnet_monai.transforms.brain.box_crop import RandBoxCropd
from capsnet_monai.transforms.brain.loading import LoadVolumed
from capsnet_monai.transforms.brain.measuring import CheckVolumesd, MeasureVolumesd
from capsnet_monai.transforms.brain.stripped_brain import NormalizeStrippedBraind
from capsnet_monai.transforms.brain.thick_slices import RandThickSlicesd
from capsnet_monai.transforms.chest.fitting import FitRadiographd
from capsnet_monai.transforms.chest.intensities import NormalizeRadiographd
from capsnet_monai.transforms.chest.loading import LoadRadiographd
from capsnet_monai.transforms.chest.measuring import CheckAreasd, MeasureAreasd
from capsnet_monai.transforms.chest.pieces import KeepLargestPiecesd
from capsnet_monai.transforms.chest.references import LoadChestLabelsd
from capsnet_monai.transforms.labels import LabelsToChannelsd, MapLabelsd, ScoresToLabelsd
from capsnet_monai.transforms.saving import SaveNiftiMaskd, SavePngMaskd
from capsnet_monai.transforms.scoring import ScoreAreasd, ScoreVolumesd

__all__ = [
    "AlignBraind",
    "CheckAreasd",
    "CheckVolumesd",
    "FitRadiographd",
    "KeepLargestPiecesd",
    "LabelsToChannelsd",
    "LoadChestLabelsd",
    "LoadRadiographd",
    "LoadVolumed",
    "MapLabelsd",
    "MeasureAreasd",
    "MeasureVolumesd",
    "NormalizeRadiographd",
    "NormalizeStrippedBraind",
    "RandBoxCropd",
    "RandThickSlicesd",
    "SaveNiftiMaskd",
    "SavePngMaskd",
    "ScoreAreasd",
    "ScoreVolumesd",
    "ScoresToLabelsd",
]
