"""Ignite handlers of the bundles' workflows."""

from capsnet_monai.handlers.data_checks import (
    BrainTrainingCheck,
    ChestTrainingCheck,
    ClassCheck,
    ColourNotice,
    CustomTrainingCheck,
    WholeBrainTrainingCheck,
)
from capsnet_monai.handlers.finder import FinderWriter
from capsnet_monai.handlers.metrics import MetricsWriter
from capsnet_monai.handlers.optimization import GradientClipper, MarginStepper, ScheduleStepper, StepLimit
from capsnet_monai.handlers.progress import TrainingLog
from capsnet_monai.handlers.results import ColourTableWriter, ResultsWriter
from capsnet_monai.handlers.resume import Resumer
from capsnet_monai.handlers.validation import BestModelKeeper
from capsnet_monai.handlers.weights import WeightsLoader

__all__ = [
    "BestModelKeeper",
    "BrainTrainingCheck",
    "ChestTrainingCheck",
    "ClassCheck",
    "ColourNotice",
    "ColourTableWriter",
    "CustomTrainingCheck",
    "FinderWriter",
    "GradientClipper",
    "MarginStepper",
    "MetricsWriter",
    "ResultsWriter",
    "Resumer",
    "ScheduleStepper",
    "StepLimit",
    "TrainingLog",
    "WeightsLoader",
    "WholeBrainTrainingCheck",
]
