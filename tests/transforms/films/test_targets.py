import numpy as np
import pytest
import torch
from monai.transforms import Compose

from capsnet_monai.errors import InputError
from capsnet_monai.geometry.polygons import fill_polygon
from capsnet_monai.transforms import LoadRadiographd
from capsnet_monai.transforms.films.clutter import RandClutterd
from capsnet_monai.transforms.films.finding import RandLied
from capsnet_monai.transforms.films.scoring import KnownStructuresd
from capsnet_monai.transforms.films.targets import BONES, FIELDS, ORGANS, LoadFilmTargetd, chest_extent, completed
from capsnet_monai.transforms.films.views import FilmViewd, RandFilmViewd
from tests.phantoms import dice
from tests.radiographs import chest_model, radiograph, save_picture, structures

LOAD = Compose([LoadRadiographd("image"), LoadFilmTargetd()])
DRAWN = {name: inside.T for name, inside in structures(0, 256, 256).items()}
BARS = {"left_clavicle": [[140, 20], [240, 20], [240, 30], [140, 30]], "right_clavicle": []}


@pytest.fixture
def files(tmp_path):
    image, organs = radiograph(0, 256, 256)
    fields = (DRAWN["left_lung"] | DRAWN["right_lung"]).T.astype(np.uint8)
    fields[100:110] = 2
    pictures = {"image": image, "organs": organs, "fields": fields}
    return {key: str(save_picture(rows, tmp_path / f"{key}.png")) for key, rows in pictures.items()}


def target(files, *keys, **more):
    return LOAD({key: files[key] for key in ("image", *keys)} | more)["label"] / 255


def test_a_polygon_covers_its_area_with_x_first():
    shares = fill_polygon([[2, 1], [12, 1], [2, 6]], (20, 10))
    assert shares.sum() == pytest.approx(25, rel=0.07)
    assert (shares[8, 1], shares[2, 8]) == (1, 0)


def test_what_no_label_says_is_zero(files):
    shares = target(files, "organs")
    assert (shares[ORGANS].sum(0) == 1).all()
    assert not shares[4:].any()
    np.testing.assert_array_equal(shares[3], DRAWN["heart"])


def test_lung_fields_get_their_sides_and_ignored_pixels_stay_unknown(files):
    known = np.ones((256, 256), bool)
    known[:, 100:110] = False
    shares = target(files, "fields")
    np.testing.assert_array_equal(shares[FIELDS].sum(0), known)
    np.testing.assert_array_equal(shares[FIELDS][1:], [DRAWN["left_lung"] & known, DRAWN["right_lung"] & known])
    assert not shares[ORGANS].any()


def test_an_outlined_heart_covers_the_lung_fields(files):
    shares = target(files, "fields", outlines=BARS | {"heart": [[120, 150], [200, 150], [200, 200], [120, 200]]})
    assert shares[:, 180, 170].tolist() == [0, 0, 0, 1, 1, 0, 0, 0, 1, 0]
    assert shares[BONES][1:].sum((1, 2)).tolist() == pytest.approx([1000, 0], rel=0.03)


def test_a_label_of_another_size_is_refused(files, tmp_path):
    with pytest.raises(RuntimeError) as error:
        target(files, organs=str(save_picture(radiograph()[1], tmp_path / "small.png")))
    assert isinstance(error.value.__cause__, InputError)


def test_a_teacher_fills_in_only_what_is_unknown(files):
    scores = torch.tensor([0.5, 0.1, 0.1, 0.2, 0.04, 0.06]).log()[:, None, None].expand(6, 256, 256)
    organs, fields = target(files, "organs"), target(files, "fields")
    torch.testing.assert_close(completed(organs, scores)[ORGANS], organs[ORGANS])
    taught = completed(fields, scores)
    assert taught[:, 190, 60].tolist() == pytest.approx([0, 7 / 9, 0, 2 / 9, 0.9, 0.04, 0.06, 0, 0, 0], abs=1e-6)
    assert taught[ORGANS, 190, 105].tolist() == pytest.approx([5 / 9, 1 / 9, 1 / 9, 2 / 9], abs=1e-6)


def test_the_view_of_a_model_that_finds_the_chest_has_it_within_a_margin(files):
    film = LOAD({key: files[key] for key in ("image", "organs")})
    view = FilmViewd(chest_model(finds_chest=True))(film)["label"]
    np.testing.assert_allclose(chest_extent(255 * view), [[0.08 / 1.16, 1.08 / 1.16]] * 2, atol=0.012)


@pytest.mark.parametrize("mirror_prob", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_view_moves_the_image_and_its_target_alike_and_left_stays_on_the_right(files, seed, mirror_prob):
    film = LOAD({key: files[key] for key in ("image", "organs")})
    viewing = RandFilmViewd(chest_model(), [-0.1, 0.2], mirror_prob=mirror_prob, coarser=1).set_random_state(seed)
    view = viewing(film)
    assert dice(view["image"][0].numpy() < 80, view["label"][1:3].sum(0).numpy() > 0.5) > 0.98
    left, right = (view["label"][channel].nonzero()[:, 0].float().mean() for channel in (1, 2))
    assert left > right + 30


def test_clutter_only_brightens_and_opacities_stay_in_the_lungs(files):
    view = FilmViewd(chest_model())(LOAD({key: files[key] for key in ("image", "fields")}))
    view["image"] = view["image"] / 128 - 1
    for kind in np.eye(4):
        added = (RandClutterd(*kind).set_random_state(1)(view)["image"] - view["image"])[0]
        assert added.min() >= 0
        assert added.max() > 0.05
    assert not added[58:70].any()


def test_the_finders_answer_describes_the_view(files):
    view = FilmViewd(chest_model())(LOAD({key: files[key] for key in ("image", "organs")}))
    lying, seen = RandLied(upright_prob=0.2).set_random_state(0), set()
    for _ in range(60):
        sample = lying(view)
        way, mirrored = map(int, sample["label"][:2])
        upright = sample["image"].abs().rot90(-way, (1, 2))
        assert torch.equal(upright.flip(1) if mirrored else upright, view["image"])
        assert (sample["image"].max() < 0) == (way >= 4)
        seen.add(way)
    assert seen == set(range(8))


def test_validation_scores_lung_fields_without_the_predicted_heart(files):
    scores = torch.cat([target(files, "organs")[ORGANS], torch.zeros(2, 256, 256)])
    result = KnownStructuresd()({"pred": scores, "label": target(files, "fields")})
    assert result["label"].flatten(1).any(1).tolist() == [False] * 5 + [True]
    assert torch.equal(result["pred"][5], result["label"][5])
