"""Fused CPU kernels. Each has a plain PyTorch definition in ``networks``, which the tests hold it against."""
