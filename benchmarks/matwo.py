"""Time and peak memory of MatwoCapsNet on one 128×128 image, fused and plain. Run it on an idle Linux machine."""

import multiprocessing
import resource
import timeit
from concurrent.futures import ProcessPoolExecutor

import torch

from capsnet_monai.networks import MatwoCapsNet


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(fused: bool) -> tuple[float, float, float]:
    """The best of four runs each, and the memory that they add to the process."""
    network, image, before = MatwoCapsNet(fused=fused), torch.randn(1, 1, 128, 128), peak_mib()
    with torch.no_grad():
        inference = min(timeit.repeat(lambda: network(image), number=1, repeat=4))
    training = min(timeit.repeat(lambda: network(image).mean().backward(), number=1, repeat=4))
    return inference, training, peak_mib() - before


if __name__ == "__main__":
    for name, fused in (("fused", True), ("plain", False)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            inference, training, memory = fresh_process.submit(measure, fused).result()
        print(f"{name}: inference {inference:.2f} s, training step {training:.2f} s, memory {memory:.0f} MiB")
