"""Ignite handlers of the bundles' workflows."""

from capsnet_monai.handlers.metrics import MetricsWriter
from capsnet_monai.handlers.optimization import GradientClipper, ScheduleStepper, StepLimit
from capsnet_monai.handlers.preflight import ClassCheck, TrainingCheck, WeightsLoader
from capsnet_monai.handlers.progress import TrainingLog
from capsnet_monai.handlers.results import ResultsWriter
from capsnet_monai.handlers.resume import Resumer
from capsnet_monai.handlers.validation import BestModelKeeper

__all__ = [
    "BestModelKeeper",
    "ClassCheck",
    "GradientClipper",
    "MetricsWriter",
    "ResultsWriter",
    "Resumer",
    "ScheduleStepper",
    "StepLimit",
    "TrainingCheck",
    "TrainingLog",
    "WeightsLoader",
]
