"""The command from a cold start and in a batch, beside the import of MONAI.

A process inherits its parent's peak memory, so this module must stay light.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measuring import print_heading, print_row

FURTHER = {"whole-brain": 10, "brain": 10, "chest": 100}


def run_python(*arguments: object) -> tuple[float, float]:
    """Seconds and peak MiB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"python {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def print_commands(inputs: dict[str, Path], folder: Path) -> None:
    def median_of_three(*arguments: object) -> tuple[float, float]:
        runs = []
        for _ in range(3):
            shutil.rmtree(folder / "out", ignore_errors=True)
            runs.append(run_python(*arguments))
        return statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)

    print_heading("Run", "Seconds", "Times the import", "Peak (MiB)")
    unit, peak = median_of_three("-c", "import monai")
    print_row(['`python -c "import monai"`', f"{unit:.2f}", 1, f"{peak:.0f}"])
    for task, path in inputs.items():
        for copy in range(1 + FURTHER[task]):
            (folder / task / str(copy)).mkdir(parents=True)
            shutil.copy(path, folder / task / str(copy))
        command = "-m", "capsnet_monai", task, "--out", folder / "out"
        (one, peak), (many, batch_peak) = median_of_three(*command, path), median_of_three(*command, folder / task)
        further = (many - one) / FURTHER[task]
        print_row([f"`{task}`, from a cold start to the report", f"{one:.2f}", f"{one / unit:.2f}", f"{peak:.0f}"])
        print_row([f"Each of {FURTHER[task]} more", f"{further:.3f}", f"{further / unit:.3f}", f"{batch_peak:.0f}"])
