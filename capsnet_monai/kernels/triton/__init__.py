"""The Triton kernels. Only the operators in ``kernels.gpu_routing`` import them, when they first run."""
