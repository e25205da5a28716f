import json

import pytest

from capsnet_monai.errors import InputError
from capsnet_monai.runs.records import Records, stamps

RESULT = {"status": "ok", "message": ""}


@pytest.fixture
def records(tmp_path):
    (tmp_path / "out").mkdir()
    return Records(tmp_path / "out", "brain", "fingerprint")


@pytest.fixture
def series(tmp_path):
    for name in "123":
        (tmp_path / name).write_text(name)
    return {"image": str(tmp_path), "name": "a", "files": [str(tmp_path / name) for name in "12"]}


def finish(records, found, names=("a_seg.nii.gz",), meanwhile=lambda: None):
    case = {"input": found["image"], "found": found, "stamps": stamps(found), "result": RESULT}
    with records.renewing(found) as outputs:
        for name in names:
            outputs.append(records.output_dir / name)
            outputs[-1].write_text("mask")
        meanwhile()
        records.write(case, outputs, "overlay")


def test_a_series_is_stale_when_any_of_its_own_files_changes_or_one_joins(records, series, tmp_path):
    finish(records, series)
    (tmp_path / "3").write_text("of another series")
    assert records.current_result(series) == RESULT
    assert records.current_result({**series, "files": [*series["files"], tmp_path / "3"]}) is None
    (tmp_path / "2").write_text("x")
    assert records.current_result(series) is None


def test_an_input_that_changes_while_it_is_segmented_is_not_recorded(records, series, tmp_path):
    with pytest.raises(InputError, match="changed while"):
        finish(records, series, meanwhile=lambda: (tmp_path / "2").write_text("still being copied"))
    assert records.current_result(series) is None


def test_every_output_counts_and_one_that_is_no_longer_written_is_marked(records, series):
    both = "a_seg.nii.gz", "a_seg.dcm"
    finish(records, series, both)
    (records.output_dir / "a_seg.dcm").unlink()
    assert records.current_result(series) is None
    finish(records, series, both)
    finish(records, series)
    assert {path.name for path in records.output_dir.glob("a*")} == {"a_seg.nii.gz", "a_seg.dcm.outdated"}


@pytest.mark.parametrize(
    "change", [{"outputs": None}, {"result": {}}, {"outputs": {"../3": ""}}], ids=["type", "status", "outside"]
)
def test_a_damaged_record_is_stale_and_moves_no_file(records, series, tmp_path, change):
    finish(records, series)
    [path] = records.folder.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert records.current_result(series) is None
    finish(records, series)
    assert (tmp_path / "3").exists()
    assert records.current_result(series) == RESULT
