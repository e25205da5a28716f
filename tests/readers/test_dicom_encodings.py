"""One picture in many legal encodings, read back under this pydicom and under MONAI Label's."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pydicom import uid

from tests.dicoms import gzip_in_place, item, write_dicom

LABEL_PYTHON = Path(__file__).parents[2] / ".venv-label/bin/python"
# Every grey occurs, so that scaling to the range of 0 to 255 gives the picture itself.
PICTURE = np.random.default_rng(0).permutation(np.arange(6 * 16 * 24) % 256).reshape(6, 16, 24)
PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
WHOLE_CELLS = [*PLAIN, uid.ExplicitVRBigEndian, uid.RLELossless]
BY_GDCM = [uid.JPEGLosslessSV1, uid.JPEG2000Lossless]
TEXTS = [
    (None, "T1"),
    ("", "T1"),
    ("ISO_IR 100", "Schädel"),
    ("ISO_IR 192", "głowa"),
    ("GB18030", "头部"),
    (["", "ISO 2022 IR 87"], "頭部"),
    (["", "ISO 2022 IR 149"], "머리"),
]
READ = """
import sys, pathlib, numpy, pydicom
from capsnet_monai.readers.choice import load_radiograph, load_volume
for path in pathlib.Path(sys.argv[1]).glob("*.in"):
    values = load_volume(path).voxels.T if path.is_dir() else load_radiograph(path).rows
    numpy.save(path.with_suffix(f".{pydicom.__version__[0]}.npy"), values)
"""


def pick(random, options):
    return options[random.integers(len(options))]


def table(random, entries, first, order):
    """With entries of 8 bits, packed or not, or of more."""
    bits, kind = pick(random, [(8, "u1"), (8, "u2"), (12, "u2"), (16, "u2")])
    words = np.frombuffer((entries << bits - 8).astype(f"<{kind}").tobytes(), "<u2")
    table = item()
    table.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    as_numbers = len(words) < 2**15 and random.random() < 0.5
    table.add_new("LUTData", *(("US", words.tolist()) if as_numbers else ("OW", words.astype(f"{order}u2").tobytes())))
    return [table]


def encode(random, greys, tables):
    """The pixels and the attributes of one random encoding."""
    syntax = pick(random, [*WHOLE_CELLS, uid.JPEGLSLossless, *BY_GDCM])
    size, signed = pick(random, [8, 16, 16, *[32] * (syntax in PLAIN)]), random.random() < 0.5
    size = 16 if signed and syntax in BY_GDCM else size  # ITK writes no signed bytes
    bits, order = int(random.integers(8, min(size, 16) + 1)), "<" if syntax.is_little_endian else ">"
    lowest, step = -(2 ** (bits - 1)) * signed, 2 ** (bits - 8)
    sets, text = pick(random, TEXTS)
    attributes = {"syntax": syntax, "SpecificCharacterSet": sets, "SeriesDescription": text}
    if random.random() < 0.3:
        greys, attributes["PhotometricInterpretation"] = 255 - greys, "MONOCHROME1"
    if keyword := pick(random, [None, *tables]):
        shuffle = random.permutation(256)
        greys, attributes[keyword] = np.argsort(shuffle)[greys], table(random, shuffle.repeat(step), lowest, order)
    else:
        attributes |= {"RescaleSlope": pick(random, [1, 0.5, 3]), "RescaleIntercept": pick(random, [0, -1024, 7])}
    cells, low = lowest + step * greys, 0
    if syntax in WHOLE_CELLS:  # the unused bits hold anything, and in old files some lie below the others
        low = int(random.integers(size - bits + 1)) * (random.random() < 0.3)
        used = 2**bits - 1 << low
        cells = cells << low & used | random.integers(2**size, size=greys.shape) & ~used
    attributes |= {"BitsStored": bits, "HighBit": low + bits - 1}
    return cells.astype(f"{order}{'ui'[signed]}{size // 8}"), attributes


def in_colour(random, greys):
    """The same as a palette, or as three equal channels."""
    syntax = pick(random, [*PLAIN, uid.RLELossless, uid.JPEG2000Lossless])
    if random.random() < 0.5:
        attributes = {"SamplesPerPixel": 3, "PlanarConfiguration": 0, "PhotometricInterpretation": "RGB"}
        return np.dstack([greys] * 3).astype(np.uint8), {"syntax": syntax, **attributes}
    shuffle, step, bits = random.permutation(256), pick(random, [1, 16]), pick(random, [8, 16])
    entries = (shuffle.repeat(step) << bits - 8).astype(f"<u{bits // 8}")
    attributes = {"syntax": syntax, "PhotometricInterpretation": "PALETTE COLOR"}
    for colour in "Red", "Green", "Blue":
        attributes[f"{colour}PaletteColorLookupTableDescriptor"] = [len(entries), 0, bits]
        attributes[f"{colour}PaletteColorLookupTableData"] = entries.tobytes()
    return (step * np.argsort(shuffle)[greys]).astype("<u2"), attributes


def write_volume(random, folder):
    cells, attributes = encode(random, PICTURE, ["ModalityLUTSequence"])
    geometry = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1], "SeriesInstanceUID": "1.2"}
    in_a_file, packed = pick(random, [1, 2, 4, 6]), random.random() < 0.3
    for start in range(0, len(cells), in_a_file):
        frames = cells[start : start + in_a_file]
        places = [item(ImagePositionPatient=[0, 0, start + index]) for index in range(len(frames))]
        groups = [item(PlanePositionSequence=[place]) for place in places]
        own = {"NumberOfFrames": len(frames), "PerFrameFunctionalGroupsSequence": groups}
        if in_a_file == 1:
            frames, own = frames[0], {"ImagePositionPatient": [0, 0, start]}
        path = write_dicom(folder / str(start), frames, **attributes, **geometry, **own)
        if packed:
            gzip_in_place(path)


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodings")
    for seed in range(200):
        random = np.random.default_rng(seed)
        if seed >= 180:
            cells, attributes = in_colour(random, PICTURE.reshape(-1, 24))
            write_dicom(folder / f"{seed}.in", cells, **attributes)
        elif seed % 3:
            cells, attributes = encode(random, PICTURE.reshape(-1, 24), ["ModalityLUTSequence", "VOILUTSequence"])
            write_dicom(folder / f"{seed}.in", cells, **attributes)
        else:
            write_volume(random, folder / f"{seed}.in")
    return folder


@pytest.mark.parametrize(
    ("python", "version"), [(sys.executable, 3), (LABEL_PYTHON, 2)], ids=["pydicom 3", "pydicom 2"]
)
def test_every_encoding_gives_the_same_picture(encoded, python, version):
    assert Path(python).exists(), "this test needs MONAI Label's environment: run make label-env"
    subprocess.run([python, "-c", READ, encoded], check=True)
    read = {path.stem: np.load(path.with_suffix(f".{version}.npy")) for path in encoded.glob("*.in")}
    scaled = {seed: 255 * (values - values.min()) / np.ptp(values) for seed, values in read.items()}
    wrong = [seed for seed, values in scaled.items() if np.abs(values.ravel() - PICTURE.ravel()).max() > 0.01]
    assert (len(read), wrong) == (200, [])
