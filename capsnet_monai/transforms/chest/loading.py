"""Read radiographs: PNG, JPEG, and the raw images of JSRT."""

import warnings
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from PIL import Image, ImageOps, UnidentifiedImageError

from capsnet_monai.errors import InputError, one_line
from capsnet_monai.formats import RADIOGRAPHS, require_file

MAX_SIDE = 16384
MAX_PIXELS = 8192**2
JSRT_SIDE = 2048
JSRT_PIXEL_MM = 0.175
JSRT_DARKEST = 4095


class LoadRadiographd(MapTransform):
    """Replace each path by its radiograph as a viewer shows it, with bones bright.

    It is a float32 ``MetaTensor`` of shape (1, width, height), which is MONAI's order. ``meta["pixel_mm"]`` is the
    pixel's side, or 0 if it is not known. A picture's dots per inch describe a print, and are not used.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            case[key] = read_radiograph(Path(case[key]))
        return case


def read_radiograph(path: Path) -> MetaTensor:
    require_file(path, RADIOGRAPHS)
    if path.suffix.lower() == ".img":
        return as_meta_tensor(_read_jsrt(path), path, JSRT_PIXEL_MM)
    return as_meta_tensor(np.asarray(read_picture(path, ("PNG", "JPEG")).convert("F")), path)


def read_picture(path: Path, formats: tuple[str, ...]) -> Image.Image:
    """The decoded picture, turned as its EXIF tag says. Its content must be in one of pillow's ``formats``."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=formats) as picture:
            if max(picture.size) > MAX_SIDE or picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if picture.format == "PNG" and (frames := getattr(picture, "n_frames", 1)) > 1:
                raise InputError(f"{path}: expected one picture, got {frames} frames")
            return ImageOps.exif_transpose(picture)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: larger than the limit of {MAX_SIDE} pixels a side and 8192² in all") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: its content is not {' or '.join(formats)}, or it is damaged") from None
    except Exception as error:  # each of pillow's decoders has its own kinds
        raise InputError(f"{path}: cannot be read; it may be truncated or damaged ({one_line(error)})") from None


def as_meta_tensor(rows: np.ndarray, path: Path, pixel_mm: float = 0) -> MetaTensor:
    pixels = torch.from_numpy(np.array(rows.T, np.float32, order="C"))
    meta = {"filename_or_obj": str(path), "spatial_shape": np.array(pixels.shape), "pixel_mm": pixel_mm}
    return MetaTensor(pixels[None], meta=meta)


def _read_jsrt(path: Path) -> np.ndarray:
    if (size := path.stat().st_size) != 2 * JSRT_SIDE**2:
        raise InputError(f"{path}: a JSRT image has {2 * JSRT_SIDE**2} bytes, but this has {size}")
    words = np.fromfile(path, ">u2").reshape(JSRT_SIDE, JSRT_SIDE)
    if np.mean(words > JSRT_DARKEST) > 0.1:
        raise InputError(f"{path}: a JSRT image holds 12 bits in big-endian words; these bytes may have been swapped")
    return np.asarray(JSRT_DARKEST - words.clip(0, JSRT_DARKEST))
