import numpy as np
import pytest
from PIL import ExifTags, Image

from capsnet_monai.errors import InputError
from capsnet_monai.readers.tensors import read_radiograph
from tests.pngs import png_that_claims
from tests.radiographs import FIVE_LABELS, radiograph, save_picture, write_jsrt_image

ROWS = radiograph(width=40, height=30)[0]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_every_kind_of_png_gives_the_same_greys_with_x_first(tmp_path, mode):
    path = save_picture(Image.fromarray(ROWS).convert(mode), tmp_path / "a.PNG")
    np.testing.assert_allclose(read_radiograph(path)[0], ROWS.T, atol=1e-3)


def test_a_palette_is_applied(tmp_path):
    picture = Image.fromarray(ROWS)
    picture.putpalette([255 - index for index in range(256) for _ in "RGB"])
    np.testing.assert_allclose(read_radiograph(save_picture(picture, tmp_path / "a.png"))[0], 255 - ROWS.T, atol=1e-3)


def test_sixteen_bits_are_kept(tmp_path):
    deep = ROWS.astype(np.uint16) * 251
    np.testing.assert_array_equal(read_radiograph(save_picture(deep, tmp_path / "a.png"))[0], deep.T)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_is_turned_as_its_exif_tag_says(tmp_path, mode):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = save_picture(Image.fromarray(np.rot90(ROWS)).convert(mode), tmp_path / "a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(read_radiograph(path)[0], ROWS.T, atol=3)


def test_a_jsrt_image_has_bright_bones_and_a_pixel_size(tmp_path):
    image = read_radiograph(write_jsrt_image(tmp_path / "JPCLN001.IMG"))
    np.testing.assert_array_equal(image[0] / 16, radiograph(0, 2048, 2048, FIVE_LABELS)[0].T)
    assert image.meta["pixel_mm"] == 0.175


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", lambda: b"", "not PNG or JPEG"),
        ("a.png", lambda: png_that_claims(40, 30), "truncated"),
        ("a.png", lambda: png_that_claims(16385, 30), "limit of 16384"),
        ("a.png", lambda: png_that_claims(10000, 10000), "limit of 16384"),
        ("a.png", lambda: png_that_claims(90000, 90000), "limit of 16384"),
        ("a.dcm", lambda: b"DICM", "its content is not DICOM"),
        ("a.gif", lambda: b"GIF", "the name must end in .png"),
        ("a.img", lambda: bytes(100), "has 8388608 bytes, but this has 100"),
        ("a.img", lambda: np.full(2048**2, 2000, "<u2").tobytes(), "may have been swapped"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content())
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_radiograph(tmp_path / name)


def test_an_animation_is_refused(tmp_path):
    path = save_picture(ROWS, tmp_path / "a.png", save_all=True, append_images=[Image.fromarray(255 - ROWS)])
    with pytest.raises(InputError, match="got 2 frames"):
        read_radiograph(path)
