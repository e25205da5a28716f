"""The raw images of JSRT."""

from pathlib import Path

import numpy as np

from capsnet_monai.readers.checks import Refusal
from capsnet_monai.readers.content import Radiograph

SIDE = 2048
PIXEL_MM = 0.175
DARKEST = 4095


def read_jsrt(path: Path) -> Radiograph:
    if (size := path.stat().st_size) != 2 * SIDE**2:
        raise Refusal(f"a JSRT image has {2 * SIDE**2} bytes, but this has {size}")
    words = np.fromfile(path, ">u2").reshape(SIDE, SIDE)
    if np.mean(words > DARKEST) > 0.1:
        raise Refusal("a JSRT image holds 12 bits in big-endian words; these bytes may have been swapped")
    return Radiograph(DARKEST - words.clip(0, DARKEST), PIXEL_MM)
