import os
import shutil
import subprocess
import sys
from pathlib import Path

import capsnet_monai

KERNEL = """
from capsnet_monai.kernels.cpu.helper import answer
from capsnet_monai.kernels.cpu.lanes import compiled

@compiled
def kernel():
    return answer()
"""
HELPER = """
from capsnet_monai.kernels.cpu.lanes import inlined

@inlined
def answer():
    return {}
"""
CALL = "from capsnet_monai.kernels.cpu.probe import kernel; print(kernel(), bool(kernel.stats.cache_hits))"


def test_a_kernel_is_cached_until_a_file_that_it_imports_changes(tmp_path):
    package = Path(capsnet_monai.__file__).parent
    kernels = shutil.copytree(package, tmp_path / package.name) / "kernels/cpu"
    (kernels / "probe.py").write_text(KERNEL)

    def value_and_whether_cached(answer):
        (kernels / "helper.py").write_text(HELPER.format(answer))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", CALL], cwd=tmp_path, env=environment, text=True).strip()

    assert [value_and_whether_cached(answer) for answer in (1, 1, 2)] == ["1 False", "1 True", "2 False"]
