"""Plan a model for a data set: survey its cases, and choose the grid, the patch and the network."""

from capsnet_monai.planning.budget import batch_size_for
from capsnet_monai.planning.plan import plan_model
from capsnet_monai.planning.wording import plan_in_words

__all__ = ["batch_size_for", "plan_in_words", "plan_model"]
