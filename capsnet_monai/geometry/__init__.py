"""Voxel grids, resampling and connected components, for any anatomy."""
