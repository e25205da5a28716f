"""Choose how a layer is computed: by a fused kernel or plainly, and in which precision."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from capsnet_monai.networks.checks import Sides


def kernel_applies(children: Tensor, *parameters: Tensor) -> bool:
    """The kernels compute in float32 on the CPU, also under autocast. A script must not reach this call."""
    if torch.jit.is_tracing() or torch.compiler.is_exporting() or not children.numel():
        return False
    kinds = (torch.float32, torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else (torch.float32,)
    tensors = children, *parameters
    if not all(tensor.is_cpu and tensor.dtype in kinds for tensor in tensors):
        return False
    # They have no rules for torch.func, and no forward-mode derivative, which PyTorch would take for one of zero.
    return torch.compiler.is_compiling() or not (
        torch._C._are_functorch_transforms_active() or any(unpack_dual(x).tangent is not None for x in tensors)
    )


def has_hooks(module: nn.Module) -> bool:
    """A kernel reads a module's weights without calling it, so it would miss a hook, such as pruning's."""
    hooks = module._forward_pre_hooks, module._forward_hooks, module._backward_pre_hooks, module._backward_hooks
    return any(map(len, hooks))


@torch.compiler.assume_constant_result
def has_native_bfloat16() -> bool:
    """Elsewhere it is emulated, which is slower than float32."""
    from capsnet_monai.kernels.cpu.width import HAS_BFLOAT16

    return HAS_BFLOAT16


def kernel_takes_bfloat16() -> bool:
    wanted = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return wanted and has_native_bfloat16()


def convolve_safely(convolution: Callable[[Tensor], Tensor], planes: Tensor, kernel_size: Sides) -> Tensor:
    """Leave autocast if a side is shorter than the kernel: some CPUs then get the weights' bfloat16 gradient wrong."""
    longest = kernel_size if isinstance(kernel_size, int) else max(kernel_size)
    if planes.is_cpu and torch.is_autocast_enabled("cpu") and min(planes.shape[2:]) < longest:
        with torch.autocast("cpu", enabled=False):
            return convolution(planes if planes.dtype == torch.float64 else planes.float())
    return convolution(planes)
