"""Time and peak memory of every network, fused and plain, on an image of the usual size and of ten times that."""

import os

import torch

from benchmarks.measuring import best_seconds, in_fresh_process, peak_mib, print_heading, print_row
from capsnet_monai.inferers import WholeInferer
from capsnet_monai.models import build_network
from capsnet_monai.networks import use_triton
from capsnet_monai.runs.workflows import load_workflow

# The task, the overlays on its train.json, the usual size, and the paths that the network has.
PLAIN, BOTH, ALL = ["Plain"], ["Fused", "Plain"], ["Fused", "Fused, bfloat16", "Plain"]
NETWORKS = {
    "`CapsNet3D()`": ("brain", ["paper"], (64, 64, 64), ALL),
    "Its paper's U-Net": ("brain", ["paper", "paper_unet"], (64, 64, 64), PLAIN),
    "Shipped brain capsules": ("brain", [], (64, 72, 72), ALL),
    "Their small U-Net": ("brain", ["small_unet"], (64, 72, 72), PLAIN),
    "Shipped whole-brain network": ("whole-brain", [], (64, 64, 64), BOTH),
    "`MatwoCapsNet()`": ("chest", ["paper"], (128, 128), BOTH),
    "MatVec, dual routing": ("chest", ["paper", "matvec_dual"], (128, 128), BOTH),
    "MatVec, dynamic routing": ("chest", ["paper", "matvec_dynamic"], (128, 128), PLAIN),
    "SegCaps, binary": ("chest", ["paper", "segcaps_binary"], (128, 128), BOTH),
    "SegCaps, six classes": ("chest", ["paper", "segcaps_softmax"], (128, 128), BOTH),
    "Their paper's U-Net": ("chest", ["paper", "paper_unet"], (128, 128), PLAIN),
    "Shipped chest capsules": ("chest", ["student"], (256, 256), BOTH),
}
TENFOLD = {2: (2.5, 4), 3: (2.5, 2, 2)}
MEMORY_MIB = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**20


def build(name: str, fused: bool) -> torch.nn.Module:
    task, overlays, *_ = NETWORKS[name]
    network = build_network(load_workflow(task, "train", {}, overlays).parser.get_parsed_content("model"))
    for layer in network.modules():
        layer.fused = fused
    return network


def measure(name: str, path: str, device: str, bfloat16: bool, tenfold: bool) -> tuple[float, float, float]:
    """Seconds for inference and for a forward and backward pass, and the peak in MiB of the process or the GPU."""
    size, network = NETWORKS[name][2], build(name, path not in ("Plain", "Compiled")).to(device)
    channels, on_gpu = getattr(network, "in_channels", 1), torch.device(device).type == "cuda"
    inferer = WholeInferer(bfloat16 or path.endswith("bfloat16"), compile=path == "Compiled")
    use_triton(path == "Triton")

    def step(image: torch.Tensor, training: bool) -> None:
        with torch.set_grad_enabled(training):
            loss = inferer(image, network.train(training)).mean()
        if training:
            loss.backward()
        if on_gpu:
            torch.cuda.synchronize(device)

    factors = TENFOLD[len(size)] if tenfold else [1] * len(size)
    sides = [int(side * factor) for side, factor in zip(size, factors, strict=True)]
    for training in False, True:  # this loads or compiles the kernels
        step(torch.randn(1, channels, *([32] * len(size) if tenfold else sides), device=device), training)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    image, repeats = torch.randn(1, channels, *sides, device=device), 1 if tenfold and not on_gpu else 5
    inference, training = (best_seconds(lambda mode=mode: step(image, mode), repeats) for mode in (False, True))
    return inference, training, torch.cuda.max_memory_allocated(device) / 2**20 if on_gpu else peak_mib()


def print_networks(device: str, bfloat16: bool, tenfold: bool) -> None:
    print_heading(
        "Network", "Path", "Inference (s)", "Training step (s)", "Peak (MiB)", "The three at ten times the size"
    )
    for name, (*_, paths) in NETWORKS.items():
        for path in paths if device == "cpu" else PLAIN:
            settings = name, path, device, bfloat16
            usual, growth = in_fresh_process(measure, *settings, False), ""
            if tenfold and device == "cpu" and 10 * usual[2] > MEMORY_MIB:
                growth = "Needs too much memory"
            elif tenfold:
                large = in_fresh_process(measure, *settings, True)
                growth = ", ".join(f"×{more / less:.1f}" for more, less in zip(large, usual, strict=True))
            print_row([name, path, f"{usual[0]:.3f}", f"{usual[1]:.3f}", f"{usual[2]:.0f}", growth])
