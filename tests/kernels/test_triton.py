"""The GPU kernels without a GPU. Triton reads its settings when it is imported, so each test has its own process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from capsnet_monai.networks import paths, use_triton
from tests.phantoms import command

ROOT = Path(__file__).parents[2]
TRITON = ROOT / ".venv-triton"
# What every GPU since sm_50 gives a program without being asked for more.
SHARED_BYTES = 48 * 1024

pytestmark = pytest.mark.slow
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux alone")


def python_with_triton(*arguments, **settings):
    assert (TRITON / "installed").exists(), "these tests need Triton: run make triton-env"
    environment = {**os.environ, "PYTHONPATH": str(TRITON), **settings}
    process = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, text=True, capture_output=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@on_linux
def test_the_kernels_pass_their_checks_in_the_interpreter():
    report = python_with_triton(
        "-m", "pytest", "-q", "tests/gpu/test_kernels.py", TRITON_INTERPRET="1", CAPSNET_MONAI_DEVICE="cpu"
    )
    assert "passed, 2 skipped" in report  # the two whole networks


@on_linux
@pytest.mark.parametrize("architecture", ["80", "90"])
def test_the_kernels_compile_and_the_papers_layers_fit_into_the_registers(architecture, tmp_path):
    layers = json.loads(
        python_with_triton("-m", "tests.kernels.building", architecture, TRITON_CACHE_DIR=str(tmp_path))
    )
    kernels = [kernel for both in layers.values() for kernel in both]
    assert [kernel["target"] for kernel in kernels] == [f"sm_{architecture}"] * 10
    assert [kernel["spilled_bytes"] for kernel in kernels] == [0] * 10
    assert max(kernel["shared_bytes"] for kernel in kernels) <= SHARED_BYTES


@on_linux
def test_the_kernels_are_off_unless_the_variable_asks_for_them():
    script = """
import importlib, os, torch
from capsnet_monai.networks import ConvCapsules, paths
for value in "", "0", "1":
    os.environ["CAPSNET_MONAI_TRITON"] = value
    importlib.reload(paths)
    print(paths.triton_applies(3, (2, 4), torch.ones(1)))
"""
    assert python_with_triton("-c", script, TRITON_INTERPRET="1").split() == ["False", "False", "True"]


def test_asking_for_the_kernels_without_triton_says_what_to_install(monkeypatch, scan, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ModuleNotFoundError, match="PyTorch's CUDA build"):
        use_triton()
    assert command("brain", scan, "--out", tmp_path / "out", "--triton") == 1
    assert "The GPU kernels need Triton" in capsys.readouterr().err
    assert not paths._triton_is_on
    assert not (tmp_path / "out").exists()
