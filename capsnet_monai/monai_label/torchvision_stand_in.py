"""Run as a program, this lets MONAI Label start in an environment without torchvision.

Label imports two of its functions, and calls neither for a bundle. The torchvision that pip finds does not import
beside a CPU build of torch.
"""

import sysconfig
from importlib.util import find_spec
from pathlib import Path

UTILS = '''"""A stand-in from capsnet_monai, so that MONAI Label starts."""


def make_grid(*arguments, **options):
    raise NotImplementedError("this torchvision is a stand-in; install the real one")


save_image = make_grid
'''

if __name__ == "__main__" and find_spec("torchvision") is None:
    package = Path(sysconfig.get_path("purelib")) / "torchvision"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "utils.py").write_text(UTILS)
