"""Finding, splitting and loading cases."""

from capsnet_monai.data.cache import CachedCases
from capsnet_monai.data.classes import require_classes
from capsnet_monai.data.inputs import find_scans
from capsnet_monai.data.labelled import find_labelled_cases, name_cases
from capsnet_monai.data.loaders import StepLoader
from capsnet_monai.data.parts import Part
from capsnet_monai.data.presets import label_values
from capsnet_monai.data.splits import split_by_subject, training_split

__all__ = [
    "CachedCases",
    "Part",
    "StepLoader",
    "find_labelled_cases",
    "find_scans",
    "label_values",
    "name_cases",
    "require_classes",
    "split_by_subject",
    "training_split",
]
