"""These checks need a CUDA GPU. CAPSNET_MONAI_DEVICE=cpu rehearses them without one."""

import os

import pytest
import torch

from capsnet_monai.networks import use_triton


@pytest.fixture
def device():
    name = os.environ.get("CAPSNET_MONAI_DEVICE", "cuda")
    if name != "cpu" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")
    use_triton(False)
    # By default, cuDNN rounds the factors of a float32 convolution to ten bits.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield name
    use_triton(False)
