"""A small study: inputs, weights and an output folder, with the commands that a researcher gives."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import torch

from tests.phantoms import command, phantom, read_rows, save
from tests.radiographs import radiograph, save_picture


@dataclass
class Study:
    """Inputs below ``root``, and an output folder."""

    task: str
    root: Path
    weights: Path

    @property
    def out(self):
        return self.root / "out"

    def add(self, name, seed):
        path = self.root / name
        return (
            save(phantom(seed)[0], path)
            if path.name.endswith((".gz", ".mgz"))
            else save_picture(radiograph(seed)[0], path)
        )

    def run(self, *inputs, flags=()):
        paths = [self.root / name for name in inputs or ["in"]]
        return command(self.task, *paths, "--out", self.out, "--weights", self.weights, *flags)

    def collect(self):
        return command("collect", self.out)

    def rows(self):
        return read_rows(self.out / "measurements.csv")

    def column(self, name):
        return [row[name] for row in self.rows()]

    def masks(self):
        return {
            path.relative_to(self.out).as_posix(): path.read_bytes() for path in sorted(self.out.rglob("*seg.[pn]*"))
        }

    def change_weights(self):
        generator = torch.Generator().manual_seed(0)
        weights = torch.load(self.weights)
        noisy = {
            key: value * (1 + 0.03 * torch.randn(value.shape, generator=generator)) for key, value in weights.items()
        }
        torch.save(noisy, self.weights)


def new_study(task, weights, root):
    return Study(task, root, shutil.copytree(weights.parent, root / "weights") / "model.pt")


def three_films(weights, root):
    study = new_study("chest", weights, root)
    for seed, name in enumerate("abc"):
        study.add(f"in/{name}.png", seed)
    return study
