"""The operators' kernels for CPUs, which numba compiles."""
