"""Where the installed bundles are."""

from pathlib import Path

BUNDLES = {"brain": "brain_mri_capsnet", "chest": "chest_xray_matwo"}


def bundle_root(task: str) -> Path:
    """The task's bundle: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return (package if (package / "bundles").is_dir() else package.parent) / "bundles" / BUNDLES[task]
