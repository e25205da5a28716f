import pytest

from capsnet_monai.files import read_json, replacing


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")

    def write_half():
        with replacing(path) as partial:
            partial.write_text("half")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_half()
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {path: "old"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "list.json").write_text('{\r\n"name": "Zoë"}', encoding)
    assert read_json(tmp_path / "list.json") == {"name": "Zoë"}
