"""Build the Triton kernels for a GPU that need not be there, and print what ptxas made of each, as JSON."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from capsnet_monai.kernels.triton import dual_routing, dynamic_routing
from capsnet_monai.kernels.triton.launching import WARPS


def vector_launches(children, parents, size, voxels, iterations, detach_coupling, dtype, channels_last=False):
    votes, bias = torch.empty(1, children, parents, size, voxels, dtype=dtype), torch.empty(parents, size)
    votes = votes.movedim(4, 2).contiguous().movedim(2, 4) if channels_last else votes
    forward, out = dynamic_routing.forward(votes, bias, iterations)
    return forward, dynamic_routing.backward(torch.empty_like(votes), out, votes, bias, iterations, detach_coupling)[0]


def matrix_launches(children, parents, pose, appearance, voxels, iterations, regroup, dtype):
    planes = torch.empty(1, pose[0] * pose[1] + appearance[0] * appearance[1], children, parents, voxels, dtype=dtype)
    matrices = (torch.empty(children, parents, columns, columns) for _, columns in (pose, appearance))
    inputs = planes, *matrices, torch.empty(pose[1], voxels), torch.empty(children, parents)
    forward, out = dual_routing.forward(inputs, pose[0], iterations, regroup)
    return forward, dual_routing.backward(out, inputs, pose[0], iterations, regroup)[0]


LAYERS = {
    "CapsNet3D's widest": vector_launches(16, 8, 32, 4096, 3, False, torch.float32),
    "detached, channels last": vector_launches(4, 4, 48, 780, 3, True, torch.bfloat16, channels_last=True),
    "one of everything": vector_launches(1, 1, 1, 1, 1, False, torch.float16),
    "Matwo's widest": matrix_launches(13, 7, (4, 4), (5, 5), 1024, 3, True, torch.float32),
    "small matrices": matrix_launches(1, 1, (2, 3), (1, 5), 1, 1, False, torch.bfloat16),
}


def build(launch, target):
    """With the constants and alignments that Triton takes from the arguments when it launches a kernel."""
    kernel, backend, options = launch.kernel, make_backend(target), {"num_warps": WARPS}
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound = bind(*launch.tensors, **launch.settings, **options)
    _, signature, constants, attributes = kernel._pack_args(backend, options, *bound)
    return triton.compile(ASTSource(kernel, signature, constants, attributes), target, options)


def resources(built):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(built.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path], text=True)
    return {
        "target": re.search(r"\.target (sm_\d+)", built.asm["ptx"])[1],
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": built.metadata.shared,
    }


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    print(json.dumps({name: [resources(build(one, target)) for one in both] for name, both in LAYERS.items()}))
