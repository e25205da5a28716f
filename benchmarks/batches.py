"""Time and peak memory of the command on N inputs, on ten copies of each, and on a rerun. Run it on idle Linux."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def measure(title: str, task: str, inputs: Path, out: Path) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "capsnet_monai", task, inputs, "--out", out]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("The command failed.")
    print(f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["brain", "chest"])
    parser.add_argument("folder", type=Path, help="with one file for each scan, and nothing else")
    parser.add_argument("-n", type=int, default=5, help="how many of its files to take (default: 5)")
    options = parser.parse_args()
    scans = sorted(path for path in options.folder.iterdir() if path.is_file())[: options.n]
    with TemporaryDirectory() as name:
        inputs, out = Path(name, "in"), Path(name, "out")
        for copy in range(10):
            (inputs / str(copy)).mkdir(parents=True)
            for scan in scans:
                shutil.copy(scan, inputs / str(copy))
        measure("warming up", options.task, inputs / "0" / scans[0].name, out / "warm")
        measure(f"{len(scans)} inputs", options.task, inputs / "0", out / "few")
        measure(f"{10 * len(scans)} inputs", options.task, inputs, out / "many")
        measure(f"{10 * len(scans)} inputs again", options.task, inputs, out / "many")
