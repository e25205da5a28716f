"""Fused kernels, for the CPU in numba and for GPUs in Triton.

Each has a plain PyTorch definition in ``networks``, which the tests hold it against.
"""
