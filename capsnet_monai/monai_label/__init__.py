"""The bundles as an app of MONAI Label."""
