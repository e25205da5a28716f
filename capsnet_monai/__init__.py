"""Capsule networks for medical image segmentation, as MONAI networks and bundles."""

# Nothing is imported here, so that `capsnet-monai --help` does not wait for torch.
__version__ = "0.1.0"
