"""Start the command's process quickly."""

import gc
import importlib
import os
import sys


def import_libraries() -> None:
    """Import PyTorch and MONAI. In a program that has them already, nothing is changed."""
    if "torch" in sys.modules:
        return
    # On Linux, PyTorch then asks for huge pages, and spends far less time on the first touch of each large tensor.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # The imports make a million objects that live to the end, which the collector would search again and again.
    gc.disable()
    try:
        importlib.import_module("monai")
    finally:
        gc.freeze()
        gc.enable()
