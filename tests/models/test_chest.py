import pytest

from capsnet_monai.errors import InputError
from capsnet_monai.models import ChestModel
from tests.phantoms import tiny_model, write_json
from tests.radiographs import LABELS, chest_model


def test_a_description_is_read_as_it_was_written(tmp_path):
    chest_model(image_size=64, intensities="percentiles").write(tmp_path / "model.json")
    model = ChestModel.read(tmp_path / "model.json")
    assert (model.labels, model.image_size, model.intensities) == (LABELS, 64, "percentiles")


def test_a_binary_model_of_the_lungs_takes_both_from_the_label_files():
    model = chest_model({"lungs": 1}, 1, "SegCaps")
    assert {name: model.mask_value(name) for name in model.reference_labels} == {"left_lung": 1, "right_lung": 1}
    assert not model.scores_background


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (tiny_model().to_dict(), "for the task 'brain', not 'chest'"),
        ({"labels": {"heart": 3}}, "needs 2 out_channels"),
        ({"labels": {"heart": 3, "lungs": 2, "left_lung": 1}}, "both lungs and a single lung"),
        ({"image_size": 100000}, "from 8 to 1024"),
        ({"intensities": "$print(1)"}, "equalized or percentiles"),
    ],
)
def test_a_wrong_description_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=f"model.json: .*{message}"):
        ChestModel.read(write_json(tmp_path / "model.json", {**chest_model().to_dict(), **change}))
