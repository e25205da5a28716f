"""Time and peak memory of the command on the largest allowed input. Run it on idle Linux with 20 GiB of memory."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import run_python
from benchmarks.measuring import in_fresh_process, print_heading, print_row

COUNTS = 1, 4


def write_largest_head(source: Path, target: Path) -> None:
    import nibabel
    import numpy as np
    import torch

    from capsnet_monai.readers.checks import MAX_VOXELS

    image, shape = nibabel.load(source), [round(MAX_VOXELS ** (1 / 3))] * 3
    voxels = torch.from_numpy(image.get_fdata(dtype=np.float32).T)[None, None]
    enlarged = torch.nn.functional.interpolate(voxels, shape, mode="trilinear")[0, 0].short().numpy().T
    sides = np.divide(image.shape, shape) * image.header.get_zooms()
    nibabel.save(
        nibabel.Nifti1Image(enlarged, nibabel.affines.rescale_affine(image.affine, image.shape, sides, shape)), target
    )


def write_largest_radiograph(source: Path, target: Path) -> None:
    from PIL import Image

    from capsnet_monai.readers.checks import MAX_PIXELS

    with Image.open(source) as picture:
        picture.resize([round(MAX_PIXELS**0.5)] * 2).save(target)


def measure(task: str, largest: Path, count: int) -> str:
    with TemporaryDirectory(dir=largest.parent) as name:
        for copy in range(count):
            os.link(largest, Path(name, f"{copy}{largest.suffix}"))
        seconds, peak = run_python("-m", "capsnet_monai", task, name, "--out", Path(name, "out"))
    return f"{peak / 1024:.1f} GiB, {seconds:.0f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brain", metavar="FILE", type=Path, help="a head in NIfTI or MGZ, to be enlarged")
    parser.add_argument("--chest", metavar="FILE", type=Path, help="a radiograph in PNG, to be enlarged")
    options = parser.parse_args()
    kinds = (
        (options.brain, write_largest_head, "head.nii", ["whole-brain", "brain"]),
        (options.chest, write_largest_radiograph, "radiograph.png", ["chest"]),
    )
    print_heading("Task", *(f"{count} in a run" for count in COUNTS))
    with TemporaryDirectory() as folder:
        for source, write, name, tasks in kinds:
            if source:
                in_fresh_process(write, source, Path(folder, name))
                for task in tasks:
                    print_row([f"`{task}`", *(measure(task, Path(folder, name), count) for count in COUNTS)])
