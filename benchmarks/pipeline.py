"""Each stage of the pipeline, and training's wait for data."""

import contextlib
import json
import logging
import os
import time
from collections import Counter
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import torch
from ignite.engine import Events
from PIL import Image
from torch.nn import functional as F

from benchmarks.measuring import in_fresh_process, peak_mib, print_heading, print_row
from capsnet_monai.models.weights import load_weights
from capsnet_monai.readers.formats import RADIOGRAPHS
from capsnet_monai.runs.engine import with_scores
from capsnet_monai.runs.workflows import load_workflow, run_workflow
from capsnet_monai.tasks import find_task

TRAINING_STEPS = 60
RECIPES = {
    "`brain`": ("brain", []),
    "`brain` with its small U-Net": ("brain", ["small_unet"]),
    "`chest`": ("chest", []),
}


def time_stages(task: str, path: Path, out: Path) -> tuple[dict[str, float], float]:
    """One stage after the other, as the best of two passes, and the peak in MiB."""
    logging.disable(logging.WARNING)
    part = load_workflow(task, "inference", {"output_dir": out, "device": "cpu"}).parser.get_parsed_content
    load_weights(part("network"), Path(part("weights")))
    before, after = (
        [(f"`{type(step).__name__}`", step) for step in part(name).transforms]
        for name in ("preprocessing", "postprocessing")
    )
    network = "The network", partial(with_scores, network=part("network"), inferer=part("inferer"), device="cpu")
    pictures = "The report's pictures", part("view").pictures
    passes = []
    for _ in range(2):
        case, seconds = {"image": path}, Counter()
        for name, step in [*before, network, *after, pictures]:
            start = time.perf_counter()
            case = step(case)
            seconds[name] += time.perf_counter() - start
        passes.append(seconds)
    return {name: min(seconds[name] for seconds in passes) for name in passes[0]}, peak_mib()


def write_tenfold(task: str, path: Path, folder: Path) -> Path:
    """The same anatomy in ten times the voxels, in the same format."""
    target = folder / f"tenfold_{path.name}"
    if find_task(task).formats is RADIOGRAPHS:
        with Image.open(path) as picture:
            picture.resize([round(side * 10**0.5) for side in picture.size]).save(target)
        return target
    image = nibabel.load(path)
    shape = [round(side * 10 ** (1 / 3)) for side in image.shape]
    voxels = F.interpolate(torch.from_numpy(image.get_fdata(dtype=np.float32))[None, None], shape, mode="trilinear")
    affine = nibabel.affines.rescale_affine(
        image.affine, image.shape, np.divide(image.shape, shape) * image.header.get_zooms(), shape
    )
    nibabel.save(type(image)(voxels[0, 0].numpy().astype(image.get_data_dtype()), affine), target)
    return target


def print_stages(inputs: dict[str, Path], folder: Path) -> None:
    for task, path in inputs.items():
        sources = path, in_fresh_process(write_tenfold, task, path, folder)
        (usual, peak), (large, large_peak) = (in_fresh_process(time_stages, task, one, folder) for one in sources)
        print_heading(f"Stage of `{task}`", "ms", "ms at ten times the size")
        for name in usual:
            print_row([name, f"{1000 * usual[name]:.0f}", f"{1000 * large[name]:.0f}"])
        print_row(["All", *(f"{1000 * sum(stages.values()):.0f}" for stages in (usual, large))])
        print_row(["Peak (MiB)", f"{peak:.0f}", f"{large_peak:.0f}"])


def time_training(task: str, overlays: list[str], path: Path, folder: Path) -> tuple[float, float]:
    """The mean seconds of a step of the shipped recipe, and of its wait for a batch. The label is the model's own."""
    logging.disable(logging.WARNING)
    stamps = {Events.GET_BATCH_STARTED: [], Events.GET_BATCH_COMPLETED: []}
    with open(os.devnull, "w") as silence, contextlib.redirect_stdout(silence), contextlib.redirect_stderr(silence):
        run_workflow(load_workflow(task, "inference", {"dataset_dir": path, "output_dir": folder}))
        case = {"image": str(path.absolute()), "label": str(next(folder.glob("*_seg.*")))}
        (folder / "list.json").write_text(json.dumps({"training": [case]}))
        settings = {"dataset_dir": folder / "list.json", "output_dir": folder, "max_steps": 10 + TRAINING_STEPS + 1}
        workflow = load_workflow(task, "train", settings, overlays)
        workflow.initialize()
        for event, times in stamps.items():
            workflow.trainer.add_event_handler(event, lambda _, times: times.append(time.perf_counter()), times)
        workflow.run()
    asked, given = (np.array(times[10:]) for times in stamps.values())
    return np.diff(asked).mean(), (given - asked).mean()


def print_training(inputs: dict[str, Path], folder: Path) -> None:
    print_heading("Shipped recipe", "Step (ms)", "Waiting for data")
    recipes = {name: recipe for name, recipe in RECIPES.items() if recipe[0] in inputs}
    rounds = [  # the recipes take turns, so that a slow spell of the machine meets them all
        [
            in_fresh_process(time_training, task, overlays, inputs[task], folder / f"training {name} {index}")
            for name, (task, overlays) in recipes.items()
        ]
        for index in range(3)
    ]
    for name, (step, wait) in zip(recipes, np.median(rounds, 0), strict=True):
        print_row([name, f"{1000 * step:.0f}", f"{wait / step:.1%}"])
