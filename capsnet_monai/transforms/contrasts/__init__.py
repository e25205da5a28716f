"""Transforms for brains in T2, FLAIR and PD."""
